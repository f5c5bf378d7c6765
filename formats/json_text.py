"""Splits JSON Lines, an array or indented objects into the text of each record, and parses one such text."""

import codecs
import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import Any

from canaryloop.errors import InputError
from canaryloop.events import WrittenNumber
from canaryloop.formats.text import check_line

_LONGEST_VALUE_BYTES = 16 * 2**20

# Everything up to the next bracket, or to a string that does not end on its line.
_STRING = rb'"(?:[^"\\\n]++|\\.)*+"'
_TO_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|' + _STRING + rb")*+")
_SCALAR = re.compile(rb'(?:[^"\[\]{},\n]++|' + _STRING + rb")*+")
# Files that were joined have a byte order mark between their records.
_GAP = re.compile(rb"(?:[\s,\x1a]++|\xef\xbb\xbf)*+")
_SURROGATE = re.compile("[\ud800-\udfff]")
_FIRST_LINES = re.compile(rb"\s*+([^\r\n]*+)\s*+(.?)")


def parse_json(text: bytes | str, *, unique_keys: bool = False) -> Any:
    """Parse one JSON value, keeping its numbers as they were written. Raises ValueError or RecursionError."""
    if isinstance(text, bytes):
        text = text.decode("utf-8-sig").strip().removesuffix(",")
    return (_UNIQUE_DECODER if unique_keys else _DECODER).decode(text)


def parse_or_keep(value: Any) -> Any:
    """Return a text parsed as by `parse_json` if it is JSON, and any other value unchanged."""
    try:
        return parse_json(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return value


def mend_text(value: Any) -> Any:
    """Replace halves of surrogate pairs, which a sender leaves when it cuts a string within an emoji."""
    if isinstance(value, str):
        return value if value.isascii() else _SURROGATE.sub("\ufffd", value)
    if isinstance(value, dict):
        return {mend_text(name): mend_text(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [mend_text(item) for item in value]
    return value


def split_json(blocks: Iterator[bytes], *, strict: bool = False) -> Iterator[tuple[int, bytes]]:
    """Yield each record's line and text. `blocks` are pieces of UTF-8, of which the first has the first lines.

    A broken line of JSON Lines is yielded like any other, unless `strict` makes it end the reading.
    """
    head = next(blocks, b"").removeprefix(codecs.BOM_UTF8)
    blocks = chain([head], blocks)
    return _split_document(blocks) if strict or _is_document(head) else chain.from_iterable(_split_lines(blocks))


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        ((repeated, _),) = Counter(name for name, _ in pairs).most_common(1)
        raise ValueError(f"the field {repeated!r} is given twice")
    return record


_DECODER = json.JSONDecoder(parse_float=WrittenNumber, strict=False)
_UNIQUE_DECODER = json.JSONDecoder(parse_float=WrittenNumber, strict=False, object_pairs_hook=_without_repeats)


def _is_document(head: bytes) -> bool:
    """Return whether the text is an array or an indented object, and not JSON Lines with a broken first line."""
    match = _FIRST_LINES.match(head)
    assert match
    first, following = match[1].rstrip(), match[2]
    if first.startswith(b"["):
        return following != b"{" or first.endswith((b"[", b","))
    if not first.startswith(b"{") or first.endswith(b"}"):
        return False
    return following in (b'"', b"}") or (following == b"{" and first.endswith(b"[") and head.count(b"\n{") < 1)


def _split_lines(blocks: Iterator[bytes]) -> Iterator[list[tuple[int, bytes]]]:
    number, unfinished = 1, b""
    for block in blocks:
        if b"\n" not in block and b"\r" not in block and not unfinished.endswith((b"\n", b"\r")):
            unfinished += block
            check_line(len(unfinished))
            continue
        lines = (unfinished + block).splitlines(keepends=True)
        unfinished = lines.pop() if lines else b""
        yield [pair for pair in enumerate(lines, number) if not pair[1].isspace()]
        number += len(lines)
    if unfinished.strip(b" \t\r\n\x1a"):
        yield [(number, unfinished)]


def _split_document(blocks: Iterator[bytes]) -> Iterator[tuple[int, bytes]]:
    """Yield each value, even an invalid one. Brackets or quotes that do not pair up raise InputError."""
    text, start, line, in_array = b"", 0, 1, False
    for block in chain(blocks, [None]):
        text, start = text[start:] + (b"\n" if block is None else block), 0
        while True:
            after_gap = _skip(_GAP, text, start)
            line += text.count(b"\n", start, after_gap)
            start = after_gap
            if text[start : start + 1] == (b"]" if in_array else b"["):
                in_array, start = not in_array, start + 1
            elif end := _end_of_value(text, start, line):
                yield line, text[start:end]
                line += text.count(b"\n", start, end)
                start = end
            elif len(text) - start > _LONGEST_VALUE_BYTES:
                limit = f"too long to be one record, which has at most {_LONGEST_VALUE_BYTES // 2**20} MiB"
                raise InputError(f"The JSON value on line {line} is {limit}. Give an array of records.")
            else:
                break
    if in_array or start < len(text):
        raise InputError(f"The JSON is cut off, or a bracket is not closed, from line {line} on.")


def _end_of_value(text: bytes, start: int, line: int) -> int | None:
    """Return where the value at `start` ends, or None if the text stops before it does."""
    depth, end = 0, start
    while True:
        end = _skip(_TO_BRACKET if depth else _SCALAR, text, end)
        stop = text[end : end + 1]
        if not stop or (stop == b'"' and text.find(b"\n", end) < 0):
            return None
        if stop == b'"' or (not depth and end == start and stop in b"]}"):
            broken = line + text.count(b"\n", start, end)
            raise InputError(f"The JSON has a quote or a bracket without its pair on line {broken}.")
        if not depth and end > start:
            return end
        depth, end = depth + (1 if stop in b"[{" else -1), end + 1
        if not depth:
            return end


def _skip(pattern: re.Pattern[bytes], text: bytes, start: int) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start
