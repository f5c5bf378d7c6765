"""Adds to the OpenAPI description what FastAPI cannot see: access rules, limits, query models and events."""

import json
from typing import Any

from fastapi import FastAPI
from fastapi.routing import iter_route_contexts

from canaryloop.events import event_schema
from canaryloop.service.http.access.routing import GuardedRoute
from canaryloop.service.http.access.rules import AccessRule
from canaryloop.service.http.dependencies import QueryReader

_PROBLEM = {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Problem"}}}}


def complete_description(app: FastAPI) -> None:
    description = app.openapi()
    description["components"]["schemas"] |= _event_schemas()
    description["components"]["securitySchemes"] = {
        "token": {"type": "http", "scheme": "bearer", "description": "Needed once the service has `tokens`."}
    }
    for route in (each.original_route for each in iter_route_contexts(app.routes)):
        if isinstance(route, GuardedRoute) and route.include_in_schema:
            for method in route.methods or ():
                operation = description["paths"][route.path_format][method.lower()]
                _describe_rule(operation, route.rule)
                _describe_query(operation, route)


def _describe_rule(operation: dict[str, Any], rule: AccessRule) -> None:
    refusals, forbidden = {}, "The Host is foreign, or another site's page sent this"
    if rule.role:
        operation["security"] = [{"token": []}, {}]
        refusals["401"] = "The token is missing or wrong."
        roles = " or ".join(f"`{role}`" for role in rule.roles)
        forbidden += f", or the token lacks the role {roles}, or is for another agent"
    refusals["403"] = f"{forbidden}."
    if rule.rate:
        refusals["429"] = "Too fast. Send it again after Retry-After."
    if "requestBody" in operation:
        refusals |= {"400": "The body cannot be parsed.", "413": "The body is too large."}
    for status, text in refusals.items():
        operation["responses"].setdefault(status, {"description": text} | _PROBLEM)


def _describe_query(operation: dict[str, Any], route: GuardedRoute) -> None:
    for dependency in route.dependant.dependencies:
        if isinstance(dependency.call, QueryReader):
            for name, field in dependency.call.model.model_fields.items():
                parameter = {"name": name, "required": field.is_required(), "description": field.description}
                operation.setdefault("parameters", []).append(parameter | {"in": "query", "schema": {"type": "string"}})


def _event_schemas() -> dict[str, Any]:
    """Return the schemas of events. FastAPI never sees their models, as it would refuse a body for one bad event."""
    schema = json.loads(json.dumps(event_schema()).replace("#/$defs/", "#/components/schemas/"))
    definitions: dict[str, Any] = schema.pop("$defs")
    event = {key: value for key, value in schema.items() if key not in ("$schema", "$id")}
    return definitions | {"Event": event}
