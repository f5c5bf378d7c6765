"""Tokens in the OpenAPI description."""

from fastapi import FastAPI

from canaryloop.service.access.table import entries_of

_PROBLEM = {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Problem"}}}}


def describe_access(app: FastAPI) -> None:
    description = app.openapi()
    description["components"]["securitySchemes"] = {
        "token": {"type": "http", "scheme": "bearer", "description": "Needed once the service has `tokens`."}
    }
    for entry in entries_of(app.routes):
        operation = description["paths"].get(entry.path.replace(":path}", "}"), {}).get(entry.method.lower())
        if operation is None:
            continue
        refused = "The Host is foreign, or another site's page sent this"
        if entry.rule.role:
            operation["security"] = [{"token": []}, {}]
            operation["responses"]["401"] = _PROBLEM | {"description": "The token is missing or wrong."}
            refused += f", or the token lacks the role `{entry.rule.role}` or is for another agent"
        operation["responses"].setdefault("403", _PROBLEM | {"description": f"{refused}."})
