"""Converts cases to and from a table. A spreadsheet shows each cell as text, and reading it back loses nothing."""

import csv
import io
import json
import re
from collections.abc import Sequence
from typing import Any

from canaryloop.errors import InputError
from canaryloop.formats.documents import field_finder, json_cell, json_or_text, listed_lines
from canaryloop.formats.tables import Header, Schema
from canaryloop.formats.values import NO_VALUES, is_rounded_id
from canaryloop.review.cases.models import FIELDS, Case
from canaryloop.review.cases.records import OTHER_FIELDS, is_remark

# Excel cuts a cell that is longer.
LONGEST_CELL = 32_767

_LISTS = {
    *("variations", "tags", "expected_tools", "expected_evidence"),
    *("user_input_variations", "expected_output_keywords", "unexpected_output_keywords"),
}
_STRUCTURES = {"history", "expected_tool_args", "recorded_tools", "provenance"}
# In these columns, a cell such as N/A is no value. In the others it could be somebody's words.
_NOT_FREE_TEXT = _STRUCTURES | {"variations", "expected_tools", "expected_action", "expected_evidence"}
_QUESTIONS = {"question", "user_input_variations"}
# What a spreadsheet would run as a formula, or turn into a number, a date or a truth value.
_CONVERTED_BY_SPREADSHEET = re.compile(r"'*(?:[=+\-@＝＋－＠]|(?:[\d.(][\d ,./:%()e+-]*|true|false)\Z)", re.IGNORECASE)
_CONTROL = re.compile("[\x00-\x09\x0b-\x1f]")


def write_csv(cases: Sequence[Case]) -> str:
    """Return the cases as CSV, after the byte order mark without which Excel misreads Chinese."""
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
        lines = "\n".join(value)
        value = value if _is_blank(name, lines) else lines
    if not isinstance(value, str) or _is_fragile(value):
        return json.dumps(value, ensure_ascii=False)
    return "'" + value if _CONVERTED_BY_SPREADSHEET.match(value) else value


def _is_fragile(text: str) -> bool:
    """Tell whether a text must be written as a JSON string. A spreadsheet loses outer spaces and control codes."""
    return text != text.strip() or bool(_CONTROL.search(text)) or _unquoted(text) != text


def _unquoted(text: str) -> str:
    try:
        inner = json.loads(text) if text.startswith('"') else text
    except ValueError:
        return text
    return inner if inner != text and _is_fragile(inner) else text


def _check_header(header: Header) -> None:
    if _QUESTIONS.isdisjoint(header.fields):
        raise InputError(
            "The file neither starts with { or [ as JSON does, nor has a header with the column 'question'."
        )
    for column, field in zip(header.columns, header.fields, strict=True):
        if column and not (field or is_remark(column)):
            raise InputError(f"Line {header.line}: A case has no field {column!r}. Rename or remove that column.")


SCHEMA = Schema(
    field_finder((*FIELDS, *OTHER_FIELDS)), lambda fields: bool(fields & _QUESTIONS), _check_header, "asked_at"
)


def record_of(cells: dict[str, str]) -> dict[str, Any]:
    """Return the record that a row's cells stand for. An empty cell is a field not given."""
    if "" in cells:
        raise InputError("A cell is in a column that has no name.")
    return {name: _value(name, cell) for name, cell in cells.items() if not _is_blank(name, cell)}


def _is_blank(name: str, cell: str) -> bool:
    return not cell or (name in _NOT_FREE_TEXT and cell.lower() in NO_VALUES)


def _value(name: str, cell: str) -> Any:
    if name in ("case_id", "id") and is_rounded_id(cell):
        raise InputError(f"The id {cell} has been rounded by a spreadsheet. Enter the column as text.")
    if name in _STRUCTURES:
        return json_cell(name, cell)
    openings = "[{" if name == "expected" else "[" if name in _LISTS else ""
    if not isinstance(value := json_or_text(name, cell, openings), str):
        return value
    text = cell[1:] if cell.startswith("'") and _CONVERTED_BY_SPREADSHEET.match(cell) else _unquoted(cell)
    return listed_lines(text) if name in _LISTS else text
