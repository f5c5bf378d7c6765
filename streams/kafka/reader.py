"""Reads given offsets from the brokers, without joining the workers' group."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition
from kafka.admin import OffsetSpec
from kafka.errors import KafkaTimeoutError

from canaryloop.settings import Settings
from canaryloop.streams.kafka.clients import PATIENCE_SECONDS, Client
from canaryloop.streams.kafka.header_names import forgive_header_names
from canaryloop.streams.kafka.topics import ensure_topics, largest_batch_bytes

forgive_header_names()


class Record(NamedTuple):
    partition: int
    offset: int
    value: bytes | None
    time: datetime
    key: bytes | None = None
    headers: tuple[tuple[str, bytes], ...] = ()


class Span(NamedTuple):
    """Offsets of one partition: the oldest that is kept, the workers' next if they have one, and the next to come."""

    first: int
    committed: int | None
    end: int

    @property
    def unstored(self) -> int:
        """Where a worker would start. Kafka sends one whose offset does not exist back to the first."""
        return self.committed if self.committed is not None and self.first <= self.committed <= self.end else self.first


def record_time(seconds: float | None) -> datetime:
    """A producer may put any number on a record, where the topic lets it."""
    return datetime.fromtimestamp(min(max(seconds or 0, 0), 2**32), UTC)


class Reader:
    """For one thread at a time. Every call ends within seconds of the brokers' last answer, or raises UnavailableError.

    With `peeking`, each fetch brings one batch and no more.
    """

    def __init__(self, settings: Settings, *, peeking: bool = False) -> None:
        self._settings = settings
        self._admin = Client(KafkaAdminClient, settings)
        self._consumer = Client(
            KafkaConsumer,
            settings,
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            allow_auto_create_topics=False,
            fetch_max_wait_ms=50,
            max_partition_fetch_bytes=1 if peeking else largest_batch_bytes(settings),
            max_poll_records=1 if peeking else 500,
            metrics_enabled=False,
        )

    def spans(self, topic: str) -> dict[int, Span]:
        """By partition. Our topics are created first if they are missing."""
        group = self._settings.kafka_group
        with self._admin.use() as admin:
            partitions = [TopicPartition(topic, number) for number in ensure_topics(admin, self._settings)[topic]]
            # In this order, so that a commit or a write that comes in between cannot hide a record.
            stored = admin.list_group_offsets({group: partitions})[group] if topic == self._settings.kafka_topic else {}
            firsts, ends = (
                admin.list_partition_offsets(dict.fromkeys(partitions, spec))
                for spec in (OffsetSpec.EARLIEST, OffsetSpec.LATEST)
            )
        committed = {each: mark.offset for each, mark in stored.items() if mark.offset >= 0}
        return {
            each.partition: Span(firsts[each].offset, committed.get(each), ends[each].offset) for each in partitions
        }

    def topic_id(self) -> str | None:
        """Of the topic of events. One that is deleted and made again has another, and its offsets start over."""
        with self._admin.use() as admin:
            ensure_topics(admin, self._settings)
            (topic,) = admin.describe_topics([self._settings.kafka_topic])
        identity: str | None = topic.get("topic_id")
        return identity

    def read(self, topic: str, partition: int, start: int, end: int) -> Iterator[Record]:
        """The records from `start` to before `end`. Not every offset has one: a transaction's marker takes one too."""
        if start >= end:
            return
        place = TopicPartition(topic, partition)
        with self._consumer.use() as consumer:
            consumer.assign([place])
            consumer.seek(place, start)
            reached, deadline = start, time.monotonic() + PATIENCE_SECONDS
            while reached < end:
                for each in consumer.poll(20).get(place, ()):
                    if start <= each.offset < end:
                        came = record_time(each.timestamp / 1000)
                        yield Record(partition, each.offset, each.value, came, each.key, tuple(each.headers))
                if (position := consumer.position(place, PATIENCE_SECONDS * 1000) or reached) > reached:
                    reached, deadline = position, time.monotonic() + PATIENCE_SECONDS
                elif time.monotonic() > deadline:
                    raise KafkaTimeoutError(f"Offset {reached} of {topic}, partition {partition}, did not come")

    def close(self) -> None:
        self._admin.close()
        self._consumer.close()
