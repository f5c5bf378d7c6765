"""Calls of code that may crash or hang."""

import asyncio
import json
import os
import re
import signal
import sys
import threading
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple, TypeVar

from canaryloop.errors import InputError
from canaryloop.regression.runs.function_host import to_json
from canaryloop.regression.runs.secrets import environment_secrets, hide

LARGEST_REPLY = 16 * 2**20
TOO_LARGE = f"gave more than {LARGEST_REPLY // 2**20} MiB"
_IMPORT_SECONDS = 300

_Value = TypeVar("_Value")
_Process = asyncio.subprocess.Process


class CallError(Exception):
    """The message continues a sentence whose subject is what was called."""


class UnreachedError(CallError):
    """It could not be reached or started, so the failure says nothing of how it answers."""


class Returned(NamedTuple):
    content: bytes
    seconds: float


@asynccontextmanager
async def within(seconds: float, error: type[CallError] = CallError) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise error(f"timed out after {seconds:g} s") from None


def clip(text: str, most: int = 400) -> str:
    """One line of valid text, for a reason. Secrets go first, since half of one would not be found."""
    line = " ".join(hide(text, environment_secrets()).encode(errors="replace").decode().split())
    return line if len(line) <= most else f"{line[:most]}…"


def ending(code: int) -> str:
    return f"exited with {code}" if code >= 0 else f"was ended by signal {-code}"


def kill_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


async def in_thread(function: Callable[[], _Value]) -> _Value:
    """Unlike with `asyncio.to_thread`, a call that never returns holds up neither other calls nor the exit."""
    future: Future[_Value] = Future()

    def work() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function())
            except BaseException as error:
                future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return await asyncio.wrap_future(future)


class Hosted:
    """A function in processes of its own, one for each call under way. A thread could not be ended; a process can."""

    def __init__(self, target: str, most: int = sys.maxsize) -> None:
        self._target = target
        self._room = asyncio.Semaphore(most)
        self._idle: list[_Process] = []

    async def load(self) -> None:
        """Raises InputError now, where every call would fail later."""
        if not re.fullmatch(r"[\w.]+:[\w.]+", self._target) or ".py:" in self._target:
            raise InputError(f"{self._target!r} should name a function as module:function, such as shop.agent:answer.")
        try:
            self._idle.append(await self._start())
        except CallError as error:
            raise InputError(f"{self._target} cannot be loaded: it {error}.") from None

    async def call(self, arguments: list[object], seconds: float) -> Returned:
        """What it returned, as JSON. The time to import it does not count. Raises CallError."""
        async with self._room:
            process = self._idle.pop() if self._idle else await self._start()
            started = time.perf_counter()
            line = await self._exchange(process, to_json(arguments) + b"\n", seconds)
            self._idle.append(process)
        return Returned(_unmarked(line), time.perf_counter() - started)

    async def aclose(self) -> None:
        idle, self._idle = self._idle, []
        await asyncio.gather(*(_end(process, grace=2) for process in idle))

    async def _start(self) -> _Process:
        command = [sys.executable, "-P", "-u", "-m", "canaryloop.regression.runs.function_host", self._target]
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            *command, stdin=pipe, stdout=pipe, start_new_session=True, limit=LARGEST_REPLY
        )
        try:
            line = await self._exchange(process, b"", _IMPORT_SECONDS)
            if line.startswith(b"-"):
                await _end(process)
            _unmarked(line)
        except CallError as error:
            raise UnreachedError(str(error)) from None
        return process

    async def _exchange(self, process: _Process, request: bytes, seconds: float) -> bytes:
        assert process.stdin and process.stdout
        try:
            async with within(seconds):
                process.stdin.write(request)
                try:
                    line = await process.stdout.readline()
                except ValueError:
                    raise CallError(TOO_LARGE) from None
                if not line.endswith(b"\n"):
                    raise CallError(ending(await process.wait()))
                return line
        except BaseException:
            await _end(process)
            raise


def _unmarked(line: bytes) -> bytes:
    if line.startswith(b"-"):
        raise CallError(f"raised {clip(json.loads(line[1:]))}")
    return line[1:]


async def _end(process: _Process, grace: float = 0) -> None:
    """With a grace it can leave by itself, and so send the traces that it still holds."""
    assert process.stdin
    process.stdin.close()
    try:
        if grace:
            with suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), grace)
    finally:
        kill_group(process.pid)
    with suppress(TimeoutError):
        await asyncio.wait_for(process.communicate(), 2)
