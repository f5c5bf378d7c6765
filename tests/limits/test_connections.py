"""Connections whose request never ends, on a front end's port and on a worker's. The tests move the loop's clock."""

import asyncio
from contextlib import asynccontextmanager, suppress
from unittest.mock import Mock, patch

import pytest
from fastapi import FastAPI

from canaryloop.service import worker
from canaryloop.service.http import server
from canaryloop.service.http.listening import listen

LIMIT = 120
REQUEST = b"GET /quick HTTP/1.1\r\nHost: localhost\r\n\r\n"
SLOW_REQUEST = REQUEST.replace(b"quick", b"slow")
UNFINISHED = b"GET /quick HTTP/1.1\r\nX-Filler: "
CHUNKED = b"GET /quick HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n"


class SkippingLoop(asyncio.SelectorEventLoop):
    skipped = 0

    def time(self):
        return super().time() + self.skipped


@asynccontextmanager
async def front_end(app, listener):
    with patch.object(server, "create_app", return_value=app):
        running = server.HttpServer(Mock(), None)
    serving = asyncio.create_task(running.serve([listener]))
    try:
        yield
    finally:
        running.should_exit = True
        await serving


class Port:
    """A server in the test's own event loop, whose route `/slow` answers once `finish` is set."""

    def __init__(self, listener):
        self.address, self.finish, self.app, self.writers = listener.getsockname(), asyncio.Event(), FastAPI(), []
        self.app.get("/quick")(lambda: "done")
        self.app.get("/slow")(self._wait)

    async def _wait(self):
        await self.finish.wait()
        return "done"

    async def connect(self, sent=b""):
        reader, writer = await asyncio.open_connection(*self.address)
        self.writers.append(writer)
        writer.write(sent)
        return reader, writer

    async def skip(self, seconds):
        """Let that time pass. A request on another connection shows that the server has caught up, before and after."""
        await reply((await self.connect(REQUEST))[0])
        asyncio.get_running_loop().skipped += seconds
        await reply((await self.connect(REQUEST))[0])


async def reply(reader):
    return await asyncio.wait_for(reader.readuntil(b'"done"'), 30)


async def rest(reader):
    """Return what arrives until the server closes the connection."""
    with suppress(ConnectionError):
        return await asyncio.wait_for(reader.read(), 30)
    return b""


@pytest.fixture(params=[front_end, worker._serving], ids=["front end", "worker"])
def run(request):
    async def serve(scenario):
        with listen("127.0.0.1", 0) as listener:
            port = Port(listener)
            async with request.param(port.app, listener):
                try:
                    await scenario(port)
                finally:
                    port.finish.set()
                    for writer in port.writers:
                        writer.close()

    with asyncio.Runner(loop_factory=SkippingLoop) as runner:
        yield lambda scenario: runner.run(serve(scenario))


@pytest.mark.parametrize(
    ("answered", "sent", "trickle"),
    [
        pytest.param(b"", b"", b"", id="nothing"),
        pytest.param(b"", UNFINISHED, b"a", id="header"),
        pytest.param(b"", b"", b"\r\n", id="empty lines"),
        pytest.param(REQUEST, UNFINISHED, b"a", id="second header"),
        pytest.param(CHUNKED, b"", b"1\r\na\r\n", id="body after its reply"),
    ],
)
def test_a_connection_with_no_whole_header_is_closed_at_the_limit(run, answered, sent, trickle):
    async def scenario(port):
        reader, writer = await port.connect(answered)
        if answered:
            await reply(reader)
        writer.write(sent)
        for _ in range(3):
            assert not reader.at_eof()
            writer.write(trickle)
            await port.skip(LIMIT / 3)
        assert await rest(reader) == b""

    run(scenario)


def test_the_limit_cuts_no_slow_reply_and_begins_again_with_each(run):
    async def scenario(port):
        reader, writer = await port.connect(REQUEST + SLOW_REQUEST)
        await reply(reader)
        await port.skip(10 * LIMIT)
        port.finish.set()
        await reply(reader)
        for _ in range(3):
            writer.write(REQUEST[:10])
            await port.skip(LIMIT / 2)
            writer.write(REQUEST[10:])
            await reply(reader)

    run(scenario)


def test_a_header_is_cut_off_past_a_mebibyte_and_a_body_is_not(run):
    async def scenario(port):
        body = b"%x\r\n%s\r\n0\r\n\r\n" % (2**21, b"a" * 2**21)
        reader, writer = await port.connect(CHUNKED + body)
        await reply(reader)
        writer.write(UNFINISHED + b"a" * 2**19 + b"\r\n\r\n")
        await reply(reader)
        writer.write(UNFINISHED.ljust(2**20 + 1, b"a"))
        assert (await rest(reader)).startswith(b"HTTP/1.1 431 ")

    run(scenario)
