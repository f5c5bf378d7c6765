"""Writes to Kafka, and returns only once every replica in sync has the records."""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kafka import KafkaProducer

from canaryloop.settings import Settings
from canaryloop.streams.kafka.checking import seal
from canaryloop.streams.kafka.clients import TIMEOUT_SECONDS, Client
from canaryloop.streams.kafka.topics import largest_batch_bytes

# Faust's cost is by the record, and its buffers count records, so records are large and of a similar size.
_RECORD_BYTES = 256 * 2**10
_SLOWEST_BYTES_A_SECOND = 8 * 2**20
# How many records share one deadline. Each costs time however small it is, so a flood would never meet a single one.
_MOST_RECORDS = 1000


class OutgoingRecord(NamedTuple):
    value: bytes | None
    key: bytes | None = None
    headers: Sequence[tuple[str, bytes]] = ()


class _AbortingProducer(KafkaProducer):  # type: ignore[misc]
    """A producer that drops its unsent records when it is closed."""

    def close(self, timeout: float | None = None, null_logger: bool = False) -> None:
        super().close(0, null_logger)

    def flush(self, timeout: float | None = None) -> None:
        """Do nothing: `close` gives up if its flush times out, which would leave the records being retried."""


class Producer:
    """Writes records, for one thread at a time. Nothing stays in flight after a call, so callers bound the bytes."""

    def __init__(self, settings: Settings) -> None:
        self._topic = settings.kafka_topic
        self._client = Client(
            _AbortingProducer,
            settings,
            enable_idempotence=True,
            acks="all",
            compression_type="lz4",
            max_request_size=largest_batch_bytes(settings),
            max_block_ms=TIMEOUT_SECONDS * 1000 // 2,
            allow_auto_create_topics=False,
            metrics_enabled=False,
        )

    def send_events(self, rows: bytes) -> None:
        """Write validated rows under a seal. They must be rows of a `Batch`, since workers store them as they are."""
        self.send(self._topic, [OutgoingRecord(value, headers=[seal(value)]) for value in pack(rows)])

    def send(self, topic: str, records: Sequence[OutgoingRecord]) -> None:
        """Write records, or raise UnavailableError within seconds of the last progress. Some may be written then."""
        for start in range(0, len(records), _MOST_RECORDS):
            self._send_some(topic, records[start : start + _MOST_RECORDS])

    def close(self) -> None:
        self._client.close()

    def _send_some(self, topic: str, records: Sequence[OutgoingRecord]) -> None:
        size = sum(len(record.value or b"") for record in records)
        # kafka-python's own delivery timeout does not fire while a request to a dead broker is under way.
        deadline = time.monotonic() + TIMEOUT_SECONDS + size / _SLOWEST_BYTES_A_SECOND
        with self._client.use() as producer:
            sent = [producer.send(topic, value, key, list(headers)) for value, key, headers in records]
            for future in sent:
                future.get(max(0.001, deadline - time.monotonic()))


def pack(lines: bytes) -> Iterator[bytes]:
    """Cut JSON Lines into records, between lines. A line that is longer than a record goes alone."""
    start = 0
    while start < len(lines):
        end = lines.rfind(b"\n", start, start + _RECORD_BYTES) + 1 or lines.find(b"\n", start) + 1 or len(lines)
        yield lines[start:end]
        start = end
