"""How a failure becomes an HTTP reply: a status, and one sentence."""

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
    ForbiddenError: 403,
    NotFoundError: 404,
    ConflictError: 409,
    UnavailableError: 503,
    CanaryloopError: 500,
}


class Problem(BaseModel):
    detail: str = Field(description="What went wrong, as a sentence.")


def problems(descriptions: dict[int, str]) -> dict[int | str, dict[str, Any]]:
    """A route's failures, for its `responses`."""
    return {status: {"model": Problem, "description": text} for status, text in descriptions.items()}


def answer_errors(app: FastAPI) -> None:
    app.exception_handler(CanaryloopError)(_answer)
    app.exception_handler(RequestValidationError)(_answer_wrong_parameter)


async def _answer(request: Request, error: CanaryloopError) -> JSONResponse:
    return answer(request, error)


def answer(request: Request, error: CanaryloopError) -> JSONResponse:
    if isinstance(error, UnknownCallerError):
        return JSONResponse({"detail": str(error)}, 401, {"WWW-Authenticate": "Bearer"})
    if isinstance(error, UnknownAgentError) and caller_of(request).agent:
        error = NotFoundError(error.brief)
    status = next(_STATUSES[kind] for kind in type(error).__mro__ if kind in _STATUSES)
    return JSONResponse({"detail": str(error)}, status, {"Retry-After": "1"} if status == 503 else None)


async def _answer_wrong_parameter(request: Request, error: RequestValidationError) -> JSONResponse:
    for fault in error.errors():
        if fault["type"] == "json_invalid":
            return await _answer(request, InputError(f"The body is not JSON: {fault['ctx']['error']}."))
    # FastAPI lists faults as pydantic does, with "query" or "body" in front of each name.
    faults = RequestValidationError([fault | {"loc": fault["loc"][1:]} for fault in error.errors()])
    return await _answer(request, InputError.from_validation("parameter", cast(ValidationError, faults)))
