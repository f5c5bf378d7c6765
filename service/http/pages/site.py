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
    chart_assets,
    digest,
    doctor,
    explain,
    overview,
    review_item,
    review_queue,
    rollout,
    runs,
    session,
    sessions,
    sign_in,
    trends,
)
from canaryloop.service.http.pages.rendering import render_error, render_problem
from canaryloop.service.http.pages.templating import STATIC
from canaryloop.service.http.problems import wants_page

_PAGES = (
    *(overview, rollout, trends, explain, sessions, session, review_queue, review_item),
    *(cases, cases_case, cases_import, runs, digest, doctor, sign_in, chart_assets),
)
_NO_PAGE = {404: "There is no page at this address.", 405: "This address only takes a form, and has no page to open."}


def add_pages(app: FastAPI) -> None:
    for pages in _PAGES:
        app.include_router(pages.router)
    app.routes.append(GuardedWrapper(Mount("/static", StaticFiles(directory=STATIC)), OPEN))
    app.state.render_problem = render_problem
    app.exception_handler(HTTPException)(_handle_no_page)


async def _handle_no_page(request: Request, error: HTTPException) -> Response:
    """Show an error page to a browser that opens an address with no page. A program gets JSON."""
    if wants_page(request) and error.status_code in _NO_PAGE:
        return render_error(request, error.status_code, _NO_PAGE[error.status_code])
    return await http_exception_handler(request, error)
