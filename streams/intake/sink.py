"""Where the service puts the events that it accepts: straight into ClickHouse, or into Kafka."""

import asyncio
from collections.abc import Sequence
from datetime import datetime
from functools import partial
from typing import NamedTuple, Protocol

from canaryloop.clock import utc_now
from canaryloop.errors import UnavailableError
from canaryloop.ingest.events.batch import Batch
from canaryloop.ingest.events.body import read_body
from canaryloop.ingest.redaction import Redactor, redactor_for
from canaryloop.jobs import Job
from canaryloop.settings import Settings
from canaryloop.store.database import Store
from canaryloop.store.events import insert_rows
from canaryloop.store.writer import RowWriter, Writer

_LONGEST_PING_SECONDS = 3


class Waiting(NamedTuple):
    """For how long events have waited to get into ClickHouse, and how many records wait. None means unknown."""

    seconds: float | None
    records: int | None = None


class EventSink(Protocol):
    """Takes accepted events to where they are durable."""

    writer: RowWriter
    jobs: Sequence[Job]
    """The jobs that must run for as long as the sink is used."""

    def read(self, body: bytes) -> Batch:
        """Check and redact a body, giving rows in the form that `writer` takes."""

    async def check_ready(self) -> None:
        """Raise UnavailableError, within seconds, if a write is likely to fail just now."""

    def catch_up(self) -> None:
        """Wait, for a few seconds at most, until the events accepted so far are in ClickHouse."""

    def stalled_since(self) -> datetime | None:
        """Return since when events have waited to get into ClickHouse, or None. It is thread-safe."""

    def waiting(self) -> Waiting:
        """Return what waits to get into ClickHouse, without blocking."""

    def close(self) -> None:
        """Release the sink's connections. Call this once `writer` is closed and the jobs have ended."""


class ClickHouseSink:
    """Inserts events straight into ClickHouse."""

    jobs: Sequence[Job] = ()

    def __init__(self, store: Store, redactor: Redactor) -> None:
        self.writer: RowWriter = Writer(partial(insert_rows, store))
        self._store, self._redactor = store, redactor

    def read(self, body: bytes) -> Batch:
        return read_body(body, utc_now(), redactor=self._redactor)

    async def check_ready(self) -> None:
        if reason := self.writer.trouble():
            raise UnavailableError(reason)
        await check_store(self._store)

    def catch_up(self) -> None:
        """Do nothing, since an accepted event is in ClickHouse already."""

    def stalled_since(self) -> datetime | None:
        return self.writer.failing_since()

    def waiting(self) -> Waiting:
        now = utc_now()
        return Waiting((now - (self.stalled_since() or now)).total_seconds())

    def close(self) -> None:
        """Do nothing, since whoever opened the store closes it."""


def open_sink(store: Store, settings: Settings) -> EventSink:
    if not settings.kafka_servers:
        return ClickHouseSink(store, redactor_for(settings))
    from canaryloop.streams.kafka.sink import KafkaSink

    return KafkaSink(settings, redactor_for(settings))


async def check_store(store: Store) -> None:
    """Raise UnavailableError unless ClickHouse answers within a few seconds."""
    try:
        await asyncio.wait_for(asyncio.to_thread(store.ping), _LONGEST_PING_SECONDS)
    except TimeoutError:
        raise UnavailableError(f"ClickHouse did not answer within {_LONGEST_PING_SECONDS} seconds.") from None
