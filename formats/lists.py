"""Reads and writes a list as people type it into a cell or a form. Any list that is written reads back the same."""

import json
import re
from collections.abc import Iterable

# The comma of 1,720 is part of the number.
_COMMA = r"[，、;；]|(?<!\d),|,(?!\d{3}(?!\d))"
_QUOTED = r'"(?:[^"\\\n]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+"'
_UNSEEN = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def _item_pattern(separator: str) -> re.Pattern[str]:
    return re.compile(rf"[^\S\n]*+({_QUOTED})[^\S\n]*+(?={separator}|\Z)|((?:(?!{separator}).)+)")


_LINE, _WORD = _item_pattern(r"\n"), _item_pattern(rf"\n|{_COMMA}")


def read_lines(text: str) -> list[str]:
    """Return the items of a text that has one on each line. An item in double quotes is read as a JSON string."""
    return _read(_LINE, text)


def read_words(text: str) -> list[str]:
    """Return the items as `read_lines` does. English and Chinese commas and semicolons separate them too."""
    return _read(_WORD, text)


def write_lines(items: Iterable[str]) -> str:
    """Return the text that `read_lines` reads as these items."""
    return "\n".join(_write(_LINE, item) for item in items)


def write_words(items: Iterable[str], separator: str = ", ") -> str:
    """Return the text that `read_words` reads as these items."""
    return separator.join(_write(_WORD, item) for item in items)


def _read(pattern: re.Pattern[str], text: str) -> list[str]:
    items = (json.loads(quoted, strict=False) if quoted else plain.strip() for quoted, plain in pattern.findall(text))
    return [item for item in items if item.strip()]


def _write(pattern: re.Pattern[str], item: str) -> str:
    # An opening quote could pair with one in a later item.
    if _read(pattern, item) == [item] and not _UNSEEN.search(item) and not item.startswith('"'):
        return item
    return _UNSEEN.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(item, ensure_ascii=False))
