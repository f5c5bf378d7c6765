"""Compares names as people spell them, and quotes their values in messages."""

import json
import re
import unicodedata
from functools import lru_cache

from canaryloop.events import WrittenNumber

LONGEST_QUOTE = 60


@lru_cache(4096)
def fold(name: str) -> str:
    """Return what `Session ID`, `sessionId` and `session_id` share, in full-width letters too."""
    return re.sub(r"[^\w.]|_", "", without_case_or_width(name)) or name.strip()


def without_case_or_width(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def quote(value: object) -> str:
    """Return a user's value for a message: short, on one line, and with nothing that a terminal would obey."""
    if isinstance(value, dict | list | tuple):
        return "an object" if isinstance(value, dict) else "a list"
    if isinstance(value, int) and value.bit_length() > 200:
        return "a huge number"
    if isinstance(value, WrittenNumber):
        return value.text[:LONGEST_QUOTE]
    if value is None or isinstance(value, int | float):
        return json.dumps(value)
    text = str(value)
    shown = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text[:LONGEST_QUOTE])
    return f'"{shown}…"' if len(text) > LONGEST_QUOTE else f'"{shown}"'
