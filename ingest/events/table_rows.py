"""Reads the rows of a table, in which every event has every column and so most cells are blank."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from msgspec import Struct

from canaryloop.formats.values import NO_VALUES, is_rounded_id
from canaryloop.ingest.events.limits import LONGEST_NAME
from canaryloop.ingest.events.names import field_named
from canaryloop.ingest.events.refusals import wrong_value
from canaryloop.ingest.events.spelling import NUMBERS, STRUCTURES

_NULLS = frozenset({"", "NULL", "\\N"})
_NOT_TEXT = NUMBERS | STRUCTURES | {"completed", "error"}
_IDS = frozenset({"session_id", "turn_id", "user_id", "score_id"})
_WITH_POINT = re.compile(r"\d+[.,]0")


@dataclass(frozen=True)
class Table:
    """What the rows of a table share. `decimal_mark` is "?" if the table may use either, and None if it is typed."""

    columns: Sequence[str]
    decimal_mark: str | None

    @cached_property
    def fields(self) -> list[str] | None:
        """Our name for each column, or its own if we have none. None if a name is too long or two are the same."""
        if any(len(column) > LONGEST_NAME for column in self.columns):
            return None
        fields = [field_named(column) or column for column in self.columns]
        return fields if len(set(fields)) == len(fields) else None


class TableRow(Struct, gc=False):
    """A row of a table. Its cells are a plain sequence, which is quick to pass to another process."""

    table: Table
    cells: Sequence[Any]

    def by_column(self) -> dict[str, Any]:
        return dict(zip(self.table.columns, self.cells, strict=False))


def drop_blanks(event: dict[str, Any], notes: dict[str, None]) -> dict[str, Any]:
    """Return the fields that a row fills. A score's empty value is kept, since it withdraws the score."""
    filled: dict[str, Any] = {"value": None} if event["type"] == "score" and "value" in event else {}
    for field, cell in event.items():
        if cell is None:
            continue
        if isinstance(cell, str):
            if cell in _NULLS or (field in _NOT_TEXT and cell.lower() in NO_VALUES):
                continue
            if field in _IDS and cell[0].isdigit():
                _check_numeric_id(field, cell, notes)
        filled[field] = cell
    return filled


def _check_numeric_id(field: str, cell: str, notes: dict[str, None]) -> None:
    if is_rounded_id(cell):
        raise wrong_value(field, cell, "a spreadsheet has rounded it. Export the column as text")
    if _WITH_POINT.fullmatch(cell):
        notes[f'Field "{field}" has ids such as 7.0, which do not match 7. Export the column as text.'] = None
