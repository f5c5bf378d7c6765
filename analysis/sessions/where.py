"""Reads and describes the option `where`, which limits a comparison to some values of some fields."""

import json
from collections.abc import Iterator, Mapping
from typing import Annotated

from pydantic import BeforeValidator

COLUMNS = ("scenario", "user_role", "model")
"""The fields of turns and sessions that are columns. Any other name is an attribute's."""

ATTRIBUTE_PREFIX = "attributes."
_ALIASES = {"role": "user_role"}
_MOST_FIELDS = 16
_MOST_VALUES = 100
_LONGEST = 1000


def read_where(given: object) -> dict[str, tuple[str, ...]]:
    """Return the values of each field, sorted, so that one filter is equal to itself however it was written."""
    values: dict[str, set[str]] = {}
    for field, value in _pairs(given):
        values.setdefault(_field(field), set()).add(_value(field, value))
    if len(values) > _MOST_FIELDS or sum(map(len, values.values())) > _MOST_VALUES:
        raise ValueError(f"should name at most {_MOST_FIELDS} fields and {_MOST_VALUES} values")
    return {field: tuple(sorted(values[field])) for field in sorted(values)}


Where = Annotated[dict[str, tuple[str, ...]], BeforeValidator(read_where)]


def describe_where(where: Mapping[str, tuple[str, ...]]) -> str:
    """Return the filter in words, such as `scenario is 'a' or 'b' and user_role is 'admin'`."""
    return " and ".join(f"{field} is {' or '.join(map(repr, values))}" for field, values in where.items())


def attribute_field(name: str) -> str:
    """Return how `where` names an attribute: with its prefix only if it would otherwise be read as another field."""
    is_ambiguous = name in COLUMNS or name in _ALIASES or name.startswith(ATTRIBUTE_PREFIX)
    return ATTRIBUTE_PREFIX + name if is_ambiguous else name


def _pairs(given: object) -> Iterator[tuple[object, object]]:
    """Yield each field and value of a filter that is given as a mapping, as JSON, as FIELD=VALUE or as a list."""
    if isinstance(given, Mapping):
        for field, values in given.items():
            yield from ((field, value) for value in (values or [""] if isinstance(values, list | tuple) else [values]))
    elif isinstance(given, list | tuple) and all(isinstance(part, str | Mapping) for part in given):
        for part in given:
            yield from _pairs(part)
    elif isinstance(given, str) and given.lstrip().startswith("{"):
        try:
            # A query parameter that is repeated arrives joined by commas.
            yield from _pairs(json.loads(f"[{given}]"))
        except (json.JSONDecodeError, RecursionError):
            raise ValueError('starts like JSON, so it should be a mapping such as {"scenario": "refund"}') from None
    elif isinstance(given, str):
        for item in filter(None, map(str.strip, given.split(","))):
            field, equals, value = item.partition("=")
            if not equals:
                raise ValueError(
                    f"should be FIELD=VALUE, which {item!r} is not. Repeat the field for each of its values, "
                    'and give a value that has a comma as JSON: {"city": "Austin, TX"}'
                )
            yield field, value.strip()
    elif given is not None:
        raise ValueError('should be FIELD=VALUE, or a mapping such as {"scenario": ["refund", "billing"]}')


def _field(given: object) -> str:
    """Return the canonical spelling of a field."""
    field = given.strip() if isinstance(given, str) else ""
    bare = field.removeprefix(ATTRIBUTE_PREFIX)
    if not bare:
        raise ValueError("should name a field before each value: scenario, user_role, model or an attribute")
    if bare.endswith(("!", "<", ">", "~")):
        raise ValueError(f"can only choose equal values, so {bare[-1] + '='!r} is not understood")
    _check_text(field)
    return _ALIASES.get(field, field) if bare == field else attribute_field(bare)


def _value(field: object, given: object) -> str:
    """Return a value as text. An empty one is refused, since that is what a shell makes of an unset variable."""
    value = json.dumps(given) if isinstance(given, bool | int) else given
    if not isinstance(value, str) or not value.strip():
        raise ValueError(f"should give {field!r} a text that is not empty, or a list of such texts")
    _check_text(value)
    return value


def _check_text(text: str) -> None:
    if len(text) > _LONGEST:
        raise ValueError(f"should have no field or value of more than {_LONGEST:,} characters")
    if text.encode(errors="replace").decode() != text:
        raise ValueError("should be valid Unicode")
