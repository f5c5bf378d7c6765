"""Converts the units of latency, cost and tokens, and suggests fields without leading to a wrong unit."""

import re
import shlex
from collections.abc import Collection
from decimal import Decimal
from typing import Any

from canaryloop.formats.names import fold, without_case_or_width
from canaryloop.ingest.events.names import FIELDS, likely_field


def _spellings(factors: dict[str, str]) -> dict[str, Decimal]:
    return {word: Decimal(factor) for words, factor in factors.items() for word in words.split()}


_LATENCY = _spellings(
    {
        "ms msec millis millisecond milliseconds 毫秒": "1",
        "s sec secs second seconds 秒": "1000",
        "us μs usec micros microsecond microseconds 微秒": "0.001",
        "ns nanos nanosecond nanoseconds 纳秒": "0.000001",
        "min mins minute minutes 分钟": "60000",
    }
)
_COST = _spellings({"usd dollar dollars 美元": "1", "cent cents 美分": "0.01", "micros microdollars": "0.000001"})
_TOKENS = _spellings({"token tokens": "1", "k ktokens thousand thousands 千": "1000"})
# By field, what a number in each unit is multiplied by.
UNITS = {"latency_ms": _LATENCY, "cost_usd": _COST} | {field: _TOKENS for field in FIELDS if field.endswith("_tokens")}

_OWN_UNITS = {"latency_ms": "is in milliseconds", "cost_usd": "is in US dollars"}
_OTHER_CURRENCIES = {"cny", "rmb", "yuan", "eur", "euro", "euros", "gbp", "jpy", "hkd", "twd", "sgd", "inr", "krw"}
_OTHER_CURRENCY_SIGN = re.compile("[¥￥€£]|人民币|(?<![美单])元")
_TRAILING_WORD = re.compile(r"(?<=\d) ?([^\W\d_]+)\Z")
_WORDS = re.compile(r"[A-Z]?[a-zµμ]+|[A-Z]+(?![a-z])|[毫微纳]?秒|分钟|美[元分]|千")


def split_unit(field: str, text: str) -> tuple[str, Decimal]:
    """Return a cell such as `3.5 s` without its unit, and what its number is multiplied by."""
    word = _TRAILING_WORD.search(text) if text[-1:].isalpha() else None
    if word and (factor := UNITS.get(field, {}).get(word[1].lower())):
        return text[: word.start()], factor
    return text, Decimal(1)


def in_unit(field: str, value: Any, unit: str) -> Any:
    """Return a value in `unit` in a form that the field's reader takes. A unit within the cell comes first."""
    if isinstance(value, str):
        # Only that reader knows the table's decimal mark.
        bare = value.strip().removesuffix(".")
        return f"{bare} {unit}" if bare[-1:].isdigit() and "$" not in bare else value
    if isinstance(value, int | float) and not isinstance(value, bool):
        return Decimal(repr(value)) * UNITS[field][unit]
    return value


def other_unit_in(name: str, field: str) -> str | None:
    """Return the unit that a column's name gives, as in `latency_s`, if that is not the field's own."""
    unit = _unit_in(name, field)
    return unit if unit and UNITS[field][unit] != 1 else None


def is_in_other_currency(name: str) -> bool:
    """Return whether a column's name gives a currency other than the US dollar, as `cost_cny` does."""
    words = {without_case_or_width(word) for word in _WORDS.findall(name)}
    return bool(words & _OTHER_CURRENCIES or _OTHER_CURRENCY_SIGN.search(name))


def nearest_field(name: str, valid: Collection[str], *, column: str | None) -> str:
    """Return a space and a sentence that names the valid field meant by an unknown one, or nothing if none is near.

    The sentence gives the field's unit where that may differ. `column` is where a file has the values, if `--map` can
    reach them.
    """
    if (near := _field_meant(name, valid)) is None:
        return ""
    unit = other_unit_in(name, near)
    if not unit and (near not in _OWN_UNITS or _unit_in(name, near)):
        return f' The nearest is "{near}".'
    sentence = f' The nearest is "{near}", which {_OWN_UNITS.get(near, "counts single tokens")}.'
    if column and column.isprintable() and (unit or near == "latency_ms"):
        option = shlex.quote(f"{near}={column}:{unit or 's'}")
        sentence += f" {'In a file, read it' if unit else 'In a file, read seconds'} with --map {option}."
    return sentence


def _unit_in(name: str, field: str) -> str | None:
    """Return the field's unit that a name ends with, or else one that it spells out, as `seconds_taken` does."""
    words = [without_case_or_width(word) for word in _WORDS.findall(name)]
    spelled_out = (word for word in words if word.endswith(("seconds", "secs", "cents")))
    return next((word for word in (*words[-1:], *spelled_out) if word in UNITS.get(field, ())), None)


def _field_meant(name: str, valid: Collection[str]) -> str | None:
    for field in sorted(UNITS.keys() & valid):
        if (unit := _unit_in(name, field)) and likely_field(fold(name).removesuffix(unit), valid) == field:
            return field
    return likely_field(name, valid)
