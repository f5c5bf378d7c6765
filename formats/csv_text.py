"""Reads CSV with any common delimiter, below a title, and around rows with broken quotes."""

import csv
import re
from collections import deque
from collections.abc import Iterator
from itertools import chain, islice

from canaryloop.events import read_time
from canaryloop.formats.names import quote
from canaryloop.formats.tables import HEADER_WITHIN_LINES, Header, Row, Schema, Unreadable
from canaryloop.formats.values import has_year_last, spelled_time

_DELIMITERS = ",;\t|"
_LONGEST_CELL = 16 * 2**20
_LINE_END = re.compile(r"\r\n?|\n")
# This line ends a table that was copied from Markdown. The opening fence is skipped as a title.
_CODE_FENCE = ["```"]
_MARKDOWN_RULE = re.compile(r":?-{3,}:?")
_OPEN_QUOTE = Unreadable('The row has a quote that is not closed. Within a quoted cell, write a quote twice: "".')


def read_csv(lines: Iterator[str], schema: Schema) -> Iterator[tuple[int, Row | Unreadable]]:
    """Yield each row with its line number, skipping empty rows and repeated headers. `lines` keep their endings."""
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    top = list(islice(lines, HEADER_WITHIN_LINES))
    if not any(line.strip() for line in top):
        return iter(())
    header = schema.best_header(
        [
            schema.header_of(number, _cells(line, delimiter), delimiter)
            for number, line in enumerate(top, 1)
            for delimiter in _DELIMITERS
        ]
    )
    schema.check_header(header)
    time_column = header.fields.index(schema.time) if schema.time and schema.time in header.fields else None
    return _split_rows(chain(top[int(header.line) :], lines), header, time_column)


def _cells(line: str, delimiter: str | None) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter or ",", skipinitialspace=True), [])
    except csv.Error:
        return []


def _split_rows(
    lines: Iterator[str], header: Header, time_column: int | None
) -> Iterator[tuple[int, Row | Unreadable]]:
    """Yield the rows. A broken quote loses only its own line, and the lines that it took in are read again."""
    again: deque[str] = deque()
    taken: list[str] = []

    def feed() -> Iterator[str]:
        while line := again.popleft() if again else next(lines, ""):
            taken.append(line)
            yield line

    number = int(header.line) + 1
    while True:
        try:
            for raw in csv.reader(feed(), delimiter=header.delimiter or ",", skipinitialspace=True, strict=True):
                if len(taken) > 1 and time_column is not None and _has_swallowed_a_row(raw, taken, header, time_column):
                    raise csv.Error
                cells = list(map(str.strip, raw))
                if any(cells) and not _is_markup(cells, header) and not header.is_repeated_in(cells):
                    yield number, _fault(cells, taken[-1], header) or Row(header, cells)
                number += len(taken)
                taken.clear()
            return
        except csv.Error:
            yield number, _OPEN_QUOTE
            number += 1
            again.extendleft(reversed(taken[1:]))
            taken.clear()


def _is_markup(cells: list[str], header: Header) -> bool:
    """Return whether a row is the fence after a Markdown table, or the rule below its header."""
    if cells == _CODE_FENCE:
        return True
    return header.delimiter == "|" and all(_MARKDOWN_RULE.fullmatch(cell) for cell in cells if cell)


def _has_swallowed_a_row(cells: list[str], lines: list[str], header: Header, time_column: int) -> bool:
    """Return whether two stray quotes have joined rows. The line with the row's own time is not a sign of that."""
    if not any(_has_room_for_a_row(line, header) for line in lines):
        return False
    own = 0
    if len(cells) >= header.width and not any(map(str.strip, cells[header.width :])):
        own = sum(len(_LINE_END.findall(cell)) for cell in cells[:time_column])
    # The first line's last quote is the one that it leaves open.
    before, _, after = lines[0].rpartition('"')
    others = (line for place, line in enumerate([before + after, *lines[1:]]) if place != own)
    return any(_is_whole_row(line, header, time_column) for line in others)


def _has_room_for_a_row(line: str, header: Header) -> bool:
    return line.count(header.delimiter or ",") + 1 >= header.width


def _is_whole_row(line: str, header: Header, time_column: int) -> bool:
    if not _has_room_for_a_row(line, header) or len(cells := _cells(line, header.delimiter)) != header.width:
        return False
    try:
        return has_year_last(cells[time_column]) or bool(read_time(spelled_time(cells[time_column])))
    except ValueError:
        return False


def _fault(cells: list[str], last_line: str, header: Header) -> Unreadable | None:
    if last_line[-1] == "\ufffd":
        return Unreadable("The row is cut off within a character.")
    if len(cells) == header.width:
        return None
    if len(cells) < header.width:
        cause = "It is cut off, or lacks the separators of its empty cells."
    elif any(cells[header.width :]):
        cause = f"A cell that holds {quote(header.delimiter)} needs quotes around it."
    else:
        return None
    return Unreadable(f"The header has {header.width} cells, and this row has {len(cells)}. {cause}")
