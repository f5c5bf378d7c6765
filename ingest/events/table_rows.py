"""Reads the rows of a table, in which every event has every column and so most cells are blank."""

import re
from typing import Any

from canaryloop.formats.values import NO_VALUES, is_rounded_id
from canaryloop.ingest.events.refusals import wrong_value
from canaryloop.ingest.events.spelling import NUMBERS, STRUCTURES

_NULLS = frozenset({"", "NULL", "\\N"})
_NOT_TEXT = NUMBERS | STRUCTURES | {"completed", "error"}
_IDS = frozenset({"session_id", "turn_id", "user_id", "score_id"})
_WITH_POINT = re.compile(r"\d+[.,]0")


class TableRow(dict[str, Any]):
    """A row's cells by column. `decimal_mark` is the table's: "?" if it may use either, None if it is typed."""

    decimal_mark: str | None = None


def drop_blanks(event: dict[str, Any], notes: dict[str, None]) -> dict[str, Any]:
    """Return the fields that a row fills. A score's empty value is kept, since it withdraws the score."""
    filled: dict[str, Any] = {"value": None} if event["type"] == "score" and "value" in event else {}
    for field, cell in event.items():
        if isinstance(cell, str):
            if cell in _NULLS or (field in _NOT_TEXT and cell.lower() in NO_VALUES):
                continue
            if field in _IDS and is_rounded_id(cell):
                raise wrong_value(field, cell, "a spreadsheet has rounded it. Export the column as text")
            if field in _IDS and _WITH_POINT.fullmatch(cell):
                notes[f'Field "{field}" has ids such as 7.0, which do not match 7. Export the column as text.'] = None
        if cell is not None:
            filled[field] = cell
    return filled
