"""Consumes the topic of events. Faust assigns and fetches the partitions, and this module decides what is committed."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import faust
from faust.types import TP

from canaryloop.errors import UnavailableError
from canaryloop.settings import Settings
from canaryloop.streams.kafka.clients import tls_context
from canaryloop.streams.kafka.faust_driver import Transport
from canaryloop.streams.kafka.lag import LagWatch
from canaryloop.streams.kafka.reader import Record, record_time
from canaryloop.streams.kafka.storing import LARGEST_INSERT_BYTES, RECORD_BYTES, StoppedError, Storer

# Fewer, larger inserts make fewer parts for ClickHouse to merge.
_SHORTEST_ROUND_SECONDS = 0.25
_LONGEST_DRAIN_SECONDS = 8
_LONGEST_IDLE_SECONDS = 60
# This is longer than the age of a measurement of the lag, and shorter than the wait that makes a backlog.
_OVERDUE_SECONDS = 5


class _Inbox:
    """The records that wait for the insert under way, limited in bytes. Faust's own buffers count only records."""

    def __init__(self) -> None:
        self._records: list[Record] = []
        self._size = 0
        self._room = asyncio.Event()
        self._full = asyncio.Event()
        self.was_full = False

    async def put(self, record: Record) -> None:
        self._records.append(record)
        self._size += len(record.value or b"") + RECORD_BYTES
        if self._size >= LARGEST_INSERT_BYTES // 2:
            self._room.clear()
            self._full.set()
            await self._room.wait()

    async def take(self) -> list[Record]:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._full.wait(), _SHORTEST_ROUND_SECONDS)
        records, self._records, self._size = self._records, [], 0
        self.was_full = self._full.is_set()
        self._full.clear()
        self._room.set()
        return records


class _OverduePartitions:
    """Finds partitions whose committed offset is behind while no record is delivered.

    Faust has skipped their records, a commit was lost, or only markers and aborted records are left.
    """

    def __init__(self) -> None:
        self._since: dict[int, float] = {}

    def take(self, waiting: set[int], delivered: list[Record]) -> int | None:
        now, quiet = time.monotonic(), waiting - {record.partition for record in delivered}
        self._since = {partition: self._since.get(partition, now) for partition in quiet}
        oldest = min(self._since, key=self._since.__getitem__, default=None)
        if oldest is None or now - self._since[oldest] < _OVERDUE_SECONDS:
            return None
        del self._since[oldest]
        return oldest


async def consume(
    settings: Settings,
    storer: Storer,
    watch: LagWatch,
    stopping: threading.Event,
    folder: str,
    on_joined: Callable[[], None],
) -> None:
    """Store the topic's records until `stopping` is set. After any error, the process must end.

    `folder` is for Faust, which makes a data folder although it keeps nothing there.
    """
    app, inbox = _create_app(settings, folder), _Inbox()
    # With acknowledgements on, Faust would also commit the records that it skips during a rebalance.
    topic = app.topic(settings.kafka_topic, key_serializer="raw", value_serializer="raw", acks=False)

    @app.agent(topic, name="store")
    async def receive(stream: Any) -> None:
        async for event in stream.events():
            message = event.message
            came, headers = record_time(message.timestamp), tuple(message.headers or ())
            await inbox.put(Record(message.partition, message.offset, message.value, came, headers=headers))

    @app.on_rebalance_complete.connect
    async def announce(*arguments: Any, **keywords: Any) -> None:
        on_joined()

    try:
        await asyncio.to_thread(storer.check_topic)
    except StoppedError:
        return
    running = asyncio.create_task(_run(app))
    delivering_at, overdue = time.monotonic(), _OverduePartitions()
    with suppress(StoppedError):
        while not stopping.is_set():
            if running.done():
                raise UnavailableError(f"The consumer failed: {running.exception() or app.crash_reason!r}.")
            if records := await inbox.take():
                await _commit(app, settings.kafka_topic, await asyncio.to_thread(storer.store, records))
            readable, uncommitted = _partitions_waiting(app, watch)
            # While Faust works off a backlog, a partition may merely be waiting for its turn.
            if not inbox.was_full and (partition := overdue.take(uncommitted, records)) is not None:
                await _commit(app, settings.kafka_topic, await asyncio.to_thread(storer.catch_up, partition))
            if records or not readable:
                delivering_at = time.monotonic()
            elif time.monotonic() - delivering_at > _LONGEST_IDLE_SECONDS:
                raise UnavailableError("Records wait in this worker's partitions, but Faust has stopped delivering.")
    with suppress(TimeoutError):
        # Leaving the group hands the partitions on at once.
        await asyncio.wait_for(app.stop(), _LONGEST_DRAIN_SECONDS)


async def _run(app: faust.App) -> None:
    await app.start()
    await app.wait_until_stopped()


def _partitions_waiting(app: faust.App, watch: LagWatch) -> tuple[set[int], set[int]]:
    """Return this worker's partitions among the lag's `readable` ones, and among its `uncommitted` ones."""
    if watch.trouble or not (lag := watch.last) or not app.consumer_generation_id:
        return set(), set()
    assigned = {each.partition for each in app.consumer.assignment()}
    return assigned & lag.readable, assigned & lag.uncommitted


async def _commit(app: faust.App, topic: str, offsets: dict[int, int]) -> None:
    """Commit offsets, without waiting out a rebalance or an outage. A lost commit only makes records come twice."""
    # During a rebalance the group would refuse it, and that would set off another.
    if app.rebalancing or not offsets:
        return
    places = {TP(topic, partition): offset for partition, offset in offsets.items()}
    consumer: Any = app.consumer
    await asyncio.wait([asyncio.ensure_future(consumer.commit_offsets(places))], timeout=_LONGEST_DRAIN_SECONDS)


def _create_app(settings: Settings, folder: str) -> faust.App:
    app = faust.App(
        settings.kafka_group,
        broker=[f"kafka://{server}" for server in str(settings.kafka_servers).split(",")],
        broker_client_id="canaryloop",
        broker_credentials=_credentials(settings),
        broker_session_timeout=10,
        broker_heartbeat_interval=1,
        broker_max_poll_records=500,
        stream_buffer_maxsize=64,
        stream_recovery_delay=0,
        consumer_max_fetch_size=256 * 2**10,
        consumer_auto_offset_reset="earliest",
        consumer_metadata_max_age_ms=30_000,
        table_standby_replicas=0,
        topic_allow_declare=False,
        topic_disable_leader=True,
        web_enabled=False,
        datadir=folder,
    )
    app.transport = Transport(app.conf.broker_consumer, app)
    return app


def _credentials(settings: Settings) -> faust.SASLCredentials | faust.SSLCredentials | None:
    context = tls_context(settings)
    if settings.kafka_password:
        return faust.SASLCredentials(
            username=settings.kafka_username,
            password=settings.kafka_password.get_secret_value(),
            mechanism=settings.kafka_sasl_mechanism,
            ssl_context=context,
        )
    return faust.SSLCredentials(context) if context else None
