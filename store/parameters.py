"""Fits long query parameters to a server, which takes 128 KiB of each (`http_max_field_value_size`)."""

import re
from collections.abc import Sequence
from typing import Any

from clickhouse_connect.driver.binding import format_bind_value

_LONGEST_BYTES = 120 * 1024
_DIVISIBLE = re.compile(r"\{(\w+):(String|Array\([^{}]*\))\}")


def divide_long_parameters(sql: str, parameters: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Send each long array or string in pieces, which the statement joins into the same constant again."""
    long = {name: pieces for name, value in parameters.items() if len(pieces := _pieces(value)) > 1}
    if not long:
        return sql, parameters
    divided = {name: value for name, value in parameters.items() if name not in long}

    def join(placeholder: re.Match[str]) -> str:
        name, kind = placeholder.groups()
        if name not in long:
            return placeholder[0]
        named = {f"{name}__{number}": piece for number, piece in enumerate(long[name])}
        divided.update(named)
        arguments = ", ".join(f"{{{each}:{kind}}}" for each in named)
        return f"{'concat' if kind == 'String' else 'arrayConcat'}({arguments})"

    return _DIVISIBLE.sub(join, sql), divided


def _pieces(value: Any) -> Sequence[Any]:
    if not isinstance(value, str | list) or len(value) < 2:
        return [value]
    if len(format_bind_value(value).encode()) <= _LONGEST_BYTES:
        return [value]
    half = len(value) // 2
    return [*_pieces(value[:half]), *_pieces(value[half:])]
