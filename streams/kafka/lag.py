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


class LagWatch:
    """Keeps the latest measurement of the lag. Any thread may call it. Unless `job` runs, the lag only grows."""

    def __init__(self, settings: Settings) -> None:
        self.job = Job("lag", _MEASURE_EVERY_SECONDS, self.measure)
        self.last: ConsumerLag | None = None
        self.trouble: str | None = "Kafka has not been reached yet."
        self._topic = settings.kafka_topic
        self._reader = Reader(settings, one_batch=True)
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

    def _measure(self) -> ConsumerLag:
        now, waiting, records = utc_now(), {}, {}
        for partition, offsets in self._reader.offsets(self._topic).items():
            self._log_loss(partition, offsets)
            place = (partition, offsets.unstored)
            if since := self._waiting.get(place) or self._waiting_since(partition, offsets, now):
                waiting[place] = since
                records[partition] = offsets.end - offsets.unstored
        self._waiting = waiting
        return ConsumerLag(now, records, min([now, *waiting.values()]))

    def _waiting_since(self, partition: int, offsets: PartitionOffsets, now: datetime) -> datetime | None:
        """Return since when the oldest unstored record has waited. One that is dated ahead counts from `now`."""
        oldest = next(self._reader.read(self._topic, partition, offsets.unstored, offsets.end), None)
        return min(oldest.time, now) if oldest else None

    def _log_loss(self, partition: int, offsets: PartitionOffsets) -> None:
        start = offsets.committed
        if start is not None and start < offsets.first and (partition, start) not in self._losses:
            self._losses.add((partition, start))
            message = "Kafka deleted offsets %d to %d of partition %d before a worker stored them. Raise the retention."
            _log.error(message, start, offsets.first - 1, partition)
