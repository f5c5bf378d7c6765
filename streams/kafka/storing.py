"""Stores records, and says up to where offsets may be committed.

Faust drops records around a rebalance and can commit past them. So nothing here trusts it to have delivered them all:
an offset is returned only once every record before it is stored, and skipped records are fetched directly.
"""

import logging
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import attrgetter
from typing import TypeVar

from canaryloop.clock import utc_now
from canaryloop.errors import UnavailableError
from canaryloop.failure_log import FailureLog
from canaryloop.ingest.redaction import redactor_for
from canaryloop.settings import Settings
from canaryloop.store.database import Store
from canaryloop.store.events import RowsRefusedError, insert_rows
from canaryloop.streams.intake.counters import IntakeCounters
from canaryloop.streams.intake.name_limiter import NameLimiter
from canaryloop.streams.kafka.checking import Refused, check_record
from canaryloop.streams.kafka.dead_letters import make_letter, send_letters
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
_TASK = "Storing the records that wait in Kafka"
# What a dead letter costs in memory beside its value.
_LETTER_BYTES = 2000


class StoppedError(Exception):
    """The worker was told to stop before it had stored all that it held. The records stay uncommitted."""


class Storer:
    """Stores records in ClickHouse or as dead letters. It is for one thread at a time.

    `count` is called with the number of valid events, and that of the dead letters by code.
    """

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
        self._failure_log = FailureLog()
        self._store, self._settings, self._stopping, self._count = store, settings, stopping, count
        self._intake_counters, self._name_limiter = intake_counters, name_limiter
        self._redactor = redactor_for(settings)
        self._reader, self._producer = Reader(settings), Producer(settings)
        # By partition: every record before this offset is stored.
        self._stored: dict[int, int] = {}
        self._topic_ids: set[str | None] = set()

    def check_topic(self) -> None:
        """Raise if the topic was created again since the first call, since old offsets would skip new records."""
        self._topic_ids.add(self._retry(self._reader.topic_id))
        if len(self._topic_ids) > 1:
            raise UnavailableError(f"The topic {self._settings.kafka_topic} was deleted and made again.")

    def store(self, records: Sequence[Record]) -> dict[int, int]:
        """Store the records, and return each partition's offset to commit. It waits out any outage unless stopped."""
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
        """Fetch some of a partition's uncommitted records without Faust, and `store` them.

        The offset to commit also passes the markers and aborted records after them, which Faust never delivers.
        """
        self.check_topic()
        offsets = self._retry(partial(self._reader.offsets, self._settings.kafka_topic))[partition]
        if offsets.unstored >= offsets.stable:
            return {}
        records, reached = self._retry(partial(self._read_some, partition, offsets.unstored, offsets.stable))
        self.store(records)
        self._stored[partition] = reached
        return {partition: reached}

    def close(self) -> None:
        self._reader.close()
        self._producer.close()

    def _with_skipped(self, records: Sequence[Record], reached: dict[int, int]) -> Iterator[Record]:
        """Yield the records and any earlier ones that are not stored, and advance `reached` with them.

        Each transaction leaves a gap in the offsets. So from a partition's first gap on, all is read in one sweep.
        """
        ends = {record.partition: record.offset + 1 for record in sorted(records, key=attrgetter("offset"))}
        known, fetched = {}, set()
        for record in records:
            partition = record.partition
            start = reached.get(partition, 0)
            if start < record.offset:
                if partition not in known:
                    # Another worker may have had the partition meanwhile.
                    known = self._retry(partial(self._reader.offsets, self._settings.kafka_topic))
                start = max(start, known[partition].unstored)
            if start < record.offset:
                while start < ends[partition]:
                    some, start = self._retry(partial(self._read_some, partition, start, ends[partition]))
                    fetched |= {(partition, each.offset) for each in some}
                    yield from some
            if (partition, record.offset) not in fetched:
                yield record
            reached[partition] = max(start, record.offset + 1)

    def _read_some(self, partition: int, start: int, end: int) -> tuple[list[Record], int]:
        """Return as many records as fit an insert, and the offset to go on from."""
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
        letters = [make_letter(self._settings.kafka_topic, record, each, self._redactor) for record, each in refused]
        self._retry(partial(send_letters, self._producer, dead_letter_topic(self._settings), letters))
        if refused:
            reason = redacted_reason(refused[0][1], self._redactor)
            _log.warning("Dead letters: %d. The first: %r", len(refused), reason)
        if self._intake_counters:
            for _, each in refused:
                self._intake_counters.refuse("kafka", each.code, each.agent, each.field)
        self._count(sum(rows.count(b"\n") for _, rows in checked), Counter(each.code for _, each in refused))

    def _insert(self, checked: list[tuple[Record, bytes]]) -> dict[Record, str]:
        """Store every row that ClickHouse can read, and return the records of the others, with its reason."""
        try:
            self._retry(partial(insert_rows, self._store, b"".join(rows for _, rows in checked)))
        except RowsRefusedError as error:
            single = [(record, row) for record, rows in checked for row in rows.splitlines(keepends=True)]
            if len(single) == 1:
                return {single[0][0]: str(error)}
            return self._insert(single[: len(single) // 2]) | self._insert(single[len(single) // 2 :])
        return {}

    def _retry(self, attempt: Callable[[], _Result]) -> _Result:
        while True:
            try:
                result = attempt()
            except RowsRefusedError:
                raise
            except UnavailableError as error:
                self._failure_log.failed(_TASK, error)
                self.trouble = str(error)
                if self._stopping.wait(_RETRY_SECONDS):
                    raise StoppedError from error
            else:
                self._failure_log.succeeded(_TASK)
                self.trouble = None
                return result
