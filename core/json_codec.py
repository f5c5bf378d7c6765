"""Reads and writes the JSON that ends up in a stored text, id or hash, and so must never change between releases.

Any other JSON can use `msgspec.json` directly.
"""

import json
import math
from datetime import date, datetime, time
from typing import Any

import msgspec

_64_BITS = range(-(2**63), 2**64)
# Floats from this size on are written with an exponent, whose plus sign msgspec leaves out.
_FIRST_WITH_EXPONENT = 1e16
# An integer past 64 bits has at least 20 characters. Looking for those is many times quicker than a pattern.
_DIGITS_AS_ZEROS, _LONG_NUMBER = bytes.maketrans(b"-123456789", b"0" * 10), b"0" * 20

_encode_sorted = msgspec.json.Encoder(order="sorted").encode


def decode_json(text: bytes | str) -> Any:
    """Parse strict JSON, with integers past 64 bits as floats. Raise ValueError for anything else, or too deep."""
    try:
        raw = text.encode() if isinstance(text, str) else text
        value = msgspec.json.decode(raw)
        return json.loads(raw, parse_int=_read_integer) if _LONG_NUMBER in raw.translate(_DIGITS_AS_ZEROS) else value
    except (RecursionError, OverflowError) as error:
        raise ValueError(str(error)) from None


def canonical_json(value: object) -> str:
    """Return compact JSON with sorted keys, in which a value that JSON has no type for is a string.

    Raise ValueError if the value is too deep or has keys that cannot be sorted.
    """
    try:
        return _encode_sorted(_for_msgspec(value)).decode()
    except (TypeError, ValueError, RecursionError):
        pass
    try:
        # This also takes integers past 64 bits, keys that are numbers, and halves of surrogate pairs.
        return json.dumps(value, default=str, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    except (TypeError, RecursionError):
        raise ValueError("cannot be written as JSON") from None


def _read_integer(digits: str) -> int | float:
    return number if (number := int(digits)) in _64_BITS else float(number)


def _for_msgspec(value: object) -> object:
    """Return the value with whatever msgspec would spell in its own way spelled out."""
    if isinstance(value, str) or value is None:
        return value
    if isinstance(value, dict):
        return {key: item if isinstance(item, str) else _for_msgspec(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_for_msgspec(item) for item in value]
    if isinstance(value, int):
        if not _64_BITS.start <= value < _64_BITS.stop:
            raise ValueError
        return value
    if isinstance(value, float):
        number = float(value)
        return msgspec.Raw(repr(number)) if _FIRST_WITH_EXPONENT <= abs(number) < math.inf else number
    return value.isoformat() if isinstance(value, datetime | date | time) else str(value)
