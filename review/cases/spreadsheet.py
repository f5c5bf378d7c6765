"""Converts cases to and from a table. A spreadsheet shows each cell as text, and reading it back loses nothing."""

import csv
import io
import json
import re
from collections.abc import Collection, Sequence
from typing import Any

from canaryloop.errors import InputError
from canaryloop.formats.cells import CONVERTED_BY_SPREADSHEET, as_text_cell
from canaryloop.formats.documents import field_finder, json_cell, json_or_text, listed_lines
from canaryloop.formats.lists import read_lines, read_words, write_lines, write_words
from canaryloop.formats.tables import Header, Schema
from canaryloop.formats.values import NO_VALUES, is_rounded_id
from canaryloop.review.cases.file_records import STATE_FIELDS, CaseRecord, as_record
from canaryloop.review.cases.models import FIELDS, Case
from canaryloop.review.cases.records import OTHER_FIELDS, WORD_LISTS, is_remark

# Excel cuts a cell that is longer.
LONGEST_CELL = 32_767

_COLUMNS = (*FIELDS, *STATE_FIELDS)
# An export of version 0.1.0 has all of these columns, and no `based_on`.
_FIRST_COLUMNS = frozenset(
    {
        *("case_id", "agent", "scenario", "difficulty", "question", "history", "variations", "user_role", "asked_at"),
        *("expected", "expected_intent", "expected_tools", "expected_tool_args", "expected_evidence", "max_steps"),
        *("must_pass", "recorded_tools", "tags", "cause", "source", "provenance"),
    }
)
_LISTS = WORD_LISTS | {"variations", "expected_evidence", "user_input_variations"}
_STRUCTURES = {"history", "expected_tool_args", "recorded_tools", "provenance"}
# In these columns, a cell such as N/A is no value. In the others it could be somebody's words.
_NOT_FREE_TEXT = _STRUCTURES | {
    *("variations", "expected_evidence"),
    *("expected_tools", "forbidden_tools", "expected_action"),
}
_IDS = {"case_id", "id", "test_id"}
_QUESTIONS = {"question", "user_input_variations"}
_CONTROL = re.compile("[\x00-\x09\x0b-\x1f]")


def write_csv(cases: Sequence[Case | CaseRecord]) -> str:
    """Return the cases as CSV, after the byte order mark without which Excel misreads Chinese."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    writer.writerows([_COLUMNS, *(cells_of(as_record(each)) for each in cases)])
    return "\ufeff" + text.getvalue()


def cells_of(record: CaseRecord) -> list[str]:
    values = record.case.record() | record.state()
    return [_cell(name, values.get(name)) for name in _COLUMNS]


def _cell(name: str, value: Any) -> str:
    if value is None or value == []:
        return ""
    if name in _LISTS and not any(_is_fragile(each) or "\n" in each or each.startswith("[") for each in value):
        lines = write_words(value, "\n") if name in WORD_LISTS else write_lines(value)
        value = value if _is_blank(name, lines) else lines
    if not isinstance(value, str) or _is_fragile(value):
        return json.dumps(value, ensure_ascii=False)
    return as_text_cell(value)


def _is_fragile(text: str) -> bool:
    """Tell whether a text must be written as a JSON string. A spreadsheet loses outer spaces and control codes."""
    return text != text.strip() or bool(_CONTROL.search(text)) or _unquoted(text) != text


def _unquoted(text: str) -> str:
    try:
        inner = json.loads(text) if text.startswith('"') else text
    except ValueError:
        return text
    return inner if inner != text and _is_fragile(inner) else text


def _names_cases(fields: Collection[str | None]) -> bool:
    """Tell whether a table has questions, or else ids and something to change in their cases."""
    return not _QUESTIONS.isdisjoint(fields) or (not _IDS.isdisjoint(fields) and len(set(fields) - {None}) > 1)


def _check_header(header: Header) -> None:
    if not _names_cases(header.fields):
        raise InputError(
            "The file neither starts with { or [ as JSON does, nor has a header with the column 'question'."
        )
    for column, field in zip(header.columns, header.fields, strict=True):
        if column and not (field or is_remark(column)):
            raise InputError(f"Line {header.line}: A case has no field {column!r}. Rename or remove that column.")


SCHEMA = Schema(field_finder((*_COLUMNS, *OTHER_FIELDS)), _names_cases, _check_header, "asked_at")


def is_old_export(cells: dict[str, str]) -> bool:
    """Tell whether a row is from an export of version 0.1.0, which quoted no item of a list."""
    return cells.keys() >= _FIRST_COLUMNS and "based_on" not in cells and "forbidden_tools" not in cells


def record_of(cells: dict[str, str]) -> dict[str, Any]:
    """Return the record that a row's cells stand for, with None for an empty cell."""
    if "" in cells:
        raise InputError("A cell is in a column that has no name.")
    old = is_old_export(cells)
    return {name: None if _is_blank(name, cell) else _value(name, cell, old) for name, cell in cells.items()}


def _is_blank(name: str, cell: str) -> bool:
    return not cell or (name in _NOT_FREE_TEXT and cell.lower() in NO_VALUES)


def _value(name: str, cell: str, in_old_export: bool) -> Any:
    if name in ("case_id", "id") and is_rounded_id(cell):
        raise InputError(f"The id {cell} has been rounded by a spreadsheet. Enter the column as text.")
    if name in _STRUCTURES:
        return json_cell(name, cell)
    openings = "[{" if name == "expected" else "[" if name in _LISTS else ""
    if not isinstance(value := json_or_text(name, cell, openings), str):
        return value
    text = cell[1:] if cell.startswith("'") and CONVERTED_BY_SPREADSHEET.match(cell) else _unquoted(cell)
    if name not in _LISTS:
        return text
    if in_old_export and name in _FIRST_COLUMNS:
        return listed_lines(text)
    return read_words(text) if name in WORD_LISTS else read_lines(text)
