"""Allows cross-origin requests to a single path."""

from collections.abc import Sequence

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send


class PathCorsMiddleware:
    """Lets pages at `origins` post to `path` and read its replies, and those of no other path."""

    def __init__(self, app: ASGIApp, path: str, origins: Sequence[str]) -> None:
        self._app, self._path = app, path
        self._with_cors = CORSMiddleware(app, origins, ["POST"], expose_headers=["Retry-After"])

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._with_cors if scope.get("path") == self._path else self._app)(scope, receive, send)
