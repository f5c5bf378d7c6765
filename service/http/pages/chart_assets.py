"""Serves the chart library."""

from fastapi import Request, Response

from canaryloop.service.http.access.rules import OPEN
from canaryloop.service.http.pages import chart_library
from canaryloop.service.http.pages.rendering import page_router

router = page_router()

_HEADERS = {
    "Cache-Control": "public, max-age=31536000, immutable",
    "Vary": "Accept-Encoding",
    "X-Content-Type-Options": "nosniff",
}


@router.get(chart_library.ADDRESS)
@OPEN
def get_chart_library(request: Request) -> Response:
    if "gzip" in request.headers.get("accept-encoding", ""):
        return Response(chart_library.compressed(), 200, _HEADERS | {"Content-Encoding": "gzip"}, "text/javascript")
    return Response(chart_library.source(), 200, _HEADERS, "text/javascript")
