"""What every served page shares: its headers, the page for a failure, and who is reading."""

import math
from functools import partial
from typing import Any
from urllib.parse import quote, unquote

from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse

from canaryloop.errors import CanaryloopError
from canaryloop.service.http.access.caller import UNCHECKED, caller_of
from canaryloop.service.http.access.routing import GuardedRoute, Handler
from canaryloop.service.http.dependencies import runtime_of
from canaryloop.service.http.pages.templating import render_template
from canaryloop.service.http.pages.times import time_text
from canaryloop.service.http.pages.way_back import path_of, way_back
from canaryloop.service.http.problems import describe_error

PAGE_SIZE = 100
_REVIEWER_COOKIE = "canaryloop_reviewer"
_YEAR_SECONDS = 365 * 86400
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    # With no-referrer, a browser would give our own forms the origin "null".
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def render(request: Request, template: str, status_code: int = 200, **context: Any) -> HTMLResponse:
    """Render a page. Its template also gets `caller`, `reviewer`, `may_review` and `when()`, which writes a time.

    A paged list gives `page` and `pages`, and base.html then handles a page past the end.
    """
    settings, caller = runtime_of(request).settings, caller_of(request)
    shared = {
        "request": request,
        "caller": caller,
        "reviewer": reviewer_of(request),
        "may_review": "review" in caller.roles,
        "when": partial(time_text, zone=settings.review_time_zone),
        "keeps_text": settings.keeps_text,
    }
    return HTMLResponse(render_template(template, **shared | context), status_code, _HEADERS)


def url_of(request: Request) -> str:
    """Return the service's address as this browser reaches it, for commands to copy."""
    return str(request.base_url).rstrip("/")


def reviewer_of(request: Request) -> str | None:
    """Return the caller's name if they may review or, where callers are not checked, the name this browser gave."""
    caller = caller_of(request)
    if caller is not UNCHECKED:
        return caller.name if "review" in caller.roles else None
    return unquote(request.cookies.get(_REVIEWER_COOKIE, "")).strip()[:200] or None


def remember_reviewer(response: Response, name: str) -> None:
    response.set_cookie(_REVIEWER_COOKIE, quote(name, safe=""), _YEAR_SECONDS, httponly=True)


def page_count(rows: int) -> int:
    return math.ceil(rows / PAGE_SIZE)


def render_sign_in(request: Request, status: int, then: str, error: str | None = None) -> Response:
    """Render the sign-in form, which leads to the path `then`."""
    response = render(request, "sign_in.html", status, then=then, error=error)
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


def render_error(request: Request, status: int, message: str) -> Response:
    return render(request, "error.html", status, status=status, message=message, back=way_back(request))


def render_problem(request: Request, status: int, message: str) -> Response:
    """Render any failure as a page. A stranger gets the sign-in form."""
    if status != 401:
        return render_error(request, status, message)
    if request.method == "GET":
        return render_sign_in(request, 401, path_of(request))
    unsaved = "You are not signed in, so nothing was saved. Sign in, go back and send it again."
    return render_sign_in(request, 401, "/", unsaved)


class PageRoute(GuardedRoute):
    """A route that shows a failure as a page with the API's status and sentence, and asks strangers to sign in."""

    def get_route_handler(self) -> Handler:
        handle = super().get_route_handler()

        async def handle_as_page(request: Request) -> Response:
            try:
                return await handle(request)
            except (CanaryloopError, RequestValidationError) as error:
                return render_problem(request, *describe_error(request, error))

        return handle_as_page


def page_router() -> APIRouter:
    return APIRouter(route_class=PageRoute, include_in_schema=False)
