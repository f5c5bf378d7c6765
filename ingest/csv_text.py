"""Reads CSV as people save it."""

import csv
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

from canaryloop.errors import InputError
from canaryloop.events import read_time
from canaryloop.ingest.mapping import FieldMap
from canaryloop.ingest.names import field_named, fold, quote
from canaryloop.ingest.refusals import BadEvent, not_utf8
from canaryloop.ingest.rows import TableRow
from canaryloop.ingest.spelling import NUMBERS, find_decimal_mark, spelled_time

_DELIMITERS = ",;\t|"
_HEADER_WITHIN_LINES = 50
_SAMPLE_ROWS = 1000
_LONGEST_CELL = 16 * 2**20
_LINE_END = re.compile(r"\r\n?|\n")
_UNDECODED = re.compile("[\udc80-\udcff]")


@dataclass(frozen=True)
class _Header:
    line: int
    delimiter: str
    columns: list[str]
    # The field that each column feeds, if any.
    fields: list[str | None]

    @property
    def width(self) -> int:
        return len(self.columns)


def read_csv(lines: Iterator[str], field_map: FieldMap) -> Iterator[tuple[int, TableRow | BadEvent]]:
    """Each row with its first line. `lines` keep their endings, and bytes that are not UTF-8 as surrogates."""
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    top = list(islice(lines, _HEADER_WITHIN_LINES))
    if not any(line.strip() for line in top):
        return
    header = _find_header(top, field_map)
    rows = _split_rows(chain(top[header.line :], lines), header)
    sample = list(islice(rows, _SAMPLE_ROWS))
    decimal_mark = _decimal_mark([cells for _, cells in sample if isinstance(cells, list)], header)
    names = [name or f"column {number}" for number, name in enumerate(header.columns, 1)]
    for line, cells in chain(sample, rows):
        if isinstance(cells, BadEvent):
            yield line, cells
        else:
            row = TableRow(zip(names, cells, strict=False))
            row.decimal_mark = decimal_mark
            yield line, row


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
    except csv.Error:
        return []


def _find_header(top: list[str], field_map: FieldMap) -> _Header:
    """The line and the delimiter that name the most fields. What stands above it is a title."""
    mapped = {fold(column): name for name, column in field_map.columns.items()}
    candidates = []
    for number, line in enumerate(top, 1):
        for delimiter in _DELIMITERS:
            columns = _cells(line, delimiter)
            while columns and not columns[-1]:
                columns.pop()
            fields = [mapped.get(fold(column)) or field_named(column) for column in columns]
            candidates.append(_Header(number, delimiter, columns, fields))
    header = max(candidates, key=lambda candidate: len(set(candidate.fields) - {None}))
    if not any(header.fields):
        header = max(candidates, key=lambda candidate: candidate.width)
    if _UNDECODED.search(top[header.line - 1]):
        raise InputError("The text is not UTF-8. Save it as CSV UTF-8.")
    if not any(header.fields) and not mapped:
        raise InputError(
            "No line near the top names a field of an event, such as type or time. Add a header, or name the columns "
            f"with --map. Line {header.line} has {', '.join(map(quote, header.columns[:30]))}."
        )
    used = [fold(column) for column, field in zip(header.columns, header.fields, strict=True) if field]
    if twice := [column for column in header.columns if used.count(fold(column)) > 1]:
        raise InputError(f"The header on line {header.line} has the column {quote(twice[0])} twice.")
    return header


def _split_rows(lines: Iterator[str], header: _Header) -> Iterator[tuple[int, list[str] | BadEvent]]:
    """A row with a broken quote costs its first line, and the lines that it took in are read again."""
    again: deque[str] = deque()
    taken: list[str] = []

    def feed() -> Iterator[str]:
        while line := again.popleft() if again else next(lines, ""):
            taken.append(line)
            yield line

    number = header.line + 1
    while True:
        try:
            for raw in csv.reader(feed(), delimiter=header.delimiter, skipinitialspace=True, strict=True):
                if len(taken) > 1 and _has_swallowed_a_row(raw, taken, header):
                    raise csv.Error
                cells = [cell.strip() for cell in raw]
                # Files that were joined repeat their header.
                if any(cells) and [cells[0].lstrip("\ufeff"), *cells[1 : header.width]] != header.columns:
                    yield number, _fault(cells, taken, header) or cells
                number += len(taken)
                taken.clear()
            return
        except csv.Error:
            reason = 'The row has a quote that is not closed. Within a quoted cell, write a quote twice: "".'
            yield number, BadEvent("unreadable", reason)
            number += 1
            again.extendleft(reversed(taken[1:]))
            taken.clear()


def _has_swallowed_a_row(cells: list[str], lines: list[str], header: _Header) -> bool:
    """Whether two stray quotes have joined rows. The line that holds the row's own time may look whole in any case."""
    if "time" not in header.fields:
        return False
    own = 0
    if len(cells) >= header.width and not any(map(str.strip, cells[header.width :])):
        own = sum(len(_LINE_END.findall(cell)) for cell in cells[: header.fields.index("time")])
    # The first line's last quote is the one that it leaves open.
    before, _, after = lines[0].rpartition('"')
    return any(_is_whole_row(line, header) for place, line in enumerate([before + after, *lines[1:]]) if place != own)


def _is_whole_row(line: str, header: _Header) -> bool:
    if len(cells := _cells(line, header.delimiter)) != header.width:
        return False
    try:
        read_time(spelled_time(cells[header.fields.index("time")]))
    except ValueError:
        return False
    return True


def _fault(cells: list[str], lines: list[str], header: _Header) -> BadEvent | None:
    if any(map(_UNDECODED.search, lines)):
        return not_utf8()
    if len(cells) < header.width:
        cause = "It is cut off, or lacks the separators of its empty cells."
    elif any(cells[header.width :]):
        cause = f"A cell that holds {quote(header.delimiter)} needs quotes around it."
    else:
        return None
    return BadEvent("unreadable", f"The header has {header.width} cells, and this row has {len(cells)}. {cause}")


def _decimal_mark(rows: list[list[str]], header: _Header) -> str | None:
    numeric = [index for index, field in enumerate(header.fields) if field in NUMBERS]
    found = find_decimal_mark(cells[index] for cells in rows for index in numeric)
    # Semicolons are a sign of decimal commas, so there 1.234 cannot be taken at its word.
    return found or ("?" if header.delimiter == ";" else None)
