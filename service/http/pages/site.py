"""Adds the pages and their assets to the application."""

from fastapi import FastAPI, Request, Response
from fastapi.exception_handlers import http_exception_handler
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.routing import Mount

from canaryloop.service.http.access.routing import GuardedWrapper
from canaryloop.service.http.access.rules import OPEN
from canaryloop.service.http.pages import (
    cases,
    cases_case,
    cases_import,
    digest,
    doctor,
    overview,
    review_item,
    review_queue,
    rollout,
    runs,
    session,
    sessions,
    sign_in,
)
from canaryloop.service.http.pages.rendering import render_error
from canaryloop.service.http.pages.templating import STATIC

_PAGES = (
    *(overview, rollout, review_queue, review_item, sessions, session),
    *(cases, cases_case, cases_import, runs, digest, doctor, sign_in),
)
_NO_PAGE = {404: "There is no page at this address.", 405: "This address only takes a form, and has no page to open."}


def add_pages(app: FastAPI) -> None:
    for pages in _PAGES:
        app.include_router(pages.router)
    app.routes.append(GuardedWrapper(Mount("/static", StaticFiles(directory=STATIC)), OPEN))
    app.exception_handler(HTTPException)(_handle_no_page)


async def _handle_no_page(request: Request, error: HTTPException) -> Response:
    """Show an error page to a browser that opens an address with no page. A program gets JSON."""
    wants_page = request.method == "GET" and request.headers.get("accept", "").startswith("text/html")
    if wants_page and error.status_code in _NO_PAGE and not request.url.path.startswith("/v1/"):
        return render_error(request, error.status_code, _NO_PAGE[error.status_code])
    return await http_exception_handler(request, error)
