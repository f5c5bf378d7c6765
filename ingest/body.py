"""Reads the body of a request."""

import gzip
import io
import zlib
from datetime import datetime

from canaryloop.errors import InputError
from canaryloop.ingest.batch import Batch, Checker
from canaryloop.ingest.json_text import refuse_other_than_text, split_json

GZIP_MAGIC = b"\x1f\x8b"
LARGEST_UNPACKED_BYTES = 256 * 2**20


def read_body(body: bytes, now: datetime, *, largest_bytes: int | None = None) -> Batch:
    """A refusal's position is the event's index, which empty lines do not advance."""
    return Checker(now, largest_bytes=largest_bytes).check(enumerate(split_body(body)))


def split_body(body: bytes) -> list[bytes]:
    """Each event's text, from JSON Lines, an array or one object, gzipped or not. InputError if it is unreadable."""
    if body.startswith(GZIP_MAGIC):
        body = unpack(body)
    if not body or body.isspace():
        raise InputError("The body is empty. Send JSON Lines, an array of events or one event.")
    refuse_other_than_text(body)
    return [text for _, text in split_json(iter([body]))]


def unpack(body: bytes) -> bytes:
    try:
        unpacked = gzip.GzipFile(fileobj=io.BytesIO(body)).read(LARGEST_UNPACKED_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"The gzip body is damaged or cut off: {error}.") from error
    if len(unpacked) > LARGEST_UNPACKED_BYTES:
        raise InputError(f"The body unpacks to over {LARGEST_UNPACKED_BYTES // 2**20} MiB. Send it in parts.")
    return unpacked
