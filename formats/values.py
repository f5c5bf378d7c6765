"""Reads times and truth values as people and spreadsheets write them.

A value that is not recognised is returned unchanged, for the models to refuse. An ambiguous one raises ValueError.
"""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any, Literal

DateOrder = Literal["day-first", "month-first"]

# What people put in a cell that has no value. In a column of text, these may be somebody's words and are kept.
NO_VALUES = frozenset({"", "null", "\\n", "none", "n/a", "#n/a", "na", "-", "–", "—"})

_TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "是"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0", "0.0", "否"), False
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_CLOCK = (
    r"(?:[T ,]*(?P<half>上午|下午)? ?(?<!\d)(?P<hour>\d\d?)(?P<colon>[:.])(?P<minute>\d\d)"
    r"(?:(?P=colon)(?P<second>\d\d(?:[.,]\d+)?))?"
    r" ?(?P<meridiem>[AP]M)? ?(?P<utc>Z|UTC|GMT)?(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?)?"
)
_ROUNDED_ID = re.compile(r"\d([.,]\d+)?E\+\d\d")
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(?:Z|(?P<offset>[-+]\d\d:\d\d))?", re.ASCII)
_YEAR_LAST = re.compile(r"(?P<first>\d\d?)[-/.](?P<next>\d\d?)[-/.](?P<year>\d{4}|\d\d)(?!\d)")
_TIMES = [
    re.compile(date + _CLOCK, re.IGNORECASE)
    for date in (
        r"(?P<year>\d{4})[-/.年](?P<month>\d\d?)[-/.月](?P<day>\d\d?)日?",
        r"(?:[a-z]+, )?(?P<day>\d\d?)[- ](?P<month>[a-z]{3})[a-z]*[- ](?P<year>\d{4})",
        r"(?:[a-z]+, )?(?P<month>[a-z]{3})[a-z]*\.? (?P<day>\d\d?),? (?P<year>\d{4})",
    )
]


def plain_text(text: str) -> str:
    """Return the text with full-width digits and signs as ASCII, and with no outer spaces."""
    return unicodedata.normalize("NFKC", text).replace("−", "-").strip()


def is_rounded_id(text: str) -> bool:
    """Return whether the text is what a spreadsheet leaves of a long number, such as 1.23457E+17."""
    return "E+" in text and bool(_ROUNDED_ID.fullmatch(text))


def spelled_truth(value: Any) -> Any:
    return _TRUTHS.get(plain_text(str(value)).lower(), value) if isinstance(value, str | int | float) else value


def spelled_time(text: str, order: DateOrder | None = None) -> str | float:
    """Return ISO 8601 or a Unix time. `order` is that of the day and the month in the time's column, if known."""
    if iso := _ISO.fullmatch(text):
        return text.replace(" ", "T") if iso["offset"] else text
    text = " ".join(with_year_first(plain_text(text), order).split())
    if re.fullmatch(r"\d+([.,]\d+)?", text):
        return float(text.replace(",", "."))
    if re.fullmatch(r"\d([.,]\d{1,8})?E\+\d+", text):
        raise ValueError("a spreadsheet has rounded it. Export the column as text")
    if date := _YEAR_LAST.match(text):
        if date["first"].lstrip("0") == date["next"].lstrip("0") and len(date["year"]) == 4:
            order = "day-first"
        if not (order := _order_shown(date) or order):
            raise ValueError(
                "that does not tell the day from the month, and neither does the rest of its column. "
                "Write the year first, as in 2026-09-14, or read a file of events with --date-order"
            )
        text = with_year_first(text, order)
    match = next(filter(None, (pattern.fullmatch(text) for pattern in _TIMES)), None)
    return text if match is None else _date(match.groupdict()) + _clock(match.groupdict())


def has_year_last(value: object) -> bool:
    """Return whether a value is a date such as 9/3/2026, whose meaning may depend on its column."""
    return _year_last(value) is not None


def find_date_order(column: Iterable[object]) -> DateOrder | None:
    """Return the order that a column's dates show, unless they show both or neither."""
    orders = {_order_shown(date) for date in map(_year_last, column) if date} - {None}
    return orders.pop() if len(orders) == 1 else None


def with_year_first(value: Any, order: DateOrder | None) -> Any:
    """Rewrite a date such as 9/3/2026 as 2026-9-3, if the order is known and fits it."""
    if order is None or (date := _year_last(value)) is None:
        return value
    day, month = (date["first"], date["next"]) if order == "day-first" else (date["next"], date["first"])
    if int(month) > 12:
        return value
    return f"{'20' * (len(date['year']) == 2)}{date['year']}-{month}-{day}{date.string[date.end() :]}"


def _year_last(value: object) -> re.Match[str] | None:
    return _YEAR_LAST.match(plain_text(value)) if isinstance(value, str) else None


def _order_shown(date: re.Match[str]) -> DateOrder | None:
    """Return the only order that fits a date. 14/09/26 shows none, since it may also begin with its year."""
    first, following = int(date["first"]), int(date["next"])
    if first <= 12 < following:
        return "month-first"
    return "day-first" if first > 12 and len(date["year"]) == 4 else None


def _date(parts: dict[str, Any]) -> str:
    name = parts["month"].lower()
    month = int(name) if name.isdigit() else _MONTHS.index(name) + 1 if name in _MONTHS else 0
    return f"{parts['year']}-{month:02}-{int(parts['day']):02}"


def _clock(parts: dict[str, Any]) -> str:
    if parts["hour"] is None:
        return ""
    hour = int(parts["hour"])
    if (half := parts["meridiem"] or parts["half"]) and hour <= 12:
        hour = hour % 12 + (12 if half.upper() in ("PM", "下午") else 0)
    zone = "Z" if parts["utc"] else ""
    if parts["sign"]:
        zone = f"{parts['sign']}{int(parts['hours']):02}:{parts['minutes'] or '00'}"
    return f"T{hour:02}:{parts['minute']}:{parts['second'] or '00'}{zone}"
