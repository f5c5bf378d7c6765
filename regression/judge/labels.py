"""Reads answers that are labelled good or bad, from JSON Lines, a JSON list, CSV or a workbook."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

from canaryloop.errors import InputError, validating
from canaryloop.formats.documents import field_finder, json_cell, json_or_text, listed_lines, read_document
from canaryloop.formats.files import naming_file
from canaryloop.formats.tables import Header, Line, Schema
from canaryloop.formats.values import NO_VALUES, plain_text, spelled_truth
from canaryloop.regression.judge.prompts import Answer
from canaryloop.review.cases.models import Text

_PASSES = {"pass", "passed", "good", "correct", "通过", "正确", "对"}
_FAILS = {"fail", "failed", "bad", "wrong", "incorrect", "不通过", "错误", "错"}
_NEEDED = {"question", "answer", "label"}


def _passes(label: object) -> bool:
    if isinstance(truth := spelled_truth(label), bool):
        return truth
    word = plain_text(str(label)).lower()
    if word not in _PASSES | _FAILS:
        raise ValueError("should be pass or fail")
    return word in _PASSES


class Labelled(Answer):
    id: Text | None = None
    label: Annotated[bool, BeforeValidator(_passes)]


def _check_header(header: Header) -> None:
    if not _NEEDED.issubset(header.fields):
        raise InputError("The file is neither JSON, nor a table with the columns question, answer and label.")


_SCHEMA = Schema(field_finder(Labelled.model_fields), _NEEDED.issubset, _check_header)


def read_labels(path: Path, note: Callable[[str], None]) -> list[Labelled]:
    """Read a file of labels. A record with no id is named after its line. Unknown fields are reported to `note`."""
    with naming_file(path):
        document = read_document(path.read_bytes(), path.name, _SCHEMA)
        for sentence in document.notes:
            note(sentence)
        names = {name for _, record in document.records if isinstance(record, dict) for name in record}
        if others := sorted(names - Labelled.model_fields.keys()):
            note(f"Not read: {', '.join(map(repr, others))}. The fields are {', '.join(Labelled.model_fields)}.")
        return [_labelled(line, record, is_row=document.is_table) for line, record in document.records]


def _labelled(line: Line, record: object, *, is_row: bool) -> Labelled:
    try:
        if isinstance(record, InputError):
            raise record
        if not isinstance(record, dict):
            raise InputError("It should be an object with question, answer and label.")
        given = {name: value for name, value in record.items() if value is not None and name in Labelled.model_fields}
        if is_row:
            given = {name: _value(name, cell) for name, cell in given.items() if cell or name == "answer"}
        with validating("field"):
            return Labelled.model_validate({"id": f"line {line}"} | given)
    except InputError as error:
        raise InputError(f"Line {line}: {error}") from None


def _value(name: str, cell: str) -> Any:
    if name in ("criteria", "evidence", "history") and cell.lower() in NO_VALUES:
        return []
    if name in ("criteria", "evidence"):
        return listed_lines(cell) if isinstance(value := json_or_text(name, cell, "["), str) else value
    return json_cell(name, cell) if name == "history" else cell
