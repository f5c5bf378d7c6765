"""What every page shares: its templates, its headers, the page for a failure, and who is reading."""

import json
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

from canaryloop.analysis.metrics import format_value
from canaryloop.errors import CanaryloopError
from canaryloop.service.pages import guards, texts
from canaryloop.service.state import service_of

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
_templates.filters |= {"label": texts.label, "counted": texts.counted, "language": texts.language}
_templates.filters |= {"value": format_value, "utc": texts.utc, "ago": texts.ago, "percent": texts.percent}
_templates.filters |= {"interval": guards.interval_text, "margin": guards.margin_text, "p": guards.p_text}
_templates.tests["web_address"] = texts.is_web_address


def fill(template: str, /, **context: Any) -> str:
    return _templates.get_template(template).render(context)


def render(request: Request, template: str, status_code: int = 200, **context: Any) -> HTMLResponse:
    """Templates also get `reviewer`, `link()`, and `when()`, which shows a time in the review's zone."""
    zone = service_of(request).settings.review_time_zone

    def when(time: datetime) -> str:
        return f"{time.astimezone(zone):%Y-%m-%d %H:%M}"

    shared = {"request": request, "reviewer": reviewer_of(request), "when": when}
    return HTMLResponse(fill(template, **shared | context), status_code, _HEADERS)


def url_of(request: Request) -> str:
    """The service's address as this browser reaches it, for commands to copy."""
    return str(request.base_url).rstrip("/")


def reviewer_of(request: Request) -> str | None:
    """The name that was given in this browser. It says who did what, and is no login."""
    return unquote(request.cookies.get(_REVIEWER_COOKIE, "")).strip()[:200] or None


def remember_reviewer(response: Response, name: str) -> None:
    response.set_cookie(_REVIEWER_COOKIE, quote(name, safe=""), _YEAR_SECONDS, httponly=True)


def page_router() -> APIRouter:
    """Its routes show a failure as a page, and refuse a form that another site's page posts."""
    return APIRouter(route_class=_PageRoute, include_in_schema=False)


class _PageRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_as_page(request: Request) -> Response:
            if request.method not in ("GET", "HEAD") and _from_another_site(request):
                message = "This form came from another site's page, so nothing was changed."
                return render(request, "error.html", 403, status=403, message=message)
            try:
                return await handle(request)
            except (CanaryloopError, RequestValidationError) as error:
                # The same status and sentence as a route gives.
                kind = CanaryloopError if isinstance(error, CanaryloopError) else RequestValidationError
                answer = await request.app.exception_handlers[kind](request, error)
                message = json.loads(answer.body)["detail"]
                return render(request, "error.html", answer.status_code, status=answer.status_code, message=message)

        return handle_as_page


def _from_another_site(request: Request) -> bool:
    """Sec-Fetch-Site comes first, as a proxy may rewrite Host. Browsers leave it out over plain HTTP to other hosts."""
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("host")
