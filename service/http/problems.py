"""Turns a failure into an HTTP reply: a status, and one sentence."""

from typing import Any, cast

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field, ValidationError

from canaryloop.errors import (
    CanaryloopError,
    ConflictError,
    ForbiddenError,
    InputError,
    NotFoundError,
    TooLargeError,
    UnavailableError,
    UnknownAgentError,
    UnknownCallerError,
)
from canaryloop.service.http.access.caller import caller_of

_STATUSES: dict[type, int] = {
    TooLargeError: 413,
    InputError: 422,
    UnknownCallerError: 401,
    ForbiddenError: 403,
    NotFoundError: 404,
    ConflictError: 409,
    UnavailableError: 503,
    CanaryloopError: 500,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


class Problem(BaseModel):
    detail: str = Field(description="What went wrong, as a sentence.")


def problems(descriptions: dict[int, str]) -> dict[int | str, dict[str, Any]]:
    """Return the description of a route's failures, for its `responses`."""
    return {status: {"model": Problem, "description": text} for status, text in descriptions.items()}


USUAL_PROBLEMS = problems({422: "A parameter or a field is missing, unknown or wrong.", 503: "Storage is unavailable."})


def add_error_handlers(app: FastAPI) -> None:
    app.exception_handler(CanaryloopError)(_handle)
    app.exception_handler(RequestValidationError)(_handle)


def describe_error(request: Request, error: CanaryloopError | RequestValidationError) -> tuple[int, str]:
    """Return the status and the sentence that the caller gets for an error."""
    if isinstance(error, RequestValidationError):
        error = _as_input_error(error)
    if isinstance(error, UnknownAgentError) and caller_of(request).agent:
        error = NotFoundError(error.brief)
    return next(_STATUSES[kind] for kind in type(error).__mro__ if kind in _STATUSES), str(error)


def problem_response(request: Request, status: int, sentence: str) -> JSONResponse:
    return JSONResponse({"detail": sentence}, status, _HEADERS.get(status))


async def _handle(request: Request, error: CanaryloopError | RequestValidationError) -> JSONResponse:
    return problem_response(request, *describe_error(request, error))


def _as_input_error(error: RequestValidationError) -> InputError:
    for fault in error.errors():
        if fault["type"] == "json_invalid":
            return InputError(f"The body is not JSON: {fault['ctx']['error']}.")
    # FastAPI lists faults as pydantic does, with "query" or "body" in front of each name.
    faults = RequestValidationError([fault | {"loc": fault["loc"][1:]} for fault in error.errors()])
    return InputError.from_validation("parameter", cast(ValidationError, faults))
