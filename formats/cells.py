"""Keeps a text from being run or changed by the spreadsheet that opens it."""

import re

CONVERTED_BY_SPREADSHEET = re.compile(r"'*(?:[=+\-@＝＋－＠]|(?:[\d.(][\d ,./:%()e+-]*|true|false)\Z)", re.IGNORECASE)
"""What a spreadsheet would run as a formula, or turn into a number, a date or a truth value."""


def as_text_cell(text: str) -> str:
    """Return the text, after an apostrophe if a spreadsheet would otherwise convert it."""
    return "'" + text if CONVERTED_BY_SPREADSHEET.match(text) else text
