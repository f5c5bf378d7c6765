"""Reads a file that is taken whole or not at all, such as cases or labels, into the fields of each record."""

import io
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

from canaryloop.errors import InputError
from canaryloop.events import WrittenNumber
from canaryloop.formats.compression import GZIP_MAGIC, unpack
from canaryloop.formats.files import FileReader, Record
from canaryloop.formats.json_text import mend_text, parse_json
from canaryloop.formats.names import fold
from canaryloop.formats.signatures import PARQUET_MAGIC, refuse_other_formats
from canaryloop.formats.tables import Line, Row, Schema, Unreadable

LARGEST_UNPACKED_BYTES = 64 * 2**20

_BLANK = b" \t\r\n\0\xef\xbb\xbf\xff\xfe"
_LINE_END = re.compile(r"\r\n?")
_MEANT_AS_JSON = re.compile(r"""\[\s*["'“{]|\{\s*(["'“]|\w+\s*:)""")


@dataclass
class Document:
    """A file's records, each a JSON value, a row's texts by field, or an InputError that says what is wrong."""

    records: list[tuple[Line, Any]] = field(default_factory=list)
    is_table: bool = False
    notes: list[str] = field(default_factory=list)


def field_finder(fields: Collection[str]) -> Callable[[str], str | None]:
    """Return a function from a name, however it is spelled, to the one of these fields that it stands for."""
    folded = {fold(name): name for name in fields}
    longest = 4 * max(map(len, fields))
    return lambda name: folded.get(fold(name)) if len(name) <= longest else None


def read_document(content: bytes, name: str, schema: Schema) -> Document:
    """Return all records. A key or a column that is no field keeps its name. Raise InputError for a bad file."""
    content = unpack(content, LARGEST_UNPACKED_BYTES, "file")
    if not content.strip(_BLANK):
        raise InputError("The file is empty.")
    if content.startswith(PARQUET_MAGIC):
        raise InputError("This is Parquet, which is read only for events. Export the table as CSV or JSON Lines.")
    if content.startswith(GZIP_MAGIC):
        refuse_other_formats(content)
    reader, document = FileReader(name, LARGEST_UNPACKED_BYTES, strict_json=True), Document()
    with reader.records(io.BytesIO(content), schema) as records:
        for line, record in records:
            document.is_table = not isinstance(record, bytes)
            try:
                document.records.append((line, _fields(record, schema)))
            except InputError as error:
                document.records.append((line, error))
    document.notes = list(reader.notes)
    return document


def json_cell(field_name: str, cell: str) -> Any:
    """Return the value of a cell that must hold JSON."""
    try:
        return mend_text(parse_json(cell))
    except (ValueError, RecursionError) as error:
        raise InputError(f"Wrong field {field_name!r}: it is not JSON: {error}.") from None


def json_or_text(field_name: str, cell: str, openings: str = "[{") -> Any:
    """Return the value of a cell that may hold JSON. `[1] The policy` is a text, but `["a", "b` is a mistake."""
    if cell.startswith(tuple(openings)):
        try:
            return json_cell(field_name, cell)
        except InputError:
            if _MEANT_AS_JSON.match(cell):
                raise
    return cell


def listed_lines(cell: str) -> list[str]:
    """Return the items of a cell that has one on each line."""
    return [line.strip() for line in cell.split("\n") if line.strip()]


def _fields(record: Record, schema: Schema) -> Any:
    if isinstance(record, Unreadable):
        raise InputError(record.reason)
    if isinstance(record, Row):
        columns = zip(record.header.fields, record.header.columns, map(_text, record.cells), strict=False)
        return {name or column: cell for name, column, cell in columns if column or cell}
    try:
        value = mend_text(parse_json(record, unique_keys=True))
    except (ValueError, RecursionError) as error:
        raise InputError(f"It is not JSON: {error}.") from None
    if not isinstance(value, dict):
        return value
    fields: dict[str, Any] = {}
    for key, item in value.items():
        if (name := schema.field_of(key) or key) in fields:
            raise InputError(f"The field {name!r} is given twice.")
        fields[name] = item
    return fields


def _text(cell: str | WrittenNumber) -> str:
    return cell.text if isinstance(cell, WrittenNumber) else _LINE_END.sub("\n", cell)
