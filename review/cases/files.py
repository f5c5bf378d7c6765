"""Reads a file of cases: JSON Lines, JSON, CSV or a workbook. It needs no service and no database."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from canaryloop.errors import InputError
from canaryloop.formats.documents import read_document
from canaryloop.formats.files import naming_file
from canaryloop.formats.lookalikes import lookalike_notes
from canaryloop.formats.names import quote
from canaryloop.formats.tables import Line
from canaryloop.formats.values import DateOrder, find_date_order, spelled_time, spelled_truth
from canaryloop.review.cases.models import Case
from canaryloop.review.cases.records import case_of
from canaryloop.review.cases.spreadsheet import SCHEMA, record_of

_MOST_FAULTS = 10


def read_case_file(path: Path, agent: str | None = None, note: Callable[[str], object] | None = None) -> list[Case]:
    with naming_file(path):
        return parse_cases(path.read_bytes(), agent, path.name, note)


def parse_cases(
    content: bytes, agent: str | None = None, name: str = "", note: Callable[[str], object] | None = None
) -> list[Case]:
    """Return all the cases, or raise an InputError that names the bad records by line and field.

    `agent` is a default, and `name` is the file's. `note` is told of sheets that were not read, and of agents whose
    names look alike.
    """
    document = read_document(content, name, SCHEMA)
    order = find_date_order(record.get("asked_at") for _, record in document.records if isinstance(record, dict))
    found: dict[str, tuple[Line, Case]] = {}
    faults = []
    for number, (line, record) in enumerate(document.records, 1):
        try:
            if isinstance(record, InputError):
                raise record
            case = case_of(_respelled(record_of(record) if document.is_table else record, order), agent)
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
    cases = [case for _, case in found.values()]
    if note:
        for sentence in (*document.notes, *lookalike_notes({case.agent: () for case in cases if case.agent})):
            note(sentence)
    return cases


def _respelled(record: Any, order: DateOrder | None) -> Any:
    """Return a record with its time and its truth value in the forms that the model takes."""
    if not isinstance(record, dict):
        return record
    if isinstance(time := record.get("asked_at"), str):
        try:
            record["asked_at"] = spelled_time(time, order) or None
        except ValueError as fault:
            raise InputError(f"Wrong field 'asked_at': it is {quote(time)}, but {fault}.") from None
    return record | {"must_pass": spelled_truth(record.get("must_pass"))}
