"""Validates a record's value as the body of a request is validated, unless a front end has already done so."""

from datetime import datetime
from typing import NamedTuple

from crc32c import crc32c

from canaryloop.errors import InputError, TooLargeError
from canaryloop.formats.compression import unpack
from canaryloop.ingest.events.batch import Checker
from canaryloop.ingest.events.body import split_body
from canaryloop.ingest.events.refusals import Refusal
from canaryloop.ingest.redaction import VERBATIM, Redactor
from canaryloop.ingest.traces.rows import span_in, write_spans
from canaryloop.settings import Settings
from canaryloop.store.migrate import FORMAT_VERSION
from canaryloop.streams.intake.name_limiter import NameLimiter

# With more refusals, a record is refused whole, so that a megabyte of noise does not become a million letters.
_MOST_REFUSALS = 100
# A few kilobytes can unpack to more than a worker has memory for, and every next worker would die of them too.
_LARGEST_RECORD_BYTES = 16 * 2**20
_SMALLEST_FIELD_BYTES = 8
_GIVE_UP_REFUSALS = 10_000


class Refused(NamedTuple):
    """A refused event or record. `place` is the event's index in its record, or None for the whole record."""

    code: str
    reason: str
    value: bytes
    place: int | None = None
    agent: str = ""
    field: str | None = None


def seal(rows: bytes) -> tuple[str, bytes]:
    """Return the header that marks rows as validated. It matches neither edited rows nor another stored format."""
    return "canaryloop-checked", b"%d:%08x" % (FORMAT_VERSION, crc32c(rows))


def check_record(
    value: bytes | None,
    now: datetime,
    settings: Settings,
    headers: tuple[tuple[str, bytes], ...] = (),
    name_limiter: NameLimiter | None = None,
    redactor: Redactor = VERBATIM,
) -> tuple[bytes, list[Refused]]:
    """Return the redacted rows of a record's valid events, and the rest as it was sent. No record makes it raise."""
    value = value or b""
    if headers and seal(value) in headers:
        return value, []
    if _is_too_large(value, most := max(_LARGEST_RECORD_BYTES, 2 * settings.kafka_event_bytes)):
        limits = f"{most:,} bytes, or {most // _SMALLEST_FIELD_BYTES:,} lines and commas"
        return b"", [Refused("too_large", f"The record unpacks to over {limits}. Send it in parts.", value)]
    try:
        texts = split_body(value) if value.strip() else []
    except InputError as error:
        return b"", [Refused("unreadable", str(error), value)]
    if not texts:
        return b"", [Refused("unreadable", "The record holds no events.", value)]
    # A front end of another format writes spans too, under a seal that does not match. They must not be read as events.
    spans = {index: span for index, text in enumerate(texts) if (span := span_in(text))}
    rows, too_large = write_spans(spans.values(), settings.kafka_event_bytes, redactor)
    if too_large:
        return b"", [Refused("too_large", "A span is larger than the setting kafka_event_bytes allows.", value)]
    checker = Checker(now, largest_bytes=settings.kafka_event_bytes, redactor=redactor)
    refusals: list[Refusal] = []
    for start in range(0, len(texts), _GIVE_UP_REFUSALS):
        if len(refusals) >= _GIVE_UP_REFUSALS:
            counts = f"{len(refusals):,} of its first {start:,} events were refused, and the rest not read"
            return rows, [_refused(refusals[0], f"{counts}. The first: {refusals[0].reason}", value)]
        places = [place for place in range(start, min(start + _GIVE_UP_REFUSALS, len(texts))) if place not in spans]
        batch = checker.check((place, texts[place]) for place in places)
        if name_limiter:
            batch = name_limiter.admit(batch, places)
        rows += batch.rows
        refusals += batch.rejected
    if len(refusals) > _MOST_REFUSALS:
        reason = f"{len(refusals):,} of its {len(texts):,} events were refused. The first: {refusals[0].reason}"
        return rows, [_refused(refusals[0], reason, value)]
    return rows, [_refused(each, each.reason, texts[each.position], each.position) for each in refusals]


def _refused(refusal: Refusal, reason: str, value: bytes, place: int | None = None) -> Refused:
    return Refused(refusal.code, reason, value, place, refusal.agent, refusal.field)


def _is_too_large(value: bytes, most_bytes: int) -> bool:
    """Return whether a value unpacks to too many bytes, or to too many pieces, since each costs memory.

    Damaged gzip is not too large: splitting it will say what is wrong.
    """
    try:
        value = unpack(value, most_bytes)
    except InputError as error:
        return isinstance(error, TooLargeError)
    most_pieces = most_bytes // _SMALLEST_FIELD_BYTES
    return len(value) > most_pieces and (len(value) > most_bytes or sum(map(value.count, b"\r\n,")) > most_pieces)
