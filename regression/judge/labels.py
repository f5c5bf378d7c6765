"""Answers that are known to be good or bad, and a file of them: JSON Lines, a JSON list or CSV."""

import io
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, ValidationError

from canaryloop.errors import InputError
from canaryloop.regression.judge.prompts import Answer
from canaryloop.review.cases.csv_text import Sheet
from canaryloop.review.cases.json_text import is_json, read_json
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
        records = list(read_json(text) if is_json(text) else _read_csv(text))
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
    sheet = Sheet(list(io.StringIO(text)), str.lower)
    if (header := sheet.find_header(_NEEDED.issubset)) is None:
        raise InputError("The file is neither JSON, nor CSV with the columns question, answer and label.")
    if twice := [name for name in header.names if name and header.names.count(name) > 1]:
        raise InputError(f"Line {header.line}: The header has the column {twice[0]!r} twice.")
    for line, cells in sheet.rows(header):
        yield line, cells if isinstance(cells, InputError) else _record(header.names, cells)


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
