"""Reads the body of a request."""

import gzip
import io
import zlib
from collections.abc import Iterator
from datetime import datetime

from canaryloop.errors import InputError, TooLargeError
from canaryloop.ingest.batch import Batch, Checker
from canaryloop.ingest.json_text import refuse_other_than_text, split_json
from canaryloop.ingest.limits import MOST_EVENTS, at_most_a_request
from canaryloop.ingest.redaction import VERBATIM, Redactor

GZIP_MAGIC = b"\x1f\x8b"
# The service and the worker each have a lower limit of their own.
_LARGEST_UNPACKED_BYTES = 256 * 2**20
_PIECE_BYTES = 2**20


def read_body(body: bytes, now: datetime, *, largest_bytes: int | None = None, redactor: Redactor = VERBATIM) -> Batch:
    """A refusal's position is the event's index, which empty lines do not advance."""
    checker = Checker(now, largest_bytes=largest_bytes, redactor=redactor)
    return checker.check(enumerate(at_most_a_request(_events_in(body), "events")))


def split_body(body: bytes) -> list[bytes]:
    """Each event's text, from JSON Lines, an array or one object, gzipped or not. InputError if it is unreadable."""
    return list(_events_in(body))


def unpack_pieces(body: bytes) -> Iterator[bytes]:
    """A gzipped body in pieces, so that the caller can stop at its limit."""
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(body)) as file:
            while piece := file.read(_PIECE_BYTES):
                yield piece
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"The gzip body is damaged or cut off: {error}.") from error


def _events_in(body: bytes) -> Iterator[bytes]:
    if body.startswith(GZIP_MAGIC):
        body = _unpack(body)
    if not body or body.isspace():
        raise InputError("The body is empty. Send JSON Lines, an array of events or one event.")
    refuse_other_than_text(body)
    # Lines are split a block at a time, and millions of them must not all be split before the first is counted.
    crowded = len(body) > _PIECE_BYTES and body.count(b"\n") + body.count(b"\r") > 2 * MOST_EVENTS
    size = _PIECE_BYTES if crowded and not body.lstrip().startswith(b"[") else len(body)
    return (text for _, text in split_json(body[start : start + size] for start in range(0, len(body), size)))


def _unpack(body: bytes) -> bytes:
    unpacked = io.BytesIO()
    for piece in unpack_pieces(body):
        unpacked.write(piece)
        if unpacked.tell() > _LARGEST_UNPACKED_BYTES:
            raise TooLargeError(f"The body unpacks to over {_LARGEST_UNPACKED_BYTES // 2**20} MiB. Send it in parts.")
    return unpacked.getvalue()
