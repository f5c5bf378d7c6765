import asyncio
import json
from functools import partial

import pytest

from canaryloop.errors import TooLargeError, UnavailableError
from canaryloop.store.events import RowsRefusedError, insert_events
from canaryloop.store.writer import Buffer, Reservation, Writer


def row(number):
    return json.dumps({"type": "turn", "agent": "bi", "session_id": str(number), "time": "2026-01-01"}).encode() + b"\n"


def stored(store):
    with store.connection() as connection:
        return connection.rows("SELECT count(), uniqExact(received) FROM events FINAL")[0]


def write_together(writer, bodies):
    async def write():
        return await asyncio.gather(*map(writer.write, bodies), return_exceptions=True)

    return asyncio.run(write())


def test_writes_that_wait_together_share_one_insert(store):
    assert write_together(Writer(partial(insert_events, store)), map(row, range(50))) == [None] * 50
    assert tuple(stored(store)) == (50, 1)


def test_rows_that_clickhouse_refuses_fail_only_their_own_caller(store):
    results = write_together(Writer(partial(insert_events, store)), [row(0), b'{"type": "none"}\n', row(1), row(2)])
    assert [type(result) for result in results] == [type(None), RowsRefusedError, type(None), type(None)]
    assert stored(store)[0] == 3


def test_an_outage_fails_every_caller_after_a_few_attempts_and_ends_with_the_next_success():
    attempts = []

    def insert(rows):
        attempts.append(rows)
        if rows != b"later":
            raise UnavailableError("The disk is full.")

    writer = Writer(insert)
    assert all(isinstance(result, UnavailableError) for result in write_together(writer, map(row, range(100))))
    assert len(attempts) == 4
    assert "The disk is full." in writer.trouble()
    assert write_together(writer, [b"later"]) == [None]
    assert writer.trouble() is None


def test_closing_finishes_waiting_writes_though_a_caller_has_left(store):
    async def scenario():
        writer = Writer(partial(insert_events, store))
        left, stayed = (asyncio.create_task(writer.write(row(number))) for number in range(2))
        await asyncio.sleep(0)
        left.cancel()
        await writer.close()
        assert stored(store)[0] == 2
        await stayed
        with pytest.raises(UnavailableError, match="stopping"):
            await writer.write(row(3))

    asyncio.run(scenario())


def test_a_buffer_tells_full_from_too_small_and_gets_its_room_back():
    buffer = Buffer(100)
    with Reservation(buffer) as first, Reservation(buffer) as second:
        first.resize(60)
        second.resize(40)
        with pytest.raises(UnavailableError, match="full"):
            second.resize(41)
        with pytest.raises(TooLargeError, match="buffer_bytes"):
            second.resize(101)
        assert buffer.used == 100
    assert buffer.used == 0


def test_the_writer_knows_since_when_it_has_been_failing(store):
    writer = Writer(partial(insert_events, store))
    assert writer.failing_since() is None
    write_together(writer, [b"not a row\n"])
    since = writer.failing_since()
    write_together(writer, [b"not a row\n"])
    assert since is not None and writer.failing_since() == since
    write_together(writer, [row(0)])
    assert writer.failing_since() is None
