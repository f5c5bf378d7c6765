"""What FastAPI cannot see of the API, added to its OpenAPI description."""

import json

from fastapi import FastAPI

from canaryloop.events import event_schema
from canaryloop.service.http.access.table import entries_of
from canaryloop.service.http.rate_limit import UNLIMITED

_PROBLEM = {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Problem"}}}}


def complete_description(app: FastAPI) -> None:
    _describe_events(app)
    _describe_access(app)
    _describe_limits(app)


def _describe_access(app: FastAPI) -> None:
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


def _describe_limits(app: FastAPI) -> None:
    for path, methods in app.openapi()["paths"].items():
        for operation in methods.values():
            refusals = {} if UNLIMITED.fullmatch(path) else {"429": "Too fast. Send it again after Retry-After."}
            if "requestBody" in operation:
                refusals |= {"400": "The body cannot be parsed.", "413": "The body is too large."}
            for status, description in refusals.items():
                operation["responses"].setdefault(status, {"description": description} | _PROBLEM)


def _describe_events(app: FastAPI) -> None:
    """FastAPI never sees the event models, since it would refuse a whole body for one bad event."""
    schema = json.loads(json.dumps(event_schema()).replace("#/$defs/", "#/components/schemas/"))
    definitions = schema.pop("$defs")
    event = {key: value for key, value in schema.items() if key not in ("$schema", "$id")}
    app.openapi()["components"]["schemas"] |= definitions | {"Event": event}
