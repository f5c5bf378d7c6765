"""The names of fields, types and kinds, as people spell them."""

import difflib
import json
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import get_args

from canaryloop.events import MODELS, ToolCall, WrittenNumber

FIELDS_BY_TYPE = {name: frozenset(model.model_fields) for name, model in MODELS.items()}
FIELDS = frozenset().union(*FIELDS_BY_TYPE.values())
CALL_FIELDS = frozenset(ToolCall.__annotations__)
KINDS_BY_TYPE = {name: get_args(MODELS[name].model_fields["kind"].annotation) for name in ("feedback", "signal")}
ATTRIBUTE = "attributes."

_LONGEST_QUOTE = 60


@lru_cache(4096)
def fold(name: str) -> str:
    """What `Session ID`, `sessionId` and `session_id` share."""
    return re.sub(r"[^\w.]|_", "", name.casefold()) or name.strip()


_FIELDS = {fold(field): field for field in FIELDS}
_WORDS = {fold(word): word for words in (MODELS, *KINDS_BY_TYPE.values()) for word in words}


@lru_cache(4096)
def field_named(name: str) -> str | None:
    """The field, or the `attributes.NAME`, that a key or a column stands for."""
    head, _, attribute = name.partition(".")
    if attribute.strip() and fold(head) == "attributes":
        return ATTRIBUTE + attribute.strip()
    return _FIELDS.get(fold(name))


def word_named(value: object) -> str | None:
    """The type or kind that a value stands for."""
    return _WORDS.get(fold(value)) if isinstance(value, str) and len(value) <= _LONGEST_QUOTE else None


def nearest(name: str, valid: Iterable[str]) -> str:
    start = name[:_LONGEST_QUOTE].lower()
    return max(sorted(valid), key=lambda other: difflib.SequenceMatcher(None, start, other).ratio())


def quote(value: object) -> str:
    """A user's value for a message: short, on one line, and with nothing that a terminal would obey."""
    if isinstance(value, dict | list | tuple):
        return "an object" if isinstance(value, dict) else "a list"
    if isinstance(value, int) and value.bit_length() > 200:
        return "a huge number"
    if isinstance(value, WrittenNumber):
        return value.text[:_LONGEST_QUOTE]
    if value is None or isinstance(value, int | float):
        return json.dumps(value)
    text = str(value)
    shown = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text[:_LONGEST_QUOTE])
    return f'"{shown}…"' if len(text) > _LONGEST_QUOTE else f'"{shown}"'
