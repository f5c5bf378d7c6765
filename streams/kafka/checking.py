"""Reads a record's value as the body of a request is read."""

from datetime import datetime
from typing import NamedTuple

from canaryloop.errors import InputError
from canaryloop.ingest.batch import Batch, Checker
from canaryloop.ingest.body import split_body
from canaryloop.settings import Settings

# Past this, the record is refused as a whole, so that a megabyte of noise does not become a million letters.
_MOST_REFUSALS = 100


class Refused(NamedTuple):
    """`index` is the event's place in its record, or None where `value` is the whole record."""

    code: str
    reason: str
    value: bytes
    index: int | None = None  # type: ignore[assignment]


def check_record(
    value: bytes | None, now: datetime, settings: Settings, *, for_store: bool = True
) -> tuple[Batch, list[Refused]]:
    """The valid events, and all that is left. Nothing that a record can hold makes it raise."""
    value = value or b""
    try:
        texts = split_body(value) if value.strip() else []
    except InputError as error:
        return Batch(), [Refused("unreadable", str(error), value)]
    if not texts:
        return Batch(), [Refused("unreadable", "The record holds no events.", value)]
    batch = Checker(now, for_store=for_store, largest_bytes=settings.kafka_event_bytes).check(enumerate(texts))
    if len(batch.rejected) > _MOST_REFUSALS:
        first = batch.rejected[0]
        reason = f"{len(batch.rejected):,} of its {len(texts):,} events were refused. The first: {first.reason}"
        return batch, [Refused(first.code, reason, value)]
    return batch, [Refused(each.code, each.reason, texts[each.position], each.position) for each in batch.rejected]
