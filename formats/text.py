"""Turns a file's bytes into text. chardet names the encoding, and the whole file must then decode in it."""

import codecs
import io
import re
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import IO

from canaryloop.errors import InputError, TooLargeError

LONGEST_LINE = 64 * 2**20

_READ = {"utf-8": "UTF-8", "utf-8-sig": "UTF-8", "utf-16": "UTF-16", "gb18030": "GBK"}
# These are candidates only so that they are not taken for GBK. Damaged UTF-8 passes for them too often to read them.
_REFUSED = {"cp1252": "Windows-1252", "big5hkscs": "Big5"}
# One sentence in GBK scores above this. Other bytes that happen to decode as GBK score below it.
_LEAST_CONFIDENCE = 0.018

_BLOCK_BYTES = 2**20
_SAMPLED_LINES = 200
_SAMPLE_BYTES = 2**14
# Much English outvotes a few Chinese words. It is cut out in pairs of bytes, which keeps UTF-16 aligned.
_WITHIN_ASCII = re.compile(rb"(?<=[ -~])(?:[ -~]{2})+(?=[ -~])")
_ADVICE = "Save the file as UTF-8, as CSV UTF-8 or as .xlsx."


def find_encoding(stream: IO[bytes]) -> str:
    """Return the encoding of the whole stream, or raise InputError. Only its very last character may be cut off."""
    # ASCII is the same in every candidate, so only the other lines tell them apart.
    blocks = (io.BytesIO(block) for block in _readable_blocks(stream) if not block.isascii())
    lines = (line for each in blocks for line in iter(partial(each.readline, _SAMPLE_BYTES), b"") if not line.isascii())
    if not (sample := _WITHIN_ASCII.sub(b"", b"".join(islice(lines, _SAMPLED_LINES)))):
        return "utf-8"
    import chardet  # Slow to import, and of no use for ASCII.

    found = chardet.detect(sample, include_encodings=[*_READ, *_REFUSED], compat_names=False, no_match_encoding=None)
    encoding = found["encoding"] if found["confidence"] >= _LEAST_CONFIDENCE else None
    stream.seek(0)
    decoder, line = codecs.getincrementaldecoder(encoding or "utf-8")(), 1
    for block in _readable_blocks(stream):
        try:
            line += decoder.decode(block).count("\n")
        except UnicodeDecodeError as error:
            line += error.object.count(b"\n", 0, error.start)
            raise InputError(_undecodable(line, encoding)) from None
    if encoding in _REFUSED:
        raise InputError(f"The text is not UTF-8, GBK or UTF-16. It may be {_REFUSED[encoding]}. {_ADVICE}")
    return encoding or "utf-8"


def first_character(stream: IO[bytes], encoding: str) -> str:
    """Return the first character that is no space, if there is one near the start, and rewind the stream."""
    text = _as_text(stream, encoding)
    start = text.read(_SAMPLE_BYTES).lstrip("\ufeff").lstrip()[:1]
    text.detach()
    stream.seek(0)
    return start


def text_lines(stream: IO[bytes], encoding: str) -> Iterator[str]:
    """Yield the lines with their endings. A last character that is cut off comes as U+FFFD."""
    text = _as_text(stream, encoding)
    while line := text.readline(LONGEST_LINE + 1):
        check_line(len(line))
        yield line


def utf8_blocks(stream: IO[bytes], encoding: str) -> Iterator[bytes]:
    """Yield the text as UTF-8, in blocks. What is UTF-8 already is not decoded."""
    if _READ[encoding] == "UTF-8":
        return iter(partial(stream.read, _BLOCK_BYTES), b"")
    return map(str.encode, iter(partial(_as_text(stream, encoding).read, _BLOCK_BYTES), ""))


def check_line(length: int) -> None:
    """Refuse a line that is past the limit. A small gzipped file can hold one that is larger than memory."""
    if length > LONGEST_LINE:
        raise TooLargeError(f"A line is over the limit of {LONGEST_LINE // 2**20} MiB. Give each record its own line.")


def _readable_blocks(stream: IO[bytes]) -> Iterator[bytes]:
    """Yield blocks of whole lines, and stop within a record that is so long that every reader will refuse it."""
    unbroken = 0
    while unbroken <= 4 * LONGEST_LINE and (block := stream.read(_BLOCK_BYTES) + stream.readline(_SAMPLE_BYTES)):
        unbroken = 0 if any(mark in block for mark in b"\n\r{") else unbroken + len(block)
        yield block


def _as_text(stream: IO[bytes], encoding: str) -> io.TextIOWrapper:
    return io.TextIOWrapper(stream, encoding, "replace", newline="")


def _undecodable(line: int, encoding: str | None) -> str:
    if encoding in _READ:
        return f"Line {line}: The text is not {_READ[encoding]}, as the rest is. Mend or remove that line."
    return f"Line {line}: The text is not UTF-8, GBK or UTF-16. It is damaged, or in another encoding. {_ADVICE}"
