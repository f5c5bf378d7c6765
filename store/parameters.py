"""Splits long query parameters for a server, which takes 128 KiB of each (`http_max_field_value_size`)."""

import re
from typing import Any

from clickhouse_connect.driver.binding import format_bind_value

_LONGEST_BYTES = 120 * 1024
_DIVISIBLE = re.compile(r"\{(\w+):(String|Array\([^{}]*\))\}")


def divide_long_parameters(sql: str, parameters: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Return the statement and its parameters, with each long array or string in pieces that the SQL joins again."""
    long = {name for name, value in parameters.items() if _is_long(value)}
    if not long:
        return sql, parameters
    divided = {name: value for name, value in parameters.items() if name not in long}

    def join(placeholder: re.Match[str]) -> str:
        name, kind = placeholder.groups()
        if name not in long:
            return placeholder[0]
        return _in_pieces(name, kind, parameters[name], divided)

    return _DIVISIBLE.sub(join, sql), divided


def _in_pieces(name: str, kind: str, value: Any, divided: dict[str, Any]) -> str:
    """Return an SQL expression for the value, and add the parameters that it uses to `divided`."""
    if not _is_long(value):
        divided[name] = value
        return f"{{{name}:{kind}}}"
    if len(value) == 1:
        return f"[{_in_pieces(f'{name}__0', kind.removeprefix('Array(').removesuffix(')'), value[0], divided)}]"
    half = len(value) // 2
    first = _in_pieces(f"{name}__0", kind, value[:half], divided)
    second = _in_pieces(f"{name}__1", kind, value[half:], divided)
    return f"{'concat' if kind == 'String' else 'arrayConcat'}({first}, {second})"


def _is_long(value: Any) -> bool:
    return isinstance(value, str | list) and len(format_bind_value(value).encode()) > _LONGEST_BYTES
