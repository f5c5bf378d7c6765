"""The names of fields, types and kinds, as people spell them."""

import difflib
from collections.abc import Iterable
from functools import lru_cache
from typing import get_args

from canaryloop.events import MODELS, ToolCall
from canaryloop.formats.names import LONGEST_QUOTE, fold
from canaryloop.formats.names import quote as quote

FIELDS_BY_TYPE = {name: frozenset(model.model_fields) for name, model in MODELS.items()}
FIELDS = frozenset().union(*FIELDS_BY_TYPE.values())
CALL_FIELDS = frozenset(ToolCall.__annotations__)
KINDS_BY_TYPE = {name: get_args(MODELS[name].model_fields["kind"].annotation) for name in ("feedback", "signal")}
ATTRIBUTE = "attributes."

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
    return _WORDS.get(fold(value)) if isinstance(value, str) and len(value) <= LONGEST_QUOTE else None


def nearest(name: str, valid: Iterable[str]) -> str:
    start = name[:LONGEST_QUOTE].lower()
    return max(sorted(valid), key=lambda other: difflib.SequenceMatcher(None, start, other).ratio())
