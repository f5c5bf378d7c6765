"""Bounds the size and the time of every request's body, and lets a caller that is still sending hear a refusal."""

import asyncio
from contextlib import suppress

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from canaryloop.errors import TooLargeError

LARGEST_BODY_BYTES = 2**20
# A caller that stalls holds its part of the buffer for no longer than this.
_LONGEST_UPLOAD_SECONDS = 60
_SCOPE_KEY = "canaryloop.upload"


class _OverflowError(TooLargeError, HTTPException):
    """A body past its limit. While FastAPI reads a body, it turns all but an HTTPException into a vague 400."""

    def __init__(self, largest: int) -> None:
        HTTPException.__init__(self, 413, f"This route takes a body of at most {largest:,} bytes.")

    def __str__(self) -> str:
        return self.detail


class UploadLimitMiddleware:
    """Applies the default limit to every body. A route changes its own limit through `set_body_limit`."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or (declared := declared_bytes(scope)) == 0:
            await self._app(scope, receive, send)
            return
        upload = scope[_SCOPE_KEY] = _Upload(receive, send, declared)
        await self._app(scope, upload.receive, upload.send)


def declared_bytes(scope: Scope) -> int | None:
    """Return the Content-Length, or None for a chunked body. The server has refused any length that is no number."""
    headers = dict(scope["headers"])
    return None if b"transfer-encoding" in headers else int(headers.get(b"content-length", 0))


def set_body_limit(scope: Scope, largest: int | None) -> None:
    """Change the limit of a body that has not been read yet. None is for a route that bounds the size itself."""
    if upload := scope.get(_SCOPE_KEY):
        upload.largest = largest


class _Upload:
    """The ASGI channels of one request, wrapped to watch its body arrive."""

    def __init__(self, receive: Receive, send: Send, declared: int | None) -> None:
        self.largest: int | None = LARGEST_BODY_BYTES
        self._receive, self._send, self._declared = receive, send, declared or 0
        self._deadline = asyncio.get_running_loop().time() + _LONGEST_UPLOAD_SECONDS
        self._size, self._arriving = 0, True

    async def receive(self) -> Message:
        if not self._arriving:
            return await self._receive()
        self._check(self._declared)
        try:
            message = await self._next()
        except TimeoutError:
            raise HTTPException(408, f"The body took over {_LONGEST_UPLOAD_SECONDS} seconds to arrive.") from None
        self._size += len(message.get("body", b""))
        self._check(self._size)
        return message

    async def send(self, message: Message) -> None:
        """Send a message. An early reply goes out at once, but ends only when the whole body has arrived.

        A client that is cut off while it is still sending sees a broken connection, and never the reason.
        """
        if not self._arriving or message["type"] != "http.response.body" or message.get("more_body"):
            await self._send(message)
            return
        await self._send({**message, "more_body": True})
        with suppress(TimeoutError):
            while self._arriving:
                await self._next()
        await self._send({"type": "http.response.body"})

    async def _next(self) -> Message:
        async with asyncio.timeout_at(self._deadline):
            message = await self._receive()
        self._arriving = message.get("more_body", False)
        return message

    def _check(self, size: int) -> None:
        if self.largest is not None and size > self.largest:
            raise _OverflowError(self.largest)
