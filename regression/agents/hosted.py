"""Runs a function that may hang in processes of its own, which can be killed as a thread cannot."""

import asyncio
import json
import re
import sys
import time
from asyncio.subprocess import PIPE, Process
from contextlib import suppress

from canaryloop.errors import InputError
from canaryloop.regression.agents import function_host
from canaryloop.regression.agents.calls import (
    MAX_REPLY_BYTES,
    TOO_LARGE,
    CallError,
    CallResult,
    UnreachedError,
    describe_exit,
    kill_group,
    time_limit,
)
from canaryloop.regression.runs.reasons import clip

_IMPORT_SECONDS = 300


class HostedFunction:
    """A function named as `module:function`, with one process for each call in flight."""

    def __init__(self, target: str, max_processes: int = sys.maxsize) -> None:
        self._target = target
        self._slots = asyncio.Semaphore(max_processes)
        self._idle: list[Process] = []

    async def load(self) -> None:
        """Start the first process, so that a function that cannot be loaded raises InputError before any call."""
        if not re.fullmatch(r"[\w.]+:[\w.]+", self._target) or ".py:" in self._target:
            raise InputError(f"{self._target!r} should name a function as module:function, such as shop.agent:answer.")
        try:
            self._idle.append(await self._start())
        except CallError as error:
            raise InputError(f"{self._target} cannot be loaded: it {error}.") from None

    async def call(self, arguments: list[object], seconds: float) -> CallResult:
        """Return the function's result as JSON, or raise CallError. The time to import it does not count."""
        async with self._slots:
            process = self._idle.pop() if self._idle else await self._start()
            started = time.perf_counter()
            line = await self._exchange(process, function_host.to_json(arguments) + b"\n", seconds)
            self._idle.append(process)
        return CallResult(_payload(line), time.perf_counter() - started)

    async def aclose(self) -> None:
        idle, self._idle = self._idle, []
        await asyncio.gather(*(_stop(process, grace=2) for process in idle))

    async def _start(self) -> Process:
        command = [sys.executable, "-P", "-u", "-m", function_host.__name__, self._target]
        process = await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, start_new_session=True, limit=MAX_REPLY_BYTES
        )
        try:
            line = await self._exchange(process, b"", _IMPORT_SECONDS)
            if line.startswith(b"-"):
                await _stop(process)
            _payload(line)
        except CallError as error:
            raise UnreachedError(str(error)) from None
        return process

    async def _exchange(self, process: Process, request: bytes, seconds: float) -> bytes:
        assert process.stdin and process.stdout
        try:
            async with time_limit(seconds):
                process.stdin.write(request)
                try:
                    line = await process.stdout.readline()
                except ValueError:
                    raise CallError(TOO_LARGE) from None
                if not line.endswith(b"\n"):
                    raise CallError(describe_exit(await process.wait()))
                return line
        except BaseException:
            await _stop(process)
            raise


def _payload(line: bytes) -> bytes:
    """Return a line of the host's without its mark: `+` for a result, or `-` for an error, which is raised."""
    if line.startswith(b"-"):
        raise CallError(f"raised {clip(json.loads(line[1:]))}")
    return line[1:]


async def _stop(process: Process, grace: float = 0) -> None:
    """End a process. In `grace` seconds it may exit by itself, and so send the traces that it still holds."""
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
