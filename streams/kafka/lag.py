"""Measures how far the workers are behind. It asks the brokers, since a stuck or dead worker cannot say."""

import logging
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from canaryloop.clock import utc_now
from canaryloop.errors import UnavailableError
from canaryloop.jobs import Job
from canaryloop.settings import Settings
from canaryloop.streams.kafka.clients import TIMEOUT_SECONDS
from canaryloop.streams.kafka.reader import PartitionOffsets, Reader

_log = logging.getLogger(__name__)

_MEASURE_EVERY_SECONDS = 2
# This leaves room within the five seconds in which a report reflects an accepted event.
_CATCH_UP_SECONDS = 3
_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class ConsumerLag:
    measured: datetime
    records: dict[int, int]
    """The number of records that are not stored, for each partition that has any."""
    stored_until: datetime
    """Every record that Kafka had before this time is in ClickHouse, or is a dead letter."""
    readable: set[int]
    """The partitions with a record that a worker can store now. An open transaction holds back all after its start."""
    uncommitted: set[int]
    """The partitions whose committed offset can advance, if only over markers and aborted records."""


class LagWatch:
    """Keeps the latest measurement of the lag. Any thread may call it. Unless `job` runs, the lag only grows."""

    def __init__(self, settings: Settings) -> None:
        self.job = Job("lag", _MEASURE_EVERY_SECONDS, self.measure)
        self.last: ConsumerLag | None = None
        self.trouble: str | None = "Kafka has not been reached yet."
        self._topic = settings.kafka_topic
        self._reader = Reader(settings, one_batch=True)
        self._transaction_reader = Reader(settings, one_batch=True, uncommitted=True)
        self._measuring = threading.Lock()
        # By partition and offset: since when the oldest record that is not stored has waited.
        self._waiting: dict[tuple[int, int], datetime] = {}
        self._losses: set[tuple[int, int]] = set()

    def measure(self) -> ConsumerLag:
        if not self._measuring.acquire(timeout=TIMEOUT_SECONDS):
            raise UnavailableError(self.trouble or "Kafka is slow to say how far the workers are behind.")
        try:
            self.last, self.trouble = self._measure(), None
            return self.last
        except UnavailableError as error:
            self.trouble = str(error)
            raise
        finally:
            self._measuring.release()

    def stored_until(self) -> datetime:
        """Return the time up to which all records are stored, which stands still while Kafka is unreachable.

        Raises UnavailableError if Kafka has never been reached.
        """
        return (self.last or self.measure()).stored_until

    def catch_up(self) -> None:
        """Give the workers a few seconds to store what Kafka has now."""
        asked, deadline = utc_now(), time.monotonic() + _CATCH_UP_SECONDS
        with suppress(UnavailableError):
            while not self.trouble and self.measure().stored_until < asked and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)

    def close(self) -> None:
        with self._measuring:
            self._reader.close()
            self._transaction_reader.close()

    def _measure(self) -> ConsumerLag:
        now, waiting, held, records = utc_now(), {}, [], {}
        partitions = self._reader.offsets(self._topic)
        for partition, offsets in partitions.items():
            self._log_loss(partition, offsets)
            start, stable = offsets.unstored, max(offsets.unstored, offsets.stable)
            place = (partition, start)
            if since := self._waiting.get(place) or self._oldest_time(self._reader, partition, start, stable, now):
                waiting[place] = since
            # Acknowledged events may wait behind an open transaction, so its age is lag.
            elif since := self._oldest_time(self._transaction_reader, partition, stable, offsets.end, now):
                held.append(since)
            if since:
                records[partition] = offsets.end - start
        self._waiting = waiting
        return ConsumerLag(
            now,
            records,
            stored_until=min([now, *waiting.values(), *held]),
            readable={partition for partition, _ in waiting},
            uncommitted={partition for partition, offsets in partitions.items() if offsets.unstored < offsets.stable},
        )

    def _oldest_time(self, reader: Reader, partition: int, start: int, end: int, now: datetime) -> datetime | None:
        """Return the time of the first record between two offsets. One that is dated ahead counts from `now`."""
        oldest = next(reader.read(self._topic, partition, start, end), None)
        return min(oldest.time, now) if oldest else None

    def _log_loss(self, partition: int, offsets: PartitionOffsets) -> None:
        start = offsets.committed
        if start is not None and start < offsets.first and (partition, start) not in self._losses:
            self._losses.add((partition, start))
            message = "Kafka deleted offsets %d to %d of partition %d before a worker stored them. Raise the retention."
            _log.error(message, start, offsets.first - 1, partition)
