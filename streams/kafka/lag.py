"""How far the workers are behind. The brokers are asked, since a worker that is stuck or dead cannot say."""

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
from canaryloop.streams.kafka.clients import PATIENCE_SECONDS
from canaryloop.streams.kafka.reader import Reader, Span

_log = logging.getLogger(__name__)

_MEASURE_EVERY_SECONDS = 2
# Both within the five seconds in which a report reflects an accepted event.
_CATCH_UP_SECONDS = 3
_LOOK_AGAIN_SECONDS = 0.1


@dataclass(frozen=True)
class ConsumerLag:
    measured: datetime
    records: dict[int, int]
    """By partition, for those that have any that are not stored."""
    stored_until: datetime
    """Every record that Kafka had before this time is in ClickHouse, or is a dead letter."""


class LagWatch:
    """Any thread may call it. `job` must be kept running, or the lag reads ever longer."""

    def __init__(self, settings: Settings) -> None:
        self.job = Job("lag", _MEASURE_EVERY_SECONDS, self.measure)
        self.last: ConsumerLag | None = None
        self.trouble: str | None = "Kafka has not been reached yet."
        self._topic = settings.kafka_topic
        self._reader = Reader(settings, peeking=True)
        self._measuring = threading.Lock()
        # By partition and offset: since when the oldest record that is not stored has waited.
        self._waiting: dict[tuple[int, int], datetime] = {}
        self._losses: set[tuple[int, int]] = set()

    def measure(self) -> ConsumerLag:
        if not self._measuring.acquire(timeout=PATIENCE_SECONDS):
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
        """While Kafka is away this stands still, which makes a backlog. With no measurement at all, it raises."""
        return (self.last or self.measure()).stored_until

    def catch_up(self) -> None:
        """Give the workers a few seconds to store what Kafka has now."""
        asked, deadline = utc_now(), time.monotonic() + _CATCH_UP_SECONDS
        with suppress(UnavailableError):
            while not self.trouble and self.measure().stored_until < asked and time.monotonic() < deadline:
                time.sleep(_LOOK_AGAIN_SECONDS)

    def close(self) -> None:
        with self._measuring:
            self._reader.close()

    def _measure(self) -> ConsumerLag:
        now, waiting, records = utc_now(), {}, {}
        for partition, span in self._reader.spans(self._topic).items():
            self._note_loss(partition, span)
            place = (partition, span.unstored)
            if since := self._waiting.get(place) or self._came(partition, span, now):
                waiting[place] = since
                records[partition] = span.end - span.unstored
        self._waiting = waiting
        return ConsumerLag(now, records, min([now, *waiting.values()]))

    def _came(self, partition: int, span: Span, now: datetime) -> datetime | None:
        """A record that is dated ahead has waited at least since it was first seen."""
        oldest = next(self._reader.read(self._topic, partition, span.unstored, span.end), None)
        return min(oldest.time, now) if oldest else None

    def _note_loss(self, partition: int, span: Span) -> None:
        if (passed := span.committed) is not None and passed < span.first and (partition, passed) not in self._losses:
            self._losses.add((partition, passed))
            _log.error(
                "Kafka deleted offsets %d to %d of partition %d before a worker stored them. Raise the retention.",
                *(passed, span.first - 1, partition),
            )
