"""Copies whatever the application gives into plain JSON, at once, so that a later change to it is not sent."""

from __future__ import annotations

import dataclasses
import hashlib
import itertools
import json
import math
import numbers
import os
import time
from collections import deque
from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Any

import msgspec

LONGEST_TEXT = 100_000
LARGEST_NUMBER = 2**63 - 1
CUT_MARK = "… [cut]"
# Under the service's default limit for an event on Kafka, and under nginx's for a body.
_LARGEST_EVENT_BYTES = 900_000
_MOST_ITEMS = 2000
_DEEPEST = 20
_LONGEST_STEP_BACK_MICROSECONDS = 60_000_000

_to_json = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode
_last_microsecond = 0
_seed, _serial = os.urandom(16), itertools.count()


def now() -> float:
    """Return Unix seconds that rise with each call even on a coarse clock, since the later of two votes stands."""
    global _last_microsecond
    microsecond = time.time_ns() // 1000
    if 0 <= _last_microsecond - microsecond < _LONGEST_STEP_BACK_MICROSECONDS:
        microsecond = _last_microsecond + 1
    _last_microsecond = microsecond
    return microsecond / 1e6


def new_id() -> str:
    """Return an id that is as good as random. `os.urandom` would release the GIL, and then wait to get it back.

    The process id tells forks apart, and the time tells apart those that get the same id.
    """
    unique = b"%b %d %d %d" % (_seed, os.getpid(), time.time_ns(), next(_serial))
    return hashlib.blake2s(unique, digest_size=16, usedforsecurity=False).hexdigest()


def snapshot(value: object) -> Any:
    """Return a copy of bounded size that JSON can hold. It never raises, and never advances an iterator."""
    if value is None or (type(value) is str and len(value) <= LONGEST_TEXT):
        return value
    if type(value) is dict and len(value) <= _MOST_ITEMS and _is_flat(fields := value.copy()):
        return fields
    return _copy(value, _DEEPEST, [_MOST_ITEMS])


def _is_flat(fields: dict[Any, Any]) -> bool:
    """Return whether all values are immutable and can be sent as they are, which spares a call for each."""
    for name, value in fields.items():
        kind = type(value)
        if kind is str:
            plain = len(value) <= LONGEST_TEXT
        elif kind is int or kind is float:
            plain = abs(value) <= LARGEST_NUMBER
        else:
            plain = value is None or kind is bool
        if not plain or type(name) is not str:
            return False
    return True


def label(value: object) -> str:
    return "" if value is None else _as_text(snapshot(value))


def encode(event: dict[str, Any]) -> bytes:
    """Return one line of JSON. An event that is too large has its texts cut, so that it still counts."""
    line = _line(event)
    for longest in (8000, 500, 20):
        if len(line) <= _LARGEST_EVENT_BYTES:
            break
        line = _line(_shortened(event, longest))
    return line


def _line(event: dict[str, Any]) -> bytes:
    try:
        return msgspec.json.encode(event)
    except (TypeError, ValueError):
        # The slower encoder takes half a surrogate pair, and a field's name that is no plain `str`.
        return _to_json(event).encode(errors="replace")


def _copy(value: Any, depth: int, room: list[int]) -> Any:
    """Copy a value. `room` holds how many more items may be copied, and with `depth` it ends a cycle."""
    kind = type(value)
    if kind is str:
        return value if len(value) <= LONGEST_TEXT else _cut(value, LONGEST_TEXT)
    if value is None or kind is bool:
        return value
    try:
        if kind is int:
            return value if value.bit_length() <= 64 else str(value)
        if kind is float:
            return value if math.isfinite(value) else str(value)
        if not depth:
            return CUT_MARK
        if kind is dict:
            fields = {}
            for key, item in value.copy().items() if len(value) <= _MOST_ITEMS else value.items():
                room[0] -= 1
                if room[0] < 0:
                    fields[CUT_MARK] = CUT_MARK
                    break
                fields[key if type(key) is str else _as_text(_copy(key, depth - 1, room))] = _copy(
                    item, depth - 1, room
                )
            return fields
        if kind is list or kind is tuple:
            items = []
            for item in value:
                room[0] -= 1
                if room[0] < 0:
                    items.append(CUT_MARK)
                    break
                items.append(_copy(item, depth - 1, room))
            return items
        return _copy(_simpler(value), depth - 1, room)
    except Exception:
        return f"<{kind.__name__}>"


def _simpler(value: Any) -> object:
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, (numbers.Real, Decimal)):
        return float(value)
    if isinstance(value, (bytes, bytearray)):
        return value[: 4 * LONGEST_TEXT + 4].decode(errors="replace")
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, BaseException):
        return describe(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, (list, tuple, deque)):
        return list(value)
    if isinstance(value, (set, frozenset)):
        return sorted(value, key=str)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(type(value), "model_dump"):
        return value.model_dump()
    return str(value)


def describe(error: BaseException) -> str:
    try:
        message = str(error)
    except Exception:
        message = ""
    return _cut(f"{type(error).__name__}: {message}" if message else type(error).__name__, LONGEST_TEXT)


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else _to_json(value)


def _cut(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[: longest - len(CUT_MARK)] + CUT_MARK


def _shortened(event: dict[str, Any], longest: int) -> dict[str, Any]:
    def cut(fields: dict[str, Any], *names: str) -> dict[str, Any]:
        texts = {name: _cut(_as_text(fields[name]), longest) for name in names if fields.get(name) is not None}
        return fields | texts

    event = cut(event, "question", "answer", "error", "sql", "text")
    if isinstance(passages := event.get("evidence"), list):
        event["evidence"] = [_cut(_as_text(passage), longest) for passage in passages]
    if isinstance(calls := event.get("tools"), list):
        event["tools"] = [cut(call, "args", "result", "error") if isinstance(call, dict) else call for call in calls]
    if isinstance(attributes := event.get("attributes"), dict):
        event["attributes"] = cut(attributes, *attributes)
    return event
