"""Reads the body of a request or of a Kafka record as events."""

from collections.abc import Iterator
from datetime import datetime

from canaryloop.errors import InputError
from canaryloop.formats.compression import unpack
from canaryloop.formats.json_text import split_json
from canaryloop.formats.signatures import refuse_other_than_utf8
from canaryloop.ingest.events.batch import Batch, Checker
from canaryloop.ingest.events.limits import MOST_EVENTS, within_request_limit
from canaryloop.ingest.redaction import VERBATIM, Redactor

# The service and the worker each have a lower limit of their own.
_LARGEST_UNPACKED_BYTES = 256 * 2**20
_PIECE_BYTES = 2**20


def read_body(body: bytes, now: datetime, *, largest_bytes: int | None = None, redactor: Redactor = VERBATIM) -> Batch:
    """Check the events of a body. A refusal's position is the event's index, not counting empty lines."""
    checker = Checker(now, largest_bytes=largest_bytes, redactor=redactor)
    return checker.check(enumerate(within_request_limit(_events_in(body), "events")))


def split_body(body: bytes) -> list[bytes]:
    """Return each event's text from JSON Lines, an array or one object, gzipped or not, or raise InputError."""
    return list(_events_in(body))


def _events_in(body: bytes) -> Iterator[bytes]:
    body = unpack(body, _LARGEST_UNPACKED_BYTES)
    if not body or body.isspace():
        raise InputError("The body is empty. Send JSON Lines, an array of events or one event.")
    refuse_other_than_utf8(body)
    # Lines are split a block at a time, and millions of them must not all be split before the first is counted.
    crowded = len(body) > _PIECE_BYTES and body.count(b"\n") + body.count(b"\r") > 2 * MOST_EVENTS
    size = _PIECE_BYTES if crowded and not body.lstrip().startswith(b"[") else len(body)
    return (text for _, text in split_json(body[start : start + size] for start in range(0, len(body), size)))
