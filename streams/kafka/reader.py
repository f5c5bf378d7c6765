"""Reads given offsets from the brokers, without joining the workers' group."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition
from kafka.admin import OffsetSpec
from kafka.errors import KafkaTimeoutError

from canaryloop.settings import Settings
from canaryloop.streams.kafka.clients import TIMEOUT_SECONDS, Client
from canaryloop.streams.kafka.header_names import tolerate_bad_header_names
from canaryloop.streams.kafka.topics import ensure_topics, largest_batch_bytes

tolerate_bad_header_names()


class Record(NamedTuple):
    partition: int
    offset: int
    value: bytes | None
    time: datetime
    key: bytes | None = None
    headers: tuple[tuple[str, bytes], ...] = ()


class PartitionOffsets(NamedTuple):
    """The offsets of a partition: the oldest that is kept, the workers' committed one if any, and the next.

    `stable` is where the oldest open transaction begins, or else the end. No record from there on can be stored yet.
    """

    first: int
    committed: int | None
    stable: int
    end: int

    @property
    def unstored(self) -> int:
        """The offset at which a worker would start. Kafka goes back to the first if the committed one is gone."""
        return self.committed if self.committed is not None and self.first <= self.committed <= self.end else self.first


def record_time(seconds: float | None) -> datetime:
    """Return a record's timestamp as a time, clamped, since a producer may put any number there."""
    return datetime.fromtimestamp(min(max(seconds or 0, 0), 2**32), UTC)


class Reader:
    """Reads offsets and records, for one thread at a time. With `one_batch`, each fetch brings a single batch.

    Records of aborted and open transactions are left out, unless `uncommitted` is set.
    Every call ends within seconds of the brokers' last answer, or raises UnavailableError.
    """

    def __init__(self, settings: Settings, *, one_batch: bool = False, uncommitted: bool = False) -> None:
        self._settings = settings
        self._admin = Client(KafkaAdminClient, settings)
        self._consumer = Client(
            KafkaConsumer,
            settings,
            enable_auto_commit=False,
            isolation_level="read_uncommitted" if uncommitted else "read_committed",
            auto_offset_reset="earliest",
            allow_auto_create_topics=False,
            fetch_max_wait_ms=50,
            max_partition_fetch_bytes=1 if one_batch else largest_batch_bytes(settings),
            max_poll_records=1 if one_batch else 500,
            metrics_enabled=False,
        )

    def offsets(self, topic: str) -> dict[int, PartitionOffsets]:
        """Return the offsets of each of a topic's partitions. Our topics are created first if they are missing."""
        group = self._settings.kafka_group
        with self._admin.use() as admin:
            partitions = [TopicPartition(topic, number) for number in ensure_topics(admin, self._settings)[topic]]
            # They are read in this order so that a commit or a write that comes in between cannot hide a record.
            stored = admin.list_group_offsets({group: partitions})[group] if topic == self._settings.kafka_topic else {}
            firsts, stables, ends = (
                admin.list_partition_offsets(dict.fromkeys(partitions, spec), isolation_level=isolation)
                for spec, isolation in (
                    (OffsetSpec.EARLIEST, "read_uncommitted"),
                    (OffsetSpec.LATEST, "read_committed"),
                    (OffsetSpec.LATEST, "read_uncommitted"),
                )
            )
        committed = {each: mark.offset for each, mark in stored.items() if mark.offset >= 0}
        return {
            each.partition: PartitionOffsets(
                firsts[each].offset, committed.get(each), stables[each].offset, ends[each].offset
            )
            for each in partitions
        }

    def topic_id(self) -> str | None:
        """Return the id of the topic of events, which changes when the topic is deleted and created again."""
        with self._admin.use() as admin:
            ensure_topics(admin, self._settings)
            (topic,) = admin.describe_topics([self._settings.kafka_topic])
        identity: str | None = topic.get("topic_id")
        return identity

    def read(self, topic: str, partition: int, start: int, end: int) -> Iterator[Record]:
        """Yield the records from `start` to before `end`, which must not be past the stable offset.

        An offset has no record if a transaction's marker or an aborted record took it.
        """
        if start >= end:
            return
        place = TopicPartition(topic, partition)
        with self._consumer.use() as consumer:
            consumer.assign([place])
            consumer.seek(place, start)
            reached, deadline = start, time.monotonic() + TIMEOUT_SECONDS
            while reached < end:
                for each in consumer.poll(20).get(place, ()):
                    if start <= each.offset < end:
                        came = record_time(each.timestamp / 1000)
                        yield Record(partition, each.offset, each.value, came, each.key, tuple(each.headers))
                if (position := consumer.position(place, TIMEOUT_SECONDS * 1000) or reached) > reached:
                    reached, deadline = position, time.monotonic() + TIMEOUT_SECONDS
                elif time.monotonic() > deadline:
                    raise KafkaTimeoutError(f"Offset {reached} of {topic}, partition {partition}, did not come")

    def close(self) -> None:
        self._admin.close()
        self._consumer.close()
