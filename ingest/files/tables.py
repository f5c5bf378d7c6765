"""Recognises the header of a table of events, and turns its rows into records."""

from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from typing import Any

from canaryloop.errors import InputError
from canaryloop.events import WrittenNumber
from canaryloop.formats.files import Record as FileRecord
from canaryloop.formats.names import fold, quote
from canaryloop.formats.numbers import find_decimal_mark
from canaryloop.formats.tables import Header, Line, Row, Schema, Unreadable
from canaryloop.ingest.events.batch import Record
from canaryloop.ingest.events.limits import LONGEST_NAME
from canaryloop.ingest.events.names import field_named
from canaryloop.ingest.events.refusals import BadEvent
from canaryloop.ingest.events.spelling import NUMBERS, bare_number
from canaryloop.ingest.events.table_rows import Table, TableRow
from canaryloop.ingest.files.mapping import FieldMap
from canaryloop.ingest.files.paths import first_step
from canaryloop.ingest.files.trace_exports import other_export

_SAMPLE_ROWS = 1000
_NUMERIC_VERSIONS = "Some versions are numbers, and a spreadsheet keeps 1.10 as 1.1. Enter the column as text."


def event_schema(field_map: FieldMap) -> Schema:
    """Return the schema that finds a header by the fields of events and by the columns that the options name."""
    mapped = {fold(first_step(column)): f"within {name}" for name, column in field_map.columns.items()}
    mapped |= {fold(column): name for name, column in field_map.columns.items()}

    def field_of(column: str) -> str | None:
        return mapped.get(fold(column)) or field_named(column) if len(column) <= LONGEST_NAME else None

    def fits(fields: set[str | None]) -> bool:
        return len(fields - {None}) > (1 if "time" in fields else 2)

    return Schema(field_of, fits, partial(_check_header, has_options=bool(mapped)), "time")


def table_records(rows: Iterator[tuple[Line, FileRecord]], notes: dict[str, None]) -> Iterator[tuple[Line, Record]]:
    """Yield each row with the names of its columns, and the decimal mark that the table's first rows show."""
    sample = list(islice(rows, _SAMPLE_ROWS))
    first_rows = [row for _, row in sample if isinstance(row, Row)]
    decimal_mark = _decimal_mark(first_rows)
    if any(map(_is_bare_fraction, _cells_of(first_rows, "version"))):
        notes[_NUMERIC_VERSIONS] = None
    header, table = None, Table([], decimal_mark)
    for line, row in chain(sample, rows):
        if isinstance(row, Row):
            if row.header is not header:
                header = row.header
                names = [name or f"column {number}" for number, name in enumerate(header.columns, 1)]
                table = Table(names, decimal_mark)
            yield line, TableRow(table, row.cells)
        else:
            yield line, BadEvent("unreadable", row.reason) if isinstance(row, Unreadable) else row


def _check_header(header: Header, *, has_options: bool) -> None:
    if not any(header.fields) and not has_options:
        raise InputError(
            other_export(dict.fromkeys(header.columns))
            or "No line near the top names a field of an event, such as type or time. Add a header, or name the "
            f"columns with --map. Line {header.line} has {', '.join(map(quote, header.columns[:30]))}."
        )


def _cells_of(rows: list[Row], wanted: str) -> Iterator[Any]:
    return (row.cells[row.header.fields.index(wanted)] for row in rows if wanted in row.header.fields)


def _is_bare_fraction(cell: Any) -> bool:
    return isinstance(cell, WrittenNumber) and not cell.is_integer() and cell.text == repr(cell)


def _decimal_mark(rows: list[Row]) -> str | None:
    texts = ((field, cell) for field in NUMBERS for cell in _cells_of(rows, field) if isinstance(cell, str))
    found = find_decimal_mark(bare_number(field, cell)[0] for field, cell in texts)
    # Semicolons are a sign of decimal commas, so there 1.234 cannot be taken at its word.
    return found or ("?" if rows and rows[0].header.delimiter == ";" else None)
