import asyncio
import time
from typing import cast

from pydantic_core import from_json

from canaryloop.errors import InputError
from canaryloop.regression.agents.contract import Agent, Request
from canaryloop.regression.runs.calls import (
    LARGEST_REPLY,
    TOO_LARGE,
    CallError,
    Returned,
    UnreachedError,
    clip,
    ending,
    kill_group,
    within,
)
from canaryloop.regression.runs.function_host import to_json

# The shell's codes for a program that it cannot run, or cannot find.
_NOT_STARTED = (126, 127)
# Whole lines, so that one fault reads the same from any folder.
_LAST_LINES = 6


class Command(Agent):
    """A shell command, started once for each call. Whatever it started ends with it."""

    def __init__(self, command: str) -> None:
        if not command.strip():
            raise InputError("The command is empty.")
        self._command = command

    async def call(self, request: Request, seconds: float) -> Returned:
        started = time.perf_counter()
        process, output = await asyncio.get_running_loop().subprocess_shell(
            _Output, self._command, start_new_session=True
        )
        try:
            stdin = cast(asyncio.WriteTransport, process.get_pipe_transport(0))
            stdin.write(to_json(request) + b"\n")
            stdin.close()
            async with within(seconds):
                await output.over.wait()
            took = time.perf_counter() - started
        finally:
            kill_group(process.get_pid())
            try:
                # A child that left the group may hold the pipes open for ever.
                await asyncio.wait([output.drained], timeout=2)
            finally:
                process.close()
        if len(output.reply) > LARGEST_REPLY:
            raise CallError(TOO_LARGE)
        if code := process.get_returncode():
            lines = self.hide(output.complaint.decode(errors="replace")).strip().splitlines()
            last_words = clip("\n".join(lines[-_LAST_LINES:])[-400:])
            error = UnreachedError if code in _NOT_STARTED else CallError
            raise error(f"{ending(code)}: {last_words}" if last_words else ending(code))
        return Returned(_without_log(bytes(output.reply)), took)


class _Output(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self.reply, self.complaint = bytearray(), b""
        self.over = asyncio.Event()
        self.drained: asyncio.Future[None] = asyncio.Future()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self.complaint = (self.complaint + data)[-20_000:]
        elif len(self.reply) <= LARGEST_REPLY:
            self.reply += data
        else:
            self.over.set()

    def process_exited(self) -> None:
        self.over.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set_result(None)


def _without_log(output: bytes) -> bytes:
    """Libraries print, so the reply may be only the last line."""
    try:
        from_json(output)
    except ValueError:
        last = output.rstrip().rpartition(b"\n")[2]
        return last if last.startswith(b"{") else output
    return output
