"""The sink of a front end. It needs only Kafka, so events are accepted while ClickHouse and the workers are down."""

from collections.abc import Sequence
from datetime import datetime

from canaryloop.clock import utc_now
from canaryloop.errors import UnavailableError
from canaryloop.ingest.events.batch import Batch
from canaryloop.ingest.events.body import read_body
from canaryloop.ingest.redaction import Redactor
from canaryloop.jobs import Job
from canaryloop.settings import Settings
from canaryloop.store.writer import RowWriter, Writer
from canaryloop.streams.intake.sink import Waiting
from canaryloop.streams.kafka.lag import LagWatch
from canaryloop.streams.kafka.producer import Producer


class KafkaSink:
    """An `EventSink` that writes to the topic of events, and watches the workers' lag."""

    def __init__(self, settings: Settings, redactor: Redactor) -> None:
        self._largest_bytes, self._redactor = settings.kafka_event_bytes, redactor
        self._producer, self.watch = Producer(settings), LagWatch(settings)
        self.writer: RowWriter = Writer(self._produce)
        self.jobs: Sequence[Job] = [self.watch.job]

    def read(self, body: bytes) -> Batch:
        return read_body(body, utc_now(), largest_bytes=self._largest_bytes, redactor=self._redactor)

    async def check_ready(self) -> None:
        if trouble := self.watch.trouble or self.writer.trouble():
            raise UnavailableError(trouble)

    def catch_up(self) -> None:
        self.watch.catch_up()

    def stalled_since(self) -> datetime | None:
        return min(filter(None, (self.watch.stored_until(), self.writer.failing_since())))

    def waiting(self) -> Waiting:
        if (lag := self.watch.last) is None:
            return Waiting(None)
        seconds = (utc_now() - lag.stored_until).total_seconds()
        return Waiting(seconds, None if self.watch.trouble else sum(lag.records.values()))

    def close(self) -> None:
        self._producer.close()
        self.watch.close()

    def _produce(self, rows: bytes) -> None:
        if self.watch.last is None:
            # The first measurement makes the topic, if it is missing.
            self.watch.measure()
        self._producer.send_events(rows)
