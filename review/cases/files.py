"""Reads a file of cases: JSON Lines, JSON or CSV. It needs no service and no database."""

from pathlib import Path

from canaryloop.errors import InputError
from canaryloop.review.cases.json_text import is_json, read_json
from canaryloop.review.cases.models import Case
from canaryloop.review.cases.records import case_of
from canaryloop.review.cases.spreadsheet import read_csv

_MOST_FAULTS = 10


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
    records = read_json(text) if is_json(text) else read_csv(text)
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
