"""Streams a reply of any length while it is being made."""

import asyncio
import logging
from collections.abc import AsyncIterator, Generator
from itertools import chain

from fastapi.concurrency import iterate_in_threadpool
from starlette.responses import StreamingResponse
from starlette.types import Message, Receive, Scope, Send

from canaryloop.errors import CanaryloopError

_log = logging.getLogger(__name__)
# A caller that stops reading keeps the content's locks and connections for no longer than this.
_LONGEST_STALL_SECONDS = 60
_CHUNK_BYTES = 2**18


class Download(StreamingResponse):
    """A streamed response that closes `content` however the reply ends.

    It waits for the first piece, so that an early failure still gets its status. A later failure cuts the reply short.
    """

    def __init__(self, content: Generator[bytes, None, None], media_type: str) -> None:
        self._content = content
        super().__init__(self._chunks(next(content)), headers={"Cache-Control": "no-store"}, media_type=media_type)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_soon(message: Message) -> None:
            async with asyncio.timeout(_LONGEST_STALL_SECONDS):
                await send(message)

        try:
            await super().__call__(scope, receive, send_soon)
        except (CanaryloopError, TimeoutError) as error:
            _log.error("The reply to %s was cut short. %s", scope["path"], str(error) or "Its caller stopped reading.")
        finally:
            await asyncio.to_thread(self._content.close)

    async def _chunks(self, first: bytes) -> AsyncIterator[bytes]:
        async for piece in iterate_in_threadpool(chain([first], self._content)):
            for start in range(0, len(piece), _CHUNK_BYTES):
                yield piece[start : start + _CHUNK_BYTES]
