"""Makes the view of a text that redaction searches, with escapes decoded and full-width forms made plain."""

import re
from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple

# Its tag is letters alone, so that every rule that reads text takes it as one id, whatever the key.
TAG_LETTERS = "bcdfghjkmnpqrtvx"
TAG_LENGTH = 12
_AFTER_BRACKET = rf"([a-z][a-z_]{{0,23}})_[{TAG_LETTERS}]{{{TAG_LENGTH}}}\]"
PLACEHOLDER = re.compile(rf"\[{_AFTER_BRACKET}")
# What a placeholder looks like in a view.
HIDDEN = "\ufffc"

_WIDE = "０１２３４５６７８９＠＋－．＿（）" + "".join(map(chr, [*range(0xFF21, 0xFF3B), *range(0xFF41, 0xFF5B)]))
PLAIN_FORMS = (
    {wide: chr(ord(wide) - 0xFEE0) for wide in _WIDE}
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2014", "-")
    | dict.fromkeys("\u00a0\u3000", " ")
)
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f"}
# An escape, a placeholder or one odd character. An escape has any number of backslashes, since JSON within JSON doubles
# them. The pattern begins with one set of all first characters, to which `re` skips quickly.
_DISGUISE = re.compile(
    rf"""[\\\[{"".join(PLAIN_FORMS)}\ud800-\udfff]"""
    rf"""(?:(?<=\\)\\*+(?:u[0-9a-fA-F]{{4}}|[nrtbf"/])?|(?<=\[){_AFTER_BRACKET}|(?<![\\\[]))"""
)


class Found(NamedTuple):
    """A place in a view. Every spelling of one value has the same `value`."""

    start: int
    end: int
    kind: str
    value: str


def view_of(text: str) -> str:
    """Return the view. Each escape and placeholder becomes one character, so that no match holds half of one."""
    return _DISGUISE.sub(_plain, text)


def places_in(text: str) -> Callable[[int], int]:
    """Return a function from a position in the view of `text` to that position in `text`."""
    starts, shifts = [], [0]
    for disguise in _DISGUISE.finditer(text):
        starts.append(disguise.start() - shifts[-1])
        shifts.append(shifts[-1] + len(disguise[0]) - 1)
    return lambda place: place + shifts[bisect_left(starts, place)]


def _plain(disguise: re.Match[str]) -> str:
    if disguise[1]:
        return HIDDEN
    written = disguise[0].lstrip("\\") or "\\"
    char = chr(int(written[1:], 16)) if len(written) > 1 else _ESCAPED.get(written, written)
    return "\ufffd" if "\ud800" <= char <= "\udfff" else PLAIN_FORMS.get(char, char)
