"""Turns a failure into an HTTP reply: a status, and one sentence."""

from typing import Any, cast

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field, ValidationError

from canaryloop import errors
from canaryloop.service.http.access.caller import caller_of

_STATUSES: dict[type, int] = {
    errors.TooLargeError: 413,
    errors.InputError: 422,
    errors.UnknownCallerError: 401,
    errors.ForbiddenError: 403,
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
    errors.UnavailableError: 503,
    errors.CanaryloopError: 500,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


class Problem(BaseModel):
    detail: str = Field(description="What went wrong, as a sentence.")


def problems(descriptions: dict[int, str]) -> dict[int | str, dict[str, Any]]:
    """Return the description of a route's failures, for its `responses`."""
    return {status: {"model": Problem, "description": text} for status, text in descriptions.items()}


USUAL_PROBLEMS = problems({422: "A parameter or a field is missing, unknown or wrong.", 503: "Storage is unavailable."})


def add_error_handlers(app: FastAPI) -> None:
    app.exception_handler(errors.CanaryloopError)(_handle)
    app.exception_handler(RequestValidationError)(_handle)


def describe_error(request: Request, error: errors.CanaryloopError | RequestValidationError) -> tuple[int, str]:
    """Return the status and the sentence that the caller gets for an error."""
    if isinstance(error, RequestValidationError):
        error = _as_input_error(error)
    if isinstance(error, errors.UnknownAgentError) and caller_of(request).agent:
        error = errors.NotFoundError(error.brief)
    return next(_STATUSES[kind] for kind in type(error).__mro__ if kind in _STATUSES), str(error)


def wants_page(request: Request) -> bool:
    """Return whether a browser is opening an address outside the API, or sending a form to one."""
    # Java asks for HTML by default, but only a browser names the origin of what it posts.
    from_browser = request.method == "GET" or "origin" in request.headers
    asks_for_html = request.headers.get("accept", "").startswith("text/html")
    return from_browser and asks_for_html and not request.url.path.startswith("/v1/")


def problem_response(request: Request, status: int, sentence: str) -> Response:
    """Return the failure as JSON, or as a page if the application has pages and a browser is opening one."""
    if wants_page(request) and (render_page := getattr(request.app.state, "render_problem", None)):
        page: Response = render_page(request, status, sentence)
        return page
    return JSONResponse({"detail": sentence}, status, _HEADERS.get(status))


async def _handle(request: Request, error: errors.CanaryloopError | RequestValidationError) -> Response:
    return problem_response(request, *describe_error(request, error))


def _as_input_error(error: RequestValidationError) -> errors.InputError:
    for fault in error.errors():
        if fault["type"] == "json_invalid":
            return errors.InputError(f"The body is not JSON: {fault['ctx']['error']}.")
    # FastAPI lists faults as pydantic does, with "query" or "body" in front of each name.
    faults = RequestValidationError([fault | {"loc": fault["loc"][1:]} for fault in error.errors()])
    return errors.InputError.from_validation("parameter", cast(ValidationError, faults))
