"""Converts values as people and spreadsheets write them to the forms that the event models take.

A value that is not recognised is left unchanged, for the models to refuse. An ambiguous one raises ValueError.
"""

import json
import re
from decimal import Decimal
from typing import Any

from canaryloop.events import DEEPEST
from canaryloop.formats.json_text import mend_text, parse_json
from canaryloop.formats.numbers import parse_number
from canaryloop.formats.values import plain_text, spelled_time, spelled_truth
from canaryloop.ingest.events.names import word_named
from canaryloop.ingest.events.refusals import BadEvent, wrong_value
from canaryloop.ingest.events.units import split_unit

COUNTS = frozenset(
    {"input_tokens", "cached_input_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens", "revision"}
)
NUMBERS = COUNTS | {"latency_ms", "cost_usd", "value"}
STRUCTURES = frozenset({"tools", "evidence", "attributes"})

_RESPELLED = NUMBERS | STRUCTURES | {"completed", "time", "kind"}
_PLAIN_NUMBER = re.compile(r"[0-9]{1,15}(\.[0-9]+)?")


def parse_record(text: bytes) -> Any:
    """Parse one JSON text, keeping its numbers as they were written."""
    try:
        return parse_json(text)
    except UnicodeDecodeError:
        reason = "The text is not UTF-8, or is cut off within a character. Save it as UTF-8."
        raise BadEvent("unreadable", reason) from None
    except json.JSONDecodeError as error:
        fault = f"{error.msg.removesuffix(' at')} at character {error.pos + 1}"
        raise BadEvent("unreadable", f"The event is not valid JSON, or is cut off: {fault}.") from None
    except ValueError:
        raise BadEvent("unreadable", "The event holds a number with thousands of digits.") from None


def respell(event: dict[str, Any], decimal_mark: str | None) -> None:
    """Rewrite an event's values in place. `decimal_mark` is the one that its table is known to use."""
    for field, value in event.items():
        if field not in _RESPELLED:
            continue
        try:
            if field in NUMBERS:
                event[field] = _number(field, value, decimal_mark)
            elif field == "completed":
                event[field] = spelled_truth(value)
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


def bare_number(field: str, cell: str) -> tuple[str, Decimal]:
    """Return a cell's number without its unit, and what that unit multiplies it by."""
    text, factor = split_unit(field, plain_text(cell))
    return text.strip("$ ") if field == "cost_usd" else text, factor


def _number(field: str, value: Any, decimal_mark: str | None) -> Any:
    if isinstance(value, str):
        if not value.strip():
            return None
        if field == "value" and isinstance(truth := spelled_truth(value), bool):
            return truth
        if plain := _PLAIN_NUMBER.fullmatch(value):
            if not plain[1]:
                return int(value) if field in COUNTS else float(value)
            if decimal_mark in (None, ".") and field not in COUNTS:
                return float(value)
        text, factor = bare_number(field, value)
        if (number := parse_number(text, decimal_mark, whole=field in COUNTS and factor == 1)) is None:
            return value
        value = number if factor == 1 else number * factor
    if isinstance(value, Decimal | float):
        is_count = field in COUNTS and Decimal(value).is_finite() and -(2**64) < value < 2**64 and value == int(value)
        return int(value) if is_count else float(value)
    return value


def _structure(text: str) -> Any:
    try:
        value = parse_json(text) if text.strip() else None
        # Only an escape can give half a surrogate pair. Mending also finds a value that is too deep to walk.
        return mend_text(value) if "\\u" in text or text.count("[") + text.count("{") > DEEPEST else value
    except ValueError:
        raise ValueError('should be JSON, such as ["a", "b"] for a list or {"a": "b"} for attributes') from None
