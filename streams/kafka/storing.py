"""Stores records, and says up to where offsets may be committed.

Faust drops records around a rebalance and can commit past them. So nothing here trusts it to have delivered them all:
an offset is given out only once every record before it has been stored, and one that was skipped is fetched apart.
"""

import logging
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

from canaryloop.clock import utc_now
from canaryloop.errors import UnavailableError
from canaryloop.ingest.redaction import redactor_for
from canaryloop.settings import Settings
from canaryloop.store.database import Store
from canaryloop.store.events import RowsRefusedError, insert_rows
from canaryloop.streams.intake.counters import IntakeCounters
from canaryloop.streams.intake.name_limiter import NameLimiter
from canaryloop.streams.kafka.checking import Refused, check_record
from canaryloop.streams.kafka.dead_letters import address, post
from canaryloop.streams.kafka.letter_text import redacted_reason
from canaryloop.streams.kafka.producer import Producer
from canaryloop.streams.kafka.reader import Reader, Record
from canaryloop.streams.kafka.topics import dead_letter_topic

_log = logging.getLogger(__name__)
_Result = TypeVar("_Result")

LARGEST_INSERT_BYTES = 16 * 2**20
# What a record costs in memory beside its value, so that empty ones count too.
RECORD_BYTES = 400
_RETRY_SECONDS = 1
# What a dead letter costs in memory beside its value.
_LETTER_BYTES = 2000


class StoppedError(Exception):
    """The worker was told to stop before it had stored all that it held. The records stay uncommitted."""


class Storer:
    """For one thread at a time. `count` is given the number of valid events, and the dead letters by code."""

    def __init__(
        self,
        store: Store,
        settings: Settings,
        stopping: threading.Event,
        count: Callable[[int, Counter[str]], None] = lambda events, letters: None,
        intake_counters: IntakeCounters | None = None,
        name_limiter: NameLimiter | None = None,
    ) -> None:
        self.trouble: str | None = None
        self._store, self._settings, self._stopping, self._count = store, settings, stopping, count
        self._intake_counters, self._name_limiter = intake_counters, name_limiter
        self._redactor = redactor_for(settings)
        self._reader, self._producer = Reader(settings), Producer(settings)
        # By partition: every record before this offset is stored.
        self._stored: dict[int, int] = {}
        self._topic_ids: set[str | None] = set()

    def check_topic(self) -> None:
        """Raise if the topic is not the one of the first call. Offsets of the old one would pass over new records."""
        self._topic_ids.add(self._insist(self._reader.topic_id))
        if len(self._topic_ids) > 1:
            raise UnavailableError(f"The topic {self._settings.kafka_topic} was deleted and made again.")

    def store(self, records: Sequence[Record]) -> dict[int, int]:
        """Return each partition's offset to commit, once its events are in ClickHouse and the rest are dead letters.

        It waits out any outage, unless it is stopped.
        """
        reached = dict(self._stored)
        checked: list[tuple[Record, bytes]] = []
        refused: list[tuple[Record, Refused]] = []
        size = 0
        for record in self._with_skipped(records, reached):
            rows, refusals = check_record(
                record.value, utc_now(), self._settings, record.headers, self._name_limiter, self._redactor
            )
            checked.append((record, rows))
            refused += [(record, each) for each in refusals]
            size += len(rows) + sum(len(each.value) + _LETTER_BYTES for each in refusals)
            if size > LARGEST_INSERT_BYTES:
                if self._stopping.is_set():
                    raise StoppedError
                self._write(checked, refused)
                checked, refused, size = [], [], 0
        self._write(checked, refused)
        self.check_topic()
        self._stored = reached
        return {record.partition: reached[record.partition] for record in records}

    def catch_up(self, partition: int) -> dict[int, int]:
        """As `store`, for some of a partition's uncommitted records, which are fetched without Faust."""
        self.check_topic()
        span = self._insist(partial(self._reader.spans, self._settings.kafka_topic))[partition]
        records, _ = self._insist(partial(self._read_some, partition, span.unstored, span.end))
        return self.store(records)

    def close(self) -> None:
        self._reader.close()
        self._producer.close()

    def _with_skipped(self, records: Sequence[Record], reached: dict[int, int]) -> Iterator[Record]:
        """The records, each after any that came before it and is not stored. `reached` follows along."""
        spans = {}
        for record in records:
            partition = record.partition
            start = reached.get(partition, 0)
            if start < record.offset:
                if partition not in spans:
                    # Another worker may have had the partition meanwhile.
                    spans = self._insist(partial(self._reader.spans, self._settings.kafka_topic))
                start = max(start, spans[partition].unstored)
            while start < record.offset:
                some, start = self._insist(partial(self._read_some, partition, start, record.offset))
                yield from some
            yield record
            reached[partition] = record.offset + 1

    def _read_some(self, partition: int, start: int, end: int) -> tuple[list[Record], int]:
        """As many records as fit an insert, and the offset to go on from."""
        some, size = [], 0
        for record in self._reader.read(self._settings.kafka_topic, partition, start, end):
            some.append(record)
            size += len(record.value or b"") + RECORD_BYTES
            if size > LARGEST_INSERT_BYTES:
                return some, record.offset + 1
        return some, end

    def _write(self, checked: list[tuple[Record, bytes]], refused: list[tuple[Record, Refused]]) -> None:
        for record, reason in self._insert(checked).items():
            refused.append((record, Refused("unstorable", reason, record.value or b"")))
        letters = [address(self._settings.kafka_topic, record, each, self._redactor) for record, each in refused]
        self._insist(partial(post, self._producer, dead_letter_topic(self._settings), letters))
        if refused:
            _log.warning(
                "Dead letters: %d. The first: %r", len(refused), redacted_reason(refused[0][1], self._redactor)
            )
        if self._intake_counters:
            for _, each in refused:
                self._intake_counters.refuse("kafka", each.code, each.agent, each.field)
        self._count(sum(rows.count(b"\n") for _, rows in checked), Counter(each.code for _, each in refused))

    def _insert(self, checked: list[tuple[Record, bytes]]) -> dict[Record, str]:
        """Store every row that ClickHouse can read, and return the records of the others, with its reason."""
        try:
            self._insist(partial(insert_rows, self._store, b"".join(rows for _, rows in checked)))
        except RowsRefusedError as error:
            single = [(record, row) for record, rows in checked for row in rows.splitlines(keepends=True)]
            if len(single) == 1:
                return {single[0][0]: str(error)}
            return self._insert(single[: len(single) // 2]) | self._insert(single[len(single) // 2 :])
        return {}

    def _insist(self, attempt: Callable[[], _Result]) -> _Result:
        while True:
            try:
                result = attempt()
            except RowsRefusedError:
                raise
            except UnavailableError as error:
                if self.trouble is None:
                    _log.error("Records wait in Kafka, and will be stored when this passes: %s", error)
                self.trouble = str(error)
                if self._stopping.wait(_RETRY_SECONDS):
                    raise StoppedError from error
            else:
                if self.trouble is not None:
                    _log.info("Records are stored again.")
                self.trouble = None
                return result
