"""Splits JSON Lines, an array or indented objects into the text of each event, without parsing them."""

import codecs
import re
from collections.abc import Iterator
from itertools import chain

from canaryloop.errors import InputError
from canaryloop.ingest.limits import check_line

_LONGEST_VALUE_BYTES = 16 * 2**20

# Everything up to the next bracket, or to a string that does not end on its line.
_STRING = rb'"(?:[^"\\\n]++|\\.)*+"'
_TO_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|' + _STRING + rb")*+")
_SCALAR = re.compile(rb'(?:[^"\[\]{},\n]++|' + _STRING + rb")*+")
_GAP = re.compile(rb"[\s,]*+")
_FIRST_LINES = re.compile(rb"\s*+([^\r\n]*+)\s*+(.?)")


def refuse_other_than_text(head: bytes) -> None:
    """Name the cause once, where each line would otherwise be refused for a riddle."""
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError("This is a workbook or a ZIP archive. Save it as CSV UTF-8, or unpack it.")
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or re.match(rb"\0?([^\0]\0){4}", head):
        raise InputError("The text is UTF-16, not UTF-8. Save it as UTF-8.")


def split_json(blocks: Iterator[bytes]) -> Iterator[tuple[int, bytes]]:
    """Each event's line and text. `blocks` are the input in pieces of any size, the first with its first lines."""
    head = next(blocks, b"").removeprefix(codecs.BOM_UTF8)
    blocks = chain([head], blocks)
    return _split_document(blocks) if _is_document(head) else chain.from_iterable(_split_lines(blocks))


def _is_document(head: bytes) -> bool:
    """Tell an array or an indented object from JSON Lines, even those whose first line is broken."""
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
    """An event whose brackets and quotes pair up costs only itself. After any other, nothing can be trusted."""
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
                limit = f"too long to be one event, which has at most {_LONGEST_VALUE_BYTES // 2**20} MiB"
                raise InputError(f"The JSON value on line {line} is {limit}. Give an array of events.")
            else:
                break
    if in_array or start < len(text):
        raise InputError(f"The JSON is cut off, or a bracket is not closed, from line {line} on.")


def _end_of_value(text: bytes, start: int, line: int) -> int | None:
    """None if the text stops before the value does."""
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
