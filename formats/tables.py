"""What every kind of table shares: its header, its rows, and the search for the header below a title."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from canaryloop.errors import InputError
from canaryloop.formats.names import fold, quote

HEADER_WITHIN_LINES = 50

# A line of text or a row of a sheet. Where several sheets are read, it is a text such as `May!5`.
Line = int | str


@dataclass(frozen=True)
class Unreadable:
    """Stands in for a row that cannot be read. The rows around it are not affected."""

    reason: str


@dataclass(frozen=True)
class Header:
    """A table's header. `fields` has the field that each column feeds, if any. Only CSV has a `delimiter`."""

    line: Line
    columns: list[str]
    fields: list[str | None]
    delimiter: str | None = None

    @cached_property
    def width(self) -> int:
        return len(self.columns)

    def is_repeated_in(self, cells: Sequence[Any]) -> bool:
        """Return whether a row is the header again, as it is in files that were joined."""
        for column, cell in zip(self.columns, cells, strict=False):
            if not isinstance(cell, str) or cell.lstrip("\ufeff").strip('"').lower() != column.lower():
                return False
        return len(cells) >= self.width


class Row(NamedTuple):
    """A row of a table, with at least as many cells as its header has columns."""

    header: Header
    cells: Sequence[Any]


@dataclass(frozen=True)
class Schema:
    """What a table is expected to hold.

    `field_of` gives the field that a column's name stands for, and `fits` tells whether some fields make a table of
    the wanted kind. `check` raises InputError for a header that is of no use. `time` is the field that holds a time.
    """

    field_of: Callable[[str], str | None]
    fits: Callable[[set[str | None]], bool]
    check: Callable[[Header], None]
    time: str | None = None

    def header_of(self, line: Line, cells: Iterable[str], delimiter: str | None = None) -> Header:
        columns = [cell.strip().lstrip("\ufeff") for cell in cells]
        while columns and not columns[-1]:
            columns.pop()
        return Header(line, columns, [self.field_of(column) for column in columns], delimiter)

    def best_header(self, candidates: Sequence[Header]) -> Header:
        """Return the first candidate that names the most fields, or else the widest. Lines above it are a title."""
        header = max(candidates, key=lambda each: (self.fits(set(each.fields)), len(set(each.fields) - {None})))
        return header if any(header.fields) else max(candidates, key=lambda each: each.width)

    def check_header(self, header: Header) -> None:
        self.check(header)
        seen = set()
        for column, field in zip(header.columns, header.fields, strict=True):
            if field and fold(column) in seen:
                raise InputError(f"The header on line {header.line} has the column {quote(column)} twice.")
            seen.add(fold(column))
