"""What every page shares: its templates, its headers, the page for a failure, and who is reading."""

import json
import re
from collections.abc import Callable, Coroutine
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlencode

from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from fastapi.routing import APIRoute
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from canaryloop.analysis.comparison.guard_ranking import describe_span, shown_status, shown_values
from canaryloop.analysis.metrics.definitions import format_value
from canaryloop.analysis.metrics.recent import metric_label
from canaryloop.analysis.sessions.where import describe_where
from canaryloop.errors import CanaryloopError
from canaryloop.plurals import counted
from canaryloop.service.http.access.caller import ANYONE, caller_of
from canaryloop.service.http.pages import guards, texts
from canaryloop.service.runtime import runtime_of

FOLDER = Path(__file__).parent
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


def link(path: str, *parts: str, **query: object) -> str:
    """`link("/cases", case_id, agent=agent)`. Each part is one segment, and an empty parameter is left out."""
    given = urlencode({name: value for name, value in query.items() if value not in (None, "")})
    return "/".join([path, *(quote(part, safe="") for part in parts)]) + (f"?{given}" if given else "")


_templates = Environment(
    loader=FileSystemLoader(FOLDER / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals["link"] = link
_templates.filters |= {"label": texts.label, "counted": counted, "language": texts.language}
_templates.filters |= {"value": format_value, "utc": texts.utc, "ago": texts.ago, "percent": texts.percent}
_templates.filters |= {"interval": guards.interval_text, "margin": guards.margin_text, "p": guards.p_text}
_templates.filters |= {"span": describe_span, "shown_status": shown_status, "shown_values": shown_values}
_templates.filters |= {"metric_label": metric_label, "where": describe_where}
_templates.filters |= {"because": texts.because, "tone": texts.tone}
_templates.tests["web_address"] = texts.is_web_address
_templates.tests["sql"] = texts.is_sql


def fill(template: str, /, **context: Any) -> str:
    return _templates.get_template(template).render(context)


def render(request: Request, template: str, status_code: int = 200, **context: Any) -> HTMLResponse:
    """Templates also get `caller`, `reviewer`, `link()`, and `when()`, which shows a time in the review's zone."""
    settings = runtime_of(request).settings
    zone = settings.review_time_zone

    def when(time: datetime) -> str:
        return f"{time.astimezone(zone):%Y-%m-%d %H:%M}"

    shared = {"request": request, "caller": caller_of(request), "reviewer": reviewer_of(request), "when": when}
    shared["keeps_text"] = settings.keeps_text
    return HTMLResponse(fill(template, **shared | context), status_code, _HEADERS)


def url_of(request: Request) -> str:
    """The service's address as this browser reaches it, for commands to copy."""
    return str(request.base_url).rstrip("/")


def path_of(request: Request) -> str:
    """With its query, for a form to lead back to."""
    path, query = request.scope["raw_path"].decode("latin-1"), request.scope["query_string"].decode("latin-1")
    return f"{path}?{query}" if query else path


def own_path(given: str, otherwise: str) -> str:
    """Only a path of this service: `//host`, and the same with a backslash, lead elsewhere."""
    return given if re.match(r"/([a-z?]|\Z)", given) else otherwise


def reviewer_of(request: Request) -> str | None:
    """Who is reading, if they may review. Where callers are not checked, it is the name given in this browser."""
    caller = caller_of(request)
    if caller is not ANYONE:
        return caller.name if "review" in caller.roles else None
    return unquote(request.cookies.get(_REVIEWER_COOKIE, "")).strip()[:200] or None


def remember_reviewer(response: Response, name: str) -> None:
    response.set_cookie(_REVIEWER_COOKIE, quote(name, safe=""), _YEAR_SECONDS, httponly=True)


def page_router() -> APIRouter:
    """Its routes show a failure as a page."""
    return APIRouter(route_class=PageRoute, include_in_schema=False)


class PageRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_as_page(request: Request) -> Response:
            try:
                return await handle(request)
            except (CanaryloopError, RequestValidationError) as error:
                kind = CanaryloopError if isinstance(error, CanaryloopError) else RequestValidationError
                return show_failure(request, await request.app.exception_handlers[kind](request, error))

        return handle_as_page


def show_failure(request: Request, answer: Response) -> HTMLResponse:
    """The same status and sentence as a route gives."""
    message = json.loads(bytes(answer.body))["detail"]
    return render(request, "error.html", answer.status_code, status=answer.status_code, message=message)
