"""Answers that are known to be good or bad, and a file of them: JSON Lines, a JSON list or CSV."""

import csv
import io
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, ValidationError

from canaryloop.errors import InputError
from canaryloop.regression.judge.prompts import Answer
from canaryloop.review.cases.files import _read_json
from canaryloop.review.cases.models import Text

_PASSES = {"pass", "passed", "true", "yes", "1", "1.0", "good", "correct", "通过", "正确", "对", "是"}
_FAILS = {"fail", "failed", "false", "no", "0", "0.0", "bad", "wrong", "incorrect", "不通过", "错误", "错", "否"}
_NEEDED = {"question", "answer", "label"}


def _passes(label: object) -> bool:
    word = str(label).strip().lower()
    if word not in _PASSES | _FAILS:
        raise ValueError("should be pass or fail")
    return word in _PASSES


class Labelled(Answer):
    id: Text | None = None
    label: Annotated[bool, BeforeValidator(_passes)]


def read_labels(path: Path, note: Callable[[str], None]) -> list[Labelled]:
    """A record with no id is named after its line. `note` is told of other fields, which may be misspelled."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        records = list(_read_json(text) if text.lstrip().startswith(("{", "[")) else _read_csv(text))
        names = {name for _, record in records if isinstance(record, dict) for name in record}
        if others := sorted(names - Labelled.model_fields.keys()):
            note(f"Not read: {', '.join(map(repr, others))}. The fields are {', '.join(Labelled.model_fields)}.")
        return [_labelled(line, record) for line, record in records]
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from error
    except UnicodeDecodeError:
        raise InputError(f"{path}: The text is not UTF-8. Save the file as UTF-8, or as CSV UTF-8.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _labelled(line: int, record: object) -> Labelled:
    if not isinstance(record, dict):
        cause = record if isinstance(record, InputError) else "It should be an object with question, answer and label."
        raise InputError(f"Line {line}: {cause}")
    try:
        given = {name: value for name, value in record.items() if value is not None and name in Labelled.model_fields}
        return Labelled.model_validate({"id": f"line {line}"} | given)
    except ValidationError as error:
        raise InputError(f"Line {line}: {InputError.from_validation('field', error)}") from None


def _read_csv(text: str) -> Iterator[tuple[int, object]]:
    """What stands above the header is a title."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    lines = list(io.StringIO(text))
    top, delimiter, names = _find_header(lines)
    reader = csv.reader(lines[top:], delimiter=delimiter, skipinitialspace=True, strict=True)
    line = top + 1
    try:
        for cells in reader:
            if "".join(cells).strip() and _names(cells) != names:
                yield line, _record(names, [cell.strip() for cell in cells])
            line = top + reader.line_num + 1
    except csv.Error:
        yield line, InputError('A quote is not closed. Within a quoted cell, write a quote twice: "".')


def _find_header(lines: list[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines, 1):
        for delimiter in ",;\t|":
            names = _names(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []))
            if set(names) >= _NEEDED:
                if twice := [name for name in names if name and names.count(name) > 1]:
                    raise InputError(f"Line {number}: The header has the column {twice[0]!r} twice.")
                return number, delimiter, names
    raise InputError("The file is neither JSON, nor CSV with the columns question, answer and label.")


def _names(cells: list[str]) -> list[str]:
    names = [cell.strip('\ufeff"').strip().lower() for cell in cells]
    while names and not names[-1]:
        names.pop()
    return names


def _record(names: list[str], cells: list[str]) -> dict[str, Any] | InputError:
    if len(cells) < len(names) or any(cells[len(names) :]):
        return InputError(f"The header has {len(names)} cells, and this row has {len(cells)}. Does a cell lack quotes?")
    record: dict[str, Any] = {name: cell for name, cell in zip(names, cells, strict=False) if cell or name == "answer"}
    for name in record.keys() & {"criteria", "evidence"}:
        record[name] = [line.strip() for line in record[name].split("\n") if line.strip()]
    if "history" in record:
        try:
            record["history"] = json.loads(record["history"])
        except (ValueError, RecursionError) as error:
            return InputError(f"Wrong field 'history': it is not JSON: {error}.")
    return record
