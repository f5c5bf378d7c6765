"""Writes the case set as a file. The same cases always give the same bytes."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, NamedTuple, get_args

from canaryloop.errors import file_errors
from canaryloop.phrases import counted
from canaryloop.review.cases.file_records import CaseRecord, as_record
from canaryloop.review.cases.models import Case
from canaryloop.review.cases.promptfoo import write_promptfoo
from canaryloop.review.cases.spreadsheet import LONGEST_CELL, cells_of, write_csv

Format = Literal["jsonl", "csv", "promptfoo"]
FORMATS: tuple[Format, ...] = get_args(Format)


class Export(NamedTuple):
    content: bytes
    media_type: str
    file_name: str
    # Sentences on what the format cannot carry.
    notes: list[str]


def export(cases: Iterable[Case | CaseRecord], form: Format) -> Export:
    """Return the file. Only a record, and no plain case, says what it was exported from and whether it is retired."""
    ordered = sorted(map(as_record, cases), key=lambda each: each.case.case_id)
    if form == "csv":
        long = [each.case.case_id for each in ordered if max(map(len, cells_of(each))) > LONGEST_CELL]
        notes = [f"Excel cuts a cell at {LONGEST_CELL:,} characters, and these have a longer one: {', '.join(long)}."]
        return Export(write_csv(ordered).encode(), "text/csv; charset=utf-8", "cases.csv", notes if long else [])
    if form == "promptfoo":
        text, notes = write_promptfoo([each.case for each in ordered])
        if retired := sum(each.retired_reason is not None for each in ordered):
            notes = [*notes, f"promptfoo knows no status, so it will test {counted(retired, 'retired case')} too."]
        return Export(text.encode(), "application/yaml; charset=utf-8", "promptfooconfig.yaml", notes)
    lines = "".join(each.line() + "\n" for each in ordered)
    return Export(lines.encode(), "application/x-ndjson; charset=utf-8", "cases.jsonl", [])


def replace_file(path: Path, content: bytes) -> bool:
    """Write a file atomically and return True, or leave it untouched and return False if it has that content."""
    with file_errors(path, "written"):
        if path.exists() and not path.is_file():
            # A pipe or a device, such as /dev/stdout, is written to and never replaced.
            path.write_bytes(content)
            return True
        target = path.resolve()
        if target.exists() and target.read_bytes() == content:
            return False
        target.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=target.parent, prefix=".canaryloop-") as folder:
            fresh = Path(folder, target.name)
            with fresh.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, fresh)
            fresh.replace(target)
    return True
