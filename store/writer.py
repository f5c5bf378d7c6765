"""Durable writes for many callers at once: a limit on the bytes that wait, and one insert for all waiting callers.

Everything here belongs to one event loop, and so needs no lock.
"""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import NamedTuple, Protocol, Self

from canaryloop.clock import utc_now
from canaryloop.errors import TooLargeError, UnavailableError
from canaryloop.failure_log import FailureLog

_TASK = "Storing events"
# This many inserts failing in a row put the fault with the store, not with one caller's rows.
_FAILURES_IN_AN_OUTAGE = 3
# A failure is soon forgotten: a load balancer sends an unready service none of the writes that could clear it.
_FAILURE_MEMORY_SECONDS = 5


class Buffer:
    """Counts the bytes that requests hold, from the first one read until their rows are written."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.used = 0

    def check_fits(self, size: int) -> None:
        if size > self.capacity:
            raise TooLargeError(
                f"The request needs more than the whole buffer of {self.capacity:,} bytes. "
                "Send fewer events at a time, or raise the setting buffer_bytes."
            )


class Reservation:
    """One request's share of a buffer, released when its `with` block ends."""

    def __init__(self, buffer: Buffer) -> None:
        self._buffer = buffer
        self._size = 0

    def resize(self, size: int) -> None:
        """Hold `size` bytes in all. If other requests hold the room, raise UnavailableError without waiting."""
        self._buffer.check_fits(size)
        used = self._buffer.used - self._size + size
        if used > self._buffer.capacity:
            raise UnavailableError("The buffer of events waiting to be written is full. Send these again shortly.")
        self._buffer.used, self._size = used, size

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.resize(0)


class RowWriter(Protocol):
    """The destination of accepted events."""

    async def write(self, rows: bytes) -> None:
        """Write the rows durably. After an error they may or may not be stored, and writing them again is safe."""

    def trouble(self) -> str | None:
        """Return why a write is likely to fail just now, or None."""

    def failing_since(self) -> datetime | None:
        """Return when writes began to fail, or None if the last one succeeded. Any thread may call it."""

    async def close(self) -> None:
        """Finish the writes that have begun, and refuse any more."""


class _Write(NamedTuple):
    rows: bytes
    done: asyncio.Future[None]

    def finish(self, error: Exception | None) -> None:
        if self.done.cancelled():
            return
        if error is None:
            self.done.set_result(None)
        else:
            self.done.set_exception(error)


class Writer:
    """A RowWriter that runs one insert at a time. Writes that arrive during one share the next, with no timer.

    `insert` blocks until its JSON Lines are on disk, and must be safe to repeat.
    """

    def __init__(self, insert: Callable[[bytes], None]) -> None:
        self._insert = insert
        # The writer has a thread of its own, so that parsing and reports cannot keep an insert waiting.
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="writer")
        self._waiting: list[_Write] = []
        self._flushing: asyncio.Task[None] | None = None
        self._failure: str | None = None
        self._failed_at = 0.0
        self._failing_since: datetime | None = None
        self._failure_log = FailureLog()
        self._closed = False

    async def write(self, rows: bytes) -> None:
        if self._closed:
            raise UnavailableError("The service is stopping. Send these events again.")
        done = asyncio.get_running_loop().create_future()
        self._waiting.append(_Write(rows, done))
        if self._flushing is None or self._flushing.done():
            self._flushing = asyncio.create_task(self._flush())
        await done

    def trouble(self) -> str | None:
        return self._failure if time.monotonic() - self._failed_at < _FAILURE_MEMORY_SECONDS else None

    def failing_since(self) -> datetime | None:
        return self._failing_since

    async def close(self) -> None:
        self._closed = True
        if self._flushing is not None:
            await self._flushing
        self._thread.shutdown()

    async def _flush(self) -> None:
        while self._waiting:
            group, self._waiting = self._waiting, []
            error = await self._attempt(b"".join(write.rows for write in group))
            if error is not None and len(group) > 1:
                await self._retry_singly(group)
            else:
                for write in group:
                    write.finish(error)

    async def _retry_singly(self, group: list[_Write]) -> None:
        """Retry each write alone, so that one caller's bad rows do not fail the others."""
        error, failures = None, 0
        for write in group:
            if failures < _FAILURES_IN_AN_OUTAGE:
                error = await self._attempt(write.rows)
                failures = 0 if error is None else failures + 1
            write.finish(error)

    async def _attempt(self, rows: bytes) -> Exception | None:
        try:
            await asyncio.get_running_loop().run_in_executor(self._thread, self._insert, rows)
        except Exception as error:
            self._failure_log.failed(_TASK, error)
            self._failure, self._failed_at = f"The last write failed. {error}", time.monotonic()
            self._failing_since = self._failing_since or utc_now()
            return error
        self._failure_log.succeeded(_TASK)
        self._failure = self._failing_since = None
        return None
