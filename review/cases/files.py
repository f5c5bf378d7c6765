"""Reads a file of cases: JSON Lines, JSON, CSV or a workbook. It needs no service and no database."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from canaryloop.errors import InputError
from canaryloop.formats.documents import read_document
from canaryloop.formats.files import naming_file
from canaryloop.formats.lookalikes import lookalike_notes
from canaryloop.formats.names import quote
from canaryloop.formats.numbers import parse_number
from canaryloop.formats.tables import Line
from canaryloop.formats.values import NO_VALUES, DateOrder, find_date_order, plain_text, spelled_time, spelled_truth
from canaryloop.review.cases.models import Case
from canaryloop.review.cases.records import case_of, is_remark
from canaryloop.review.cases.spreadsheet import SCHEMA, record_of

_MAX_FAULTS = 10


def read_case_file(path: Path, agent: str | None = None, note: Callable[[str], object] | None = None) -> list[Case]:
    with naming_file(path):
        return parse_cases(path.read_bytes(), agent, path.name, note)


def parse_cases(
    content: bytes, agent: str | None = None, name: str = "", note: Callable[[str], object] | None = None
) -> list[Case]:
    """Return all the cases, or raise an InputError that names the bad records by line and field.

    `agent` is a default, and `name` is the file's. `note` is told of sheets and remarks that were not read, and of
    agents whose names look alike.
    """
    document = read_document(content, name, SCHEMA)
    order = find_date_order(record.get("asked_at") for _, record in document.records if isinstance(record, dict))
    found: dict[str, tuple[Line, Case]] = {}
    faults = []
    for number, (line, record) in enumerate(document.records, 1):
        try:
            if isinstance(record, InputError):
                raise record
            case = case_of(_normalize(record_of(record) if document.is_table else record, order), agent)
            first_line, first = found.setdefault(case.case_id, (line, case))
            if first != case:
                raise InputError(
                    f"It differs from the case on line {first_line}, but has the same id or question. "
                    "Give each a 'case_id' of its own."
                )
        except InputError as error:
            faults.append(f"Line {line} (record {number}): {error}")
    if faults:
        more = [f"And {len(faults) - _MAX_FAULTS:,} more."] if len(faults) > _MAX_FAULTS else []
        raise InputError(" ".join([*faults[:_MAX_FAULTS], *more]))
    cases = [case for _, case in found.values()]
    if note:
        names = {name for _, record in document.records for name in record}
        if remarks := sorted(filter(is_remark, names)):
            note(f"Not read, since a case keeps no remarks: {', '.join(map(quote, remarks))}.")
        for sentence in (*document.notes, *lookalike_notes({case.agent: () for case in cases if case.agent})):
            note(sentence)
    return cases


def _normalize(record: Any, order: DateOrder | None) -> Any:
    """Return a record without its remarks, and with its time, count and truth value as the model takes them."""
    if not isinstance(record, dict):
        return record
    fields = {name: value for name, value in record.items() if not is_remark(name)}
    readers: dict[str, Callable[[str], object]] = {
        "asked_at": lambda text: spelled_time(text, order),
        "max_steps": lambda text: parse_number(plain_text(text), "?", whole=True) or text,
        "must_pass": spelled_truth,
    }
    for name, read in readers.items():
        if isinstance(text := fields.get(name), str):
            try:
                fields[name] = None if text.strip().lower() in NO_VALUES else read(text)
            except ValueError as fault:
                raise InputError(f"Wrong field {name!r}: it is {quote(text)}, but {fault}.") from None
    return fields
