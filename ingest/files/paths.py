"""Finds what `--map` names in a record: a column, or a path such as `user.login` or `messages[-1].content`."""

import re
from collections.abc import Mapping
from typing import Any

from canaryloop.formats.json_text import parse_or_keep
from canaryloop.formats.names import fold

ABSENT: Any = object()

_BRACKETED = re.compile(r"\[(-?\d{1,9})\]")
_POSITION = re.compile(r"-?\d{1,9}")


def find(record: Mapping[str, Any], column: str) -> Any:
    """Return the value of a column or of a path, or ABSENT if there is none. A path also leads into JSON text."""
    if column in record:
        return record[column]
    wanted = fold(column)
    for key, value in record.items():
        if fold(key) == wanted:
            return value
    head, dot, rest = _dotted(column).partition(".")
    return _within(find(record, head), rest) if dot else ABSENT


def first_step(column: str) -> str:
    return _dotted(column).partition(".")[0]


def _dotted(path: str) -> str:
    return _BRACKETED.sub(r".\1", path)


def _within(value: Any, path: str) -> Any:
    if isinstance(value, str) and value.startswith(("[", "{")):
        value = parse_or_keep(value)
    if isinstance(value, Mapping):
        return find(value, path)
    head, dot, rest = path.partition(".")
    if isinstance(value, list) and _POSITION.fullmatch(head) and -len(value) <= int(head) < len(value):
        return _within(value[int(head)], rest) if dot else value[int(head)]
    return ABSENT
