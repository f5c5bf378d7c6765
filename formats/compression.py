"""Unpacks gzip, for files, request bodies and Kafka's records."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, cast

from canaryloop.errors import InputError, TooLargeError

GZIP_MAGIC = b"\x1f\x8b"
_PIECE_BYTES = 2**20


@contextmanager
def open_gzip(packed: IO[bytes], noun: str) -> Iterator[IO[bytes]]:
    """Open the unpacked stream. Damage that is met while it is read raises an InputError about the `noun`."""
    try:
        with gzip.GzipFile(fileobj=packed, mode="rb") as stream:
            yield cast(IO[bytes], stream)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"The gzip {noun} is damaged or cut off: {error}.") from error


def unpack_pieces(packed: bytes, noun: str = "body") -> Iterator[bytes]:
    """Yield gzipped content in pieces, so that the caller can stop at its limit."""
    with open_gzip(io.BytesIO(packed), noun) as stream:
        while piece := stream.read(_PIECE_BYTES):
            yield piece


def unpack(content: bytes, largest_bytes: int, noun: str = "body") -> bytes:
    """Return the content, unpacked if it is gzipped. Raise TooLargeError as soon as it unpacks past the limit."""
    if not content.startswith(GZIP_MAGIC):
        return content
    unpacked = io.BytesIO()
    for piece in unpack_pieces(content, noun):
        unpacked.write(piece)
        check_unpacked(unpacked.tell(), largest_bytes, noun)
    return unpacked.getvalue()


def check_unpacked(size: int, largest_bytes: int, noun: str) -> None:
    if size > largest_bytes:
        raise TooLargeError(f"The {noun} unpacks to over {largest_bytes // 2**20:,} MiB. Send it in parts.")
