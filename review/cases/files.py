"""Reads a file of cases: JSON Lines, JSON or CSV. It needs no service and no database."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from canaryloop.errors import InputError
from canaryloop.events import WrittenNumber
from canaryloop.review.cases.models import Case
from canaryloop.review.cases.records import case_of
from canaryloop.review.cases.spreadsheet import read_csv

_MOST_FAULTS = 10
_GAP = re.compile(r"[\s,\ufeff\x1a]*")


def read_case_file(path: Path, agent: str | None = None) -> list[Case]:
    try:
        return parse_cases(path.read_bytes(), agent)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def parse_cases(content: bytes, agent: str | None = None) -> list[Case]:
    """All the cases, or an InputError that names the bad records by line and field. `agent` is a default."""
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"Line {line}: The text is not UTF-8. Save the file as UTF-8, or as CSV UTF-8.") from None
    if not text.strip():
        raise InputError("The file is empty.")
    found: dict[str, tuple[int, Case]] = {}
    faults = []
    records = _read_json(text) if text.lstrip().startswith(("{", "[")) else read_csv(text)
    for number, (line, record) in enumerate(records, 1):
        try:
            if isinstance(record, InputError):
                raise record
            case = case_of(record, agent)
            first_line, first = found.setdefault(case.case_id, (line, case))
            if first != case:
                raise InputError(
                    f"It differs from the case on line {first_line}, but has the same id or question. "
                    "Give each a 'case_id' of its own."
                )
        except InputError as error:
            faults.append(f"Line {line} (record {number}): {error}")
    if faults:
        more = [f"And {len(faults) - _MOST_FAULTS:,} more."] if len(faults) > _MOST_FAULTS else []
        raise InputError(" ".join([*faults[:_MOST_FAULTS], *more]))
    return [case for _, case in found.values()]


def _read_json(text: str) -> Iterator[tuple[int, object]]:
    """The objects of JSON Lines or of a list, indented or not, each with its line. Broken JSON ends the reading."""
    text = re.sub(r"\r\n?", "\n", text)
    decoder = json.JSONDecoder(parse_float=WrittenNumber, object_pairs_hook=_without_repeats)
    position, line, in_list = 0, 1, False
    while True:
        gap = _GAP.match(text, position)
        assert gap
        line, position = line + gap[0].count("\n"), gap.end()
        if position == len(text):
            break
        if text[position] == ("]" if in_list else "["):
            in_list, position = not in_list, position + 1
            continue
        try:
            record, end = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            yield line, InputError(f"It is not JSON: {error.msg}: line {error.lineno}, column {error.colno}.")
            return
        except (ValueError, RecursionError) as error:
            yield line, InputError(f"It is not JSON: {error}.")
            return
        yield line, record
        line, position = line + text.count("\n", position, end), end
    if in_list:
        yield line, InputError("The list is not closed, so the file may be cut off.")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        ((repeated, _),) = Counter(name for name, _ in pairs).most_common(1)
        raise ValueError(f"the field {repeated!r} is given twice")
    return record
