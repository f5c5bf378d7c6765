"""Keeps a text from being run or changed by the spreadsheet that opens it."""

import re

_FORMULA = r"[=+\-@＝＋－＠]"

CONVERTED_BY_SPREADSHEET = re.compile(rf"'*(?:{_FORMULA}|(?:[\d.(][\d ,./:%()e+-]*|true|false)\Z)", re.IGNORECASE)
"""What a spreadsheet would run as a formula, or turn into a number, a date or a truth value."""

DAMAGED_BY_SPREADSHEET = re.compile(rf"'*(?:[\s\x00-\x1f]*{_FORMULA}|[\t\r]|(?:0\d+|\d{{16,}})\Z)")
"""What it would run as a formula, even after blanks, and the ids of which it would drop digits."""


def as_text_cell(text: str, unsafe: re.Pattern[str] = CONVERTED_BY_SPREADSHEET) -> str:
    """Return the text, after an apostrophe if it is `unsafe`."""
    return "'" + text if unsafe.match(text) else text
