"""Values as people and spreadsheets write them, turned into the forms that the event models take.

Each reader returns a value that it does not know unchanged, for the models to refuse. It raises ValueError where it
knows two meanings.
"""

import json
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from canaryloop.events import WrittenNumber
from canaryloop.ingest.names import word_named
from canaryloop.ingest.refusals import BadEvent, not_utf8, wrong_value

COUNTS = frozenset(
    {"input_tokens", "cached_input_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens", "revision"}
)
NUMBERS = COUNTS | {"latency_ms", "cost_usd", "value"}
STRUCTURES = frozenset({"tools", "evidence", "attributes"})

_TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "是"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0", "0.0", "否"), False
)
_PLAIN_NUMBER = re.compile(r"[-+]?(\d++\.?\d*|\.\d+)(e[-+]?\d{1,3})?|[-+]?(nan|inf|infinity)", re.IGNORECASE)
_MARKED_NUMBER = {
    ".": re.compile(r"[-+]?([1-9]\d{0,2}([, '’]\d{3})+|\d*)(\.\d*)?(e[-+]?\d+)?", re.IGNORECASE),
    ",": re.compile(r"[-+]?([1-9]\d{0,2}([. '’]\d{3})+|\d*)(,\d*)?(e[-+]?\d+)?", re.IGNORECASE),
}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_CLOCK = (
    r"(?:[T ,]*(?P<half>上午|下午)? ?(?<!\d)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r" ?(?P<meridiem>[AP]M)? ?(?P<utc>Z|UTC|GMT)?(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?)?"
)
_TIMES = [
    re.compile(date + _CLOCK, re.IGNORECASE)
    for date in (
        r"(?P<year>\d{4})[-/.年](?P<month>\d\d?)[-/.月](?P<day>\d\d?)日?",
        r"(?P<first>\d\d?)[-/.](?P<next>\d\d?)[-/.](?P<year>\d{4})",
        r"(?:[a-z]+, )?(?P<day>\d\d?)[- ](?P<month>[a-z]{3})[a-z]*[- ](?P<year>\d{4})",
        r"(?:[a-z]+, )?(?P<month>[a-z]{3})[a-z]*\.? (?P<day>\d\d?),? (?P<year>\d{4})",
    )
]
_SURROGATE = re.compile("[\ud800-\udfff]")
_DECODER = json.JSONDecoder(parse_float=WrittenNumber, strict=False)


def parse_record(text: bytes) -> Any:
    """Parse one JSON text, keeping its numbers as they were written."""
    try:
        return _DECODER.decode(text.decode("utf-8-sig").strip().removesuffix(","))
    except UnicodeDecodeError:
        raise not_utf8() from None
    except json.JSONDecodeError as error:
        fault = f"{error.msg.removesuffix(' at')} at character {error.pos + 1}"
        raise BadEvent("unreadable", f"The event is not valid JSON, or is cut off: {fault}.") from None
    except ValueError:
        raise BadEvent("unreadable", "The event holds a number with thousands of digits.") from None


def mend_text(value: Any) -> Any:
    """Replace halves of surrogate pairs, which a sender leaves when it cuts a string within an emoji."""
    if isinstance(value, str):
        return value if value.isascii() else _SURROGATE.sub("\ufffd", value)
    if isinstance(value, dict):
        return {mend_text(name): mend_text(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [mend_text(item) for item in value]
    return value


def respell(event: dict[str, Any], decimal_mark: str | None) -> None:
    """Rewrite an event's values in place. `decimal_mark` is the one that its table is known to use."""
    for field, value in event.items():
        try:
            if field in NUMBERS:
                event[field] = _number(field, value, decimal_mark)
            elif field == "completed":
                event[field] = _truth(value)
            elif not isinstance(value, str):
                continue
            elif field == "time":
                event[field] = spelled_time(value)
            elif field == "kind":
                event[field] = word_named(value) or value
            elif field in STRUCTURES:
                event[field] = _structure(value)
        except ValueError as fault:
            raise wrong_value(field, value, fault) from None


def find_decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that a table's numbers show it to use, unless they show both or neither."""
    marks = {next(iter(readings)) for cell in cells if len(readings := _readings(_bare(cell))) == 1}
    return marks.pop() if len(marks) == 1 else None


def _bare(text: str) -> str:
    return unicodedata.normalize("NFKC", text).replace("−", "-").strip()


def _readings(text: str) -> dict[str, Decimal]:
    """What a text means with each decimal mark that fits it."""
    readings = {}
    for mark, pattern in _MARKED_NUMBER.items():
        if pattern.fullmatch(text):
            plain = re.sub(rf"[^-+\deE{mark}]", "", text).replace(mark, ".")
            if _PLAIN_NUMBER.fullmatch(plain):
                readings[mark] = Decimal(plain)
    return readings


def _number(field: str, value: Any, decimal_mark: str | None) -> Any:
    if isinstance(value, str):
        if not (text := _bare(value)):
            return None
        if field == "value" and text.lower() in _TRUTHS:
            return _TRUTHS[text.lower()]
        if field == "cost_usd":
            text = text.strip("$ ")
        if (number := _parse_number(text, decimal_mark, whole=field in COUNTS)) is None:
            return value
        value = number
    if isinstance(value, Decimal | float):
        is_count = field in COUNTS and Decimal(value).is_finite() and -(2**64) < value < 2**64 and value == int(value)
        return int(value) if is_count else float(value)
    return value


def _parse_number(text: str, decimal_mark: str | None, *, whole: bool) -> Decimal | None:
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


def _truth(value: Any) -> Any:
    return _TRUTHS.get(str(value).strip().lower(), value) if isinstance(value, str | int | float) else value


def _structure(text: str) -> Any:
    try:
        return mend_text(_DECODER.decode(text)) if text.strip() else None
    except ValueError:
        raise ValueError('should be JSON, such as ["a", "b"] for a list or {"a": "b"} for attributes') from None


def spelled_time(text: str) -> str | float:
    """ISO 8601 or a Unix time, from the ways in which people write either."""
    text = " ".join(_bare(text).split())
    if re.fullmatch(r"\d+([.,]\d+)?", text):
        return float(text.replace(",", "."))
    if re.fullmatch(r"\d([.,]\d{1,8})?E\+\d+", text):
        raise ValueError("a spreadsheet has rounded it. Export the column as text")
    match = next(filter(None, (pattern.fullmatch(text) for pattern in _TIMES)), None)
    return text if match is None else _date(match.groupdict()) + _clock(match.groupdict())


def _date(parts: dict[str, Any]) -> str:
    if "first" in parts:
        month, day = sorted((int(parts["first"]), int(parts["next"])))
        if month != day and day <= 12:
            raise ValueError("that does not tell the day from the month. Write the year first, as in 2026-09-14")
    else:
        name = parts["month"].lower()
        month = int(name) if name.isdigit() else _MONTHS.index(name) + 1 if name in _MONTHS else 0
        day = int(parts["day"])
    return f"{parts['year']}-{month:02}-{day:02}"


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
