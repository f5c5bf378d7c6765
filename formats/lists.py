"""Reads and writes a list as people type it into a cell or a form. Any list that is written reads back the same."""

import json
import re
from collections.abc import Iterable

# The comma of 1,720 is part of the number, and that of 2024,100 is not.
_COMMA = r"[，、;；]|(?<!\d),|(?<=\d{4}),|,(?!\d{3}(?!\d))"
# An escape of half a surrogate pair stands for no character, so an item that has one is read as it is written.
_ESCAPE = r'\\(?:["\\/bfnrt]|u(?i:d[89ab][0-9a-f]{2})\\u(?i:d[c-f][0-9a-f]{2})|u(?i:(?!d[89a-f])[0-9a-f]{4}))'
_QUOTED = rf'"(?:[^"\\\n]|{_ESCAPE})*+"'
# The quotes that a Chinese keyboard or a word processor types.
_CURLY = r"“[^“”\n]*+”|「[^「」\n]*+」"
_UNSEEN = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def _item_pattern(separator: str, quoted: str) -> re.Pattern[str]:
    return re.compile(rf"[^\S\n]*+({quoted})[^\S\n]*+(?={separator}|\Z)|((?:(?!{separator}).)+)")


_LINE, _WORD = _item_pattern(r"\n", _QUOTED), _item_pattern(rf"\n|{_COMMA}", f"{_QUOTED}|{_CURLY}")


def read_lines(text: str) -> list[str]:
    """Return the items of a text that has one on each line. An item in double quotes is read as a JSON string."""
    return _read(_LINE, text)


def read_words(text: str) -> list[str]:
    """Return the items as `read_lines` does. Commas and semicolons separate them too, and Chinese quotes count."""
    return _read(_WORD, text)


def write_lines(items: Iterable[str]) -> str:
    """Return the text that `read_lines` reads as these items."""
    return "\n".join(_write(_LINE, item) for item in items)


def write_words(items: Iterable[str], separator: str = ", ") -> str:
    """Return the text that `read_words` reads as these items."""
    return separator.join(_write(_WORD, item) for item in items)


def _read(pattern: re.Pattern[str], text: str) -> list[str]:
    items = (_unquote(quoted) if quoted else plain.strip() for quoted, plain in pattern.findall(text))
    return [item for item in items if item.strip()]


def _unquote(item: str) -> str:
    return json.loads(item, strict=False) if item.startswith('"') else item[1:-1]


def _write(pattern: re.Pattern[str], item: str) -> str:
    # An opening quote could pair with one in a later item.
    opens_quote = item.startswith(tuple('"“「') if pattern is _WORD else '"')
    if _read(pattern, item) == [item] and not _UNSEEN.search(item) and not opens_quote:
        return item
    return _UNSEEN.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(item, ensure_ascii=False))
