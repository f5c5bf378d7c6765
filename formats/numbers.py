"""Reads numbers with decimal commas and thousands separators."""

import re
from collections.abc import Iterable
from decimal import Decimal

_PLAIN_NUMBER = re.compile(r"[-+]?(\d++\.?\d*|\.\d+)(e[-+]?\d{1,3})?|[-+]?(nan|inf|infinity)", re.IGNORECASE)
# A number has thousands separators or an exponent, and never both.
_MARKED_NUMBER = {
    ".": re.compile(r"[-+]?([1-9]\d{0,2}([, '’]\d{3})+(\.\d*)?|\d*(\.\d*)?(e[-+]?\d+)?)", re.IGNORECASE),
    ",": re.compile(r"[-+]?([1-9]\d{0,2}([. '’]\d{3})+(,\d*)?|\d*(,\d*)?(e[-+]?\d+)?)", re.IGNORECASE),
}


def parse_number(text: str, decimal_mark: str | None, *, whole: bool) -> Decimal | None:
    """Return the number that a text spells, or None. Raise ValueError if it is ambiguous.

    `decimal_mark` is the one that its table uses, "?" if that may be either, and None if nothing suggests a comma.
    """
    if decimal_mark in (None, ".") and _PLAIN_NUMBER.fullmatch(text):
        return Decimal(text)
    readings = _readings(text)
    if decimal_mark in readings:
        return readings[decimal_mark]
    meanings = {number for number in readings.values() if not whole or number == number.to_integral_value()}
    if len(meanings) > 1:
        low, high = sorted(meanings)
        raise ValueError(f"that may mean {low.normalize():f} or {high:f}. Write it without a thousands separator")
    return meanings.pop() if meanings else None


def find_decimal_mark(numbers: Iterable[str]) -> str | None:
    """Return the mark that a table's numbers show it to use, unless they show both or neither."""
    marks = {next(iter(readings)) for number in numbers if len(readings := _readings(number)) == 1}
    return marks.pop() if len(marks) == 1 else None


def _readings(text: str) -> dict[str, Decimal]:
    """Return what a text means with each decimal mark that fits it."""
    readings = {}
    for mark, pattern in _MARKED_NUMBER.items():
        if pattern.fullmatch(text):
            plain = re.sub(rf"[^-+\deE{mark}]", "", text).replace(mark, ".")
            if _PLAIN_NUMBER.fullmatch(plain):
                readings[mark] = Decimal(plain)
    return readings
