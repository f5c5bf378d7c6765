"""Reads one cell of an Excel workbook as its user sees it."""

import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from canaryloop.events import WrittenNumber

# A spreadsheet keeps 15 digits of a number.
_FIRST_ROUNDED = 10**15
_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-F])_")
_PLAIN_FORMAT = re.compile(r"(?P<whole>0+)(?:\.(?P<fraction>0+))?(?P<percent>%)?(?:_.)?")


def read_cell(cell: Any) -> str | WrittenNumber:
    """Return a text, or a number that also knows how it is shown. Raise ValueError if the cell's value is lost."""
    value = cell.value
    if cell.data_type == "e" and value != "#N/A":
        raise ValueError(f"holds the error {value}. Mend its formula, or empty the cell")
    if value is None or cell.data_type == "e":
        return ""
    if isinstance(value, str):
        return _ESCAPED_CONTROL.sub(lambda code: chr(int(code[1], 16)), value).strip()
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f} s"
    if isinstance(value, datetime) and value.time() == time() and "h" not in cell.number_format.lower():
        return str(value.date())
    if isinstance(value, date | time):
        return str(value)
    if not abs(value) < _FIRST_ROUNDED:
        raise ValueError("holds a number of over 15 digits, which a spreadsheet rounds. Enter the column as text")
    number = WrittenNumber(repr(value))
    number.text = _shown(Decimal(f"{value:.15g}"), cell.number_format)
    return number


def _shown(number: Decimal, number_format: str) -> str:
    """Return the number with the zeros and the percent sign of its format, as in 007 or 1.10. It is never rounded."""
    if (form := _PLAIN_FORMAT.fullmatch(number_format.partition(";")[0])) is None:
        return f"{number:f}"
    digits = abs(number * 100 if form["percent"] else number).normalize()
    whole, _, fraction = f"{digits:f}".partition(".")
    fraction = fraction.ljust(len(form["fraction"] or ""), "0")
    return (
        f"{'-' * (number < 0)}{whole.zfill(len(form['whole']))}{'.' * bool(fraction)}{fraction}{form['percent'] or ''}"
    )
