"""What all calls of code that may crash or hang share: errors, time limits and size limits."""

import asyncio
import os
import signal
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple, TypeVar

MAX_REPLY_BYTES = 16 * 2**20
TOO_LARGE = f"gave more than {MAX_REPLY_BYTES // 2**20} MiB"

_Value = TypeVar("_Value")


class CallError(Exception):
    """A call failed. The message continues a sentence whose subject is what was called."""


class UnreachedError(CallError):
    """The callee could not be reached or started, so the failure says nothing about its answers."""


class CallResult(NamedTuple):
    content: bytes
    seconds: float


@asynccontextmanager
async def time_limit(seconds: float, error: type[CallError] = CallError) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise error(f"timed out after {seconds:g} s") from None


def describe_exit(code: int) -> str:
    return f"exited with {code}" if code >= 0 else f"was ended by signal {-code}"


def kill_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


async def in_thread(function: Callable[[], _Value]) -> _Value:
    """Run a function in a daemon thread, so that one that hangs holds up neither other calls nor the exit."""
    future: Future[_Value] = Future()

    def work() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function())
            except BaseException as error:
                future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return await asyncio.wrap_future(future)
