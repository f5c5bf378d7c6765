"""Writes times for the pages with their zone, and reads a time that a reader typed or copied from a page."""

import re
from datetime import UTC, datetime, timedelta, tzinfo

from canaryloop.errors import InputError
from canaryloop.events import read_time

_SHOWN_ZONE = re.compile(r" ?UTC(?P<offset>[+-]\d\d:\d\d)?\Z")
_TO_THE_MINUTE = re.compile(r"[\d-]+[T ]\d\d:\d\d(Z|[+-][\d:]+)?")
_REST_OF_MINUTE = timedelta(minutes=1, microseconds=-1)


def time_text(time: datetime, zone: tzinfo = UTC) -> str:
    """Return a time such as `2026-09-14 16:00 UTC+08:00`. Unlike `CST`, an offset has only one meaning."""
    try:
        local = time.astimezone(zone)
    except OverflowError:
        local = time.astimezone(UTC)
    offset = f"{local:%z}"
    return f"{local:%Y-%m-%d %H:%M} UTC" + (f"{offset[:3]}:{offset[3:5]}" if local.utcoffset() else "")


def with_offset(typed: str) -> str:
    """Return a time that was copied from a page with its zone as ISO 8601 spells it. Any other is left as it is."""
    return _SHOWN_ZONE.sub(lambda found: found["offset"] or "Z", typed.strip())


def read_typed_time(label: str, typed: str, zone: tzinfo) -> datetime:
    """Return the time, which is in `zone` unless it names another. Raise InputError, naming the field by `label`.

    A time with no seconds means the end of that minute, so that it covers everything that a page shows at that time.
    """
    text = with_offset(typed)
    try:
        time = read_time(text, zone)
        return time + _REST_OF_MINUTE if _TO_THE_MINUTE.fullmatch(text) else time
    except (ValueError, OverflowError) as error:
        fault = "should be a time such as 2026-09-14 16:00" if "ISO" in str(error) else str(error)
        raise InputError(f"“{label}” {fault}. It was {typed!r}.") from None
