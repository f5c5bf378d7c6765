"""Calls an agent that is a shell command."""

import asyncio
import time
from typing import cast

from pydantic_core import from_json

from canaryloop.errors import InputError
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
from canaryloop.regression.agents.contract import Agent, Request
from canaryloop.regression.agents.function_host import to_json
from canaryloop.regression.runs.reasons import clip

# The shell's codes for a program that it cannot run, or cannot find.
_NOT_STARTED = (126, 127)
# Stderr is cut to whole lines, so that one fault reads the same from any folder.
_LAST_LINES = 6


class Command(Agent):
    """A shell command that is started once for each call. Any process that it starts is ended with it."""

    def __init__(self, command: str) -> None:
        if not command.strip():
            raise InputError("The command is empty.")
        self._command = command

    async def call(self, request: Request, seconds: float) -> CallResult:
        started = time.perf_counter()
        process, output = await asyncio.get_running_loop().subprocess_shell(
            _Output, self._command, start_new_session=True
        )
        try:
            stdin = cast(asyncio.WriteTransport, process.get_pipe_transport(0))
            stdin.write(to_json(request) + b"\n")
            stdin.close()
            async with time_limit(seconds):
                await output.finished.wait()
            took = time.perf_counter() - started
        finally:
            kill_group(process.get_pid())
            try:
                # A child that left the group may hold the pipes open for ever.
                await asyncio.wait([output.drained], timeout=2)
            finally:
                process.close()
        if len(output.stdout) > MAX_REPLY_BYTES:
            raise CallError(TOO_LARGE)
        if code := process.get_returncode():
            lines = self.hide(output.stderr.decode(errors="replace")).strip().splitlines()
            tail = clip("\n".join(lines[-_LAST_LINES:])[-400:])
            error = UnreachedError if code in _NOT_STARTED else CallError
            raise error(f"{describe_exit(code)}: {tail}" if tail else describe_exit(code))
        return CallResult(_strip_log_lines(bytes(output.stdout)), took)


class _Output(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self.stdout, self.stderr = bytearray(), b""
        self.finished = asyncio.Event()
        self.drained: asyncio.Future[None] = asyncio.Future()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self.stderr = (self.stderr + data)[-20_000:]
        elif len(self.stdout) <= MAX_REPLY_BYTES:
            self.stdout += data
        else:
            self.finished.set()

    def process_exited(self) -> None:
        self.finished.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set_result(None)


def _strip_log_lines(output: bytes) -> bytes:
    """Return the reply in a command's output. Libraries print too, so the reply may be only the last line."""
    try:
        from_json(output)
    except ValueError:
        last = output.rstrip().rpartition(b"\n")[2]
        return last if last.startswith(b"{") else output
    return output
