"""Bounds how long a connection may wait for a request's header, and how large that header may grow.

Uvicorn bounds neither. Its own timer starts only after a reply, and any byte stops it.
"""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

# Longer than clients and load balancers keep an idle connection. A request that crossed our closing it would be reset.
KEEP_ALIVE_SECONDS = 120
LARGEST_HEADER_BYTES = 2**20

_REASON = f"A request's header may have at most {LARGEST_HEADER_BYTES:,} bytes.".encode()
_TOO_LARGE = (
    b"HTTP/1.1 431 Request Header Fields Too Large\r\n"
    b"content-type: text/plain; charset=utf-8\r\nconnection: close\r\ncontent-length: %d\r\n\r\n%s"
) % (len(_REASON), _REASON)


class BoundedProtocol(HttpToolsProtocol):
    """Closes a connection unless a whole header arrives within KEEP_ALIVE_SECONDS of its opening or its last reply."""

    _timer: asyncio.TimerHandle
    # The bytes since the last whole header or piece of a body. The parser keeps those of a header or a trailer.
    _pending_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_header()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._pending_bytes += len(data)
        super().data_received(data)
        if self._pending_bytes > LARGEST_HEADER_BYTES and not self.transport.is_closing():
            if self.cycle is None or self.cycle.response_complete:
                self.transport.write(_TOO_LARGE)
            self.transport.close()

    def on_headers_complete(self) -> None:
        self._timer.cancel()
        self._pending_bytes = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._pending_bytes = 0
        super().on_body(body)

    def on_response_complete(self) -> None:
        super().on_response_complete()
        # `cycle` is the latest request, which is not yet answered if it was sent right behind this one.
        if self.cycle.response_complete and not self.transport.is_closing():
            self._await_header()

    def _await_header(self) -> None:
        self._timer = self.loop.call_later(KEEP_ALIVE_SECONDS, self.transport.close)
