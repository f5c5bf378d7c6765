"""A model from a query string. FastAPI's own reading takes no mappings, and keeps one of a repeated name."""

from typing import Any, TypeVar

from fastapi import Request
from pydantic import BaseModel, ValidationError

from canaryloop.errors import InputError

Model = TypeVar("Model", bound=BaseModel)


def read_query(request: Request, model: type[Model], **instead: str | None) -> Model:
    """Each field reads from one string. A parameter that is repeated is joined by commas."""
    given = {name: ",".join(request.query_params.getlist(name)) for name in request.query_params}
    given |= {name: value for name, value in instead.items() if value is not None}
    try:
        return model.model_validate(given)
    except ValidationError as error:
        raise InputError.from_validation("parameter", error) from error


def describe_query(model: type[BaseModel]) -> dict[str, Any]:
    """The model's fields as parameters, for a route's `openapi_extra`."""
    parameters = [
        {
            "name": name,
            "in": "query",
            "required": field.is_required(),
            "description": field.description,
            "schema": {"type": "string"},
        }
        for name, field in model.model_fields.items()
    ]
    return {"parameters": parameters}
