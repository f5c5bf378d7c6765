"""Times every request for Prometheus."""

import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from canaryloop.monitoring.counters import observe_request

_METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}


class TimingMiddleware:
    """Labels each duration with the pattern of its route, and never its path, so that no caller can add a series."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        began, status = time.perf_counter(), 500

        async def note_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, note_status)
        finally:
            method = scope["method"] if scope["method"] in _METHODS else "other"
            observe_request(method, getattr(scope.get("route"), "path", "other"), status, time.perf_counter() - began)
