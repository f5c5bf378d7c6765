"""Writes the case set as a file. The same cases always give the same bytes."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, NamedTuple, get_args

from canaryloop.errors import file_errors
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


def export(cases: Iterable[Case], form: Format) -> Export:
    ordered = sorted(cases, key=lambda case: case.case_id)
    if form == "csv":
        long = [case.case_id for case in ordered if max(map(len, cells_of(case))) > LONGEST_CELL]
        notes = [f"Excel cuts a cell at {LONGEST_CELL:,} characters, and these have a longer one: {', '.join(long)}."]
        return Export(write_csv(ordered).encode(), "text/csv; charset=utf-8", "cases.csv", notes if long else [])
    if form == "promptfoo":
        text, notes = write_promptfoo(ordered)
        return Export(text.encode(), "application/yaml; charset=utf-8", "promptfooconfig.yaml", notes)
    lines = "".join(case.line() + "\n" for case in ordered)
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
