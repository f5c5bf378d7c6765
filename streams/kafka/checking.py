"""Reads a record's value as the body of a request is read, unless a front end has done just that."""

from datetime import datetime
from typing import NamedTuple

from crc32c import crc32c

from canaryloop.errors import InputError
from canaryloop.ingest.batch import Checker
from canaryloop.ingest.body import split_body
from canaryloop.settings import Settings
from canaryloop.store.migrate import FORMAT_VERSION

# Past this, the record is refused as a whole, so that a megabyte of noise does not become a million letters.
_MOST_REFUSALS = 100


class Refused(NamedTuple):
    """`place` is the event's index in its record, or None where `value` is the whole record."""

    code: str
    reason: str
    value: bytes
    place: int | None = None


def seal(rows: bytes) -> tuple[str, bytes]:
    """The header of a record of checked rows. It fails once they are edited, or reach a worker of another format."""
    return "canaryloop-checked", b"%d:%08x" % (FORMAT_VERSION, crc32c(rows))


def check_record(
    value: bytes | None, now: datetime, settings: Settings, headers: tuple[tuple[str, bytes], ...] = ()
) -> tuple[bytes, list[Refused]]:
    """The rows of the valid events, and all that is left. Nothing that a record can hold makes it raise."""
    value = value or b""
    if headers and seal(value) in headers:
        return value, []
    try:
        texts = split_body(value) if value.strip() else []
    except InputError as error:
        return b"", [Refused("unreadable", str(error), value)]
    if not texts:
        return b"", [Refused("unreadable", "The record holds no events.", value)]
    batch = Checker(now, largest_bytes=settings.kafka_event_bytes).check(enumerate(texts))
    refusals = batch.rejected
    if len(refusals) > _MOST_REFUSALS:
        reason = f"{len(refusals):,} of its {len(texts):,} events were refused. The first: {refusals[0].reason}"
        return batch.rows, [Refused(refusals[0].code, reason, value)]
    return batch.rows, [Refused(each.code, each.reason, texts[each.position], each.position) for each in refusals]
