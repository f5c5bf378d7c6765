"""Reads a file of cases: JSON Lines, JSON, CSV or a workbook. It needs no service and no database."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from canaryloop.errors import InputError
from canaryloop.formats.documents import Document, read_document
from canaryloop.formats.files import naming_file
from canaryloop.formats.lists import read_words
from canaryloop.formats.lookalikes import lookalike_notes
from canaryloop.formats.names import quote
from canaryloop.formats.numbers import parse_number
from canaryloop.formats.tables import Line
from canaryloop.formats.values import NO_VALUES, DateOrder, find_date_order, plain_text, spelled_time, spelled_truth
from canaryloop.phrases import counted
from canaryloop.review.cases.file_records import CaseRecord
from canaryloop.review.cases.models import Case
from canaryloop.review.cases.records import is_remark, read_record
from canaryloop.review.cases.spreadsheet import SCHEMA, is_old_export, record_of

_MAX_FAULTS = 10


def read_case_file(path: Path, agent: str | None = None, note: Callable[[str], object] | None = None) -> list[Case]:
    with naming_file(path):
        return parse_cases(path.read_bytes(), agent, path.name, note)


def read_record_file(path: Path) -> list[CaseRecord]:
    with naming_file(path):
        return parse_records(path.read_bytes(), name=path.name)


def parse_cases(
    content: bytes, agent: str | None = None, name: str = "", note: Callable[[str], object] | None = None
) -> list[Case]:
    """Return the cases to run, which are those of `parse_records` that are not retired."""
    records = parse_records(content, agent, name, note)
    cases = [each.case for each in records if each.retired_reason is None]
    if note and len(cases) < len(records):
        note(f"Left out {counted(len(records) - len(cases), 'retired case')}.")
    return cases


def parse_records(
    content: bytes,
    agent: str | None = None,
    name: str = "",
    note: Callable[[str], object] | None = None,
    *,
    partial: bool = False,
) -> list[CaseRecord]:
    """Return all the records, or raise an InputError that names the bad ones by line and field.

    `agent` is a default, and `name` is the file's. `note` is told of sheets and remarks that were not read, and of
    agents whose names look alike. With `partial`, a record that has an id needs no question.
    """
    document = read_document(content, name, SCHEMA)
    order = find_date_order(record.get("asked_at") for _, record in document.records if isinstance(record, dict))
    found: dict[str, tuple[Line, CaseRecord]] = {}
    faults, is_row = [], document.is_table
    for number, (line, record) in enumerate(document.records, 1):
        try:
            if isinstance(record, InputError):
                raise record
            fields = _normalize(record_of(record) if is_row else record, order)
            # Only in an export is an empty cell known to have been emptied, and not just never filled in.
            none_clears = not is_row or bool(record.get("based_on")) or is_old_export(record)
            read = read_record(fields, agent, is_row=is_row, none_clears=none_clears, partial=partial)
            first_line, first = found.setdefault(read.case.case_id, (line, read))
            if (first.case, first.retired_reason) != (read.case, read.retired_reason):
                raise InputError(
                    f"It differs from the case on line {first_line}, but has the same id or question. "
                    "Give each a 'case_id' of its own."
                )
        except InputError as error:
            faults.append(f"Line {line} (record {number}): {error}")
    if faults:
        more = [f"And {len(faults) - _MAX_FAULTS:,} more."] if len(faults) > _MAX_FAULTS else []
        raise InputError(" ".join([*faults[:_MAX_FAULTS], *more]))
    records = [record for _, record in found.values()]
    if note:
        for sentence in _notes(document, [each.case for each in records]):
            note(sentence)
    return records


def _notes(document: Document, cases: list[Case]) -> Iterator[str]:
    names = {name for _, record in document.records for name in record}
    if remarks := sorted(filter(is_remark, names)):
        yield f"Not read, since a case keeps no remarks: {', '.join(map(quote, remarks))}."
    yield from document.notes
    yield from lookalike_notes({case.agent: () for case in cases if case.agent})
    if document.is_table and any(is_old_export(record) for _, record in document.records):
        items = (item for case in cases for item in (*case.tags, *case.expected_tools))
        if whole := next((item for item in items if len(read_words(item)) > 1), None):
            yield (
                f"This file was exported by version 0.1.0, so a tag or tool such as {quote(whole)} is one item. "
                "To have several, put each on its own line of the cell."
            )


def _normalize(record: Any, order: DateOrder | None) -> Any:
    """Return a record without its remarks, and with its time, count and truth values as the model takes them."""
    if not isinstance(record, dict):
        return record
    fields = {name: value for name, value in record.items() if not is_remark(name)}
    readers: dict[str, Callable[[str], object]] = {
        "asked_at": lambda text: spelled_time(text, order),
        "max_steps": lambda text: parse_number(plain_text(text), "?", whole=True) or text,
        "must_pass": spelled_truth,
        "retired": spelled_truth,
    }
    for name, read in readers.items():
        if isinstance(text := fields.get(name), str):
            try:
                fields[name] = None if text.strip().lower() in NO_VALUES else read(text)
            except ValueError as fault:
                raise InputError(f"Wrong field {name!r}: it is {quote(text)}, but {fault}.") from None
    return fields
