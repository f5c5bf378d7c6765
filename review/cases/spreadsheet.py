"""Cases as CSV, both ways. A spreadsheet shows every cell as text, and reading gives back what was written."""

import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from canaryloop.errors import InputError
from canaryloop.events import WrittenNumber
from canaryloop.review.cases.csv_text import Header, Sheet
from canaryloop.review.cases.models import FIELDS, Case
from canaryloop.review.cases.records import OTHER_FIELDS

# Excel cuts a cell that is longer.
LONGEST_CELL = 32_767

_LISTS = {
    *("variations", "tags", "expected_tools", "expected_evidence"),
    *("user_input_variations", "expected_output_keywords", "unexpected_output_keywords"),
}
_STRUCTURES = {"history", "expected_tool_args", "recorded_tools", "provenance"}
_HEADER_WITHIN_LINES = 50
# What a spreadsheet would run as a formula, or turn into a number, a date or a truth value.
_NOT_LEFT_ALONE = re.compile(r"'*(?:[=+\-@＝＋－＠]|(?:[\d.(][\d ,./:%()e+-]*|true|false)\Z)", re.IGNORECASE)
_CONTROL = re.compile("[\x00-\x09\x0b-\x1f]")


def write_csv(cases: Sequence[Case]) -> str:
    """It starts with the byte order mark, without which Excel misreads Chinese."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    writer.writerows([FIELDS, *map(cells_of, cases)])
    return "\ufeff" + text.getvalue()


def cells_of(case: Case) -> list[str]:
    record = case.record()
    return [_cell(name, record.get(name)) for name in FIELDS]


def _cell(name: str, value: Any) -> str:
    if value is None or value == []:
        return ""
    if name in _LISTS and not any(_is_fragile(each) or "\n" in each or each.startswith("[") for each in value):
        value = "\n".join(value)
    if not isinstance(value, str) or _is_fragile(value):
        return json.dumps(value, ensure_ascii=False)
    return "'" + value if _NOT_LEFT_ALONE.match(value) else value


def _is_fragile(text: str) -> bool:
    """Outer spaces and control codes do not survive a spreadsheet, so such a text is written as a JSON string."""
    return text != text.strip() or bool(_CONTROL.search(text)) or _unquoted(text) != text


def _unquoted(text: str) -> str:
    try:
        inner = json.loads(text) if text.startswith('"') else text
    except ValueError:
        return text
    return inner if inner != text and _is_fragile(inner) else text


def read_csv(text: str) -> Iterator[tuple[int, dict[str, Any] | InputError]]:
    """Each record with its first line."""
    sheet = Sheet(list(io.StringIO(text, newline=None)), lambda cell: re.sub(r"[\s-]+", "_", cell.lower()))
    header = _find_header(sheet)
    for line, cells in sheet.rows(header):
        try:
            yield line, cells if isinstance(cells, InputError) else _record(header.names, cells, header.delimiter)
        except InputError as error:
            yield line, error


def _find_header(sheet: Sheet) -> Header:
    header = sheet.find_header(lambda names: bool(names & {"question", "user_input_variations"}), _HEADER_WITHIN_LINES)
    if header is None:
        raise InputError(
            "The file neither starts with { or [ as JSON does, nor has a CSV header with the column 'question'."
        )
    for name in filter(None, header.names):
        if name not in (*FIELDS, *OTHER_FIELDS):
            raise InputError(f"Line {header.line}: A case has no field {name!r}. Rename or remove that column.")
        if header.names.count(name) > 1:
            raise InputError(f"Line {header.line}: The header has the column {name!r} twice.")
    return header


def _record(names: list[str], cells: list[str], delimiter: str) -> dict[str, Any]:
    if len(cells) < len(names) or any(cells[len(names) :]):
        raise InputError(
            f"The header has {len(names)} cells, and this row has {len(cells)}. "
            f"It is cut off, or a cell that holds {delimiter!r} lacks quotes around it."
        )
    record = {name: _value(name, cell) for name, cell in zip(names, cells, strict=False) if cell}
    if "" in record:
        raise InputError("A cell is in a column that has no name.")
    return record


def _value(name: str, cell: str) -> Any:
    openings = ("{", "[") if name == "expected" else "[" if name in _LISTS else ()
    if name in _STRUCTURES or cell.startswith(openings):
        try:
            return json.loads(cell, parse_float=WrittenNumber)
        except (ValueError, RecursionError) as error:
            raise InputError(f"Wrong field {name!r}: it is not JSON: {error}.") from None
    text = cell[1:] if cell.startswith("'") and _NOT_LEFT_ALONE.match(cell) else _unquoted(cell)
    return [line.strip() for line in text.split("\n") if line.strip()] if name in _LISTS else text
