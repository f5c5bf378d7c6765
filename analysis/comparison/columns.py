"""Numbers from ClickHouse as numpy arrays, fetched a block at a time so that no second copy of them all is held."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from canaryloop.analysis.statistics.arrays import Flags, Indexes
from canaryloop.store.database import Connection

# Left to itself, ClickHouse sends blocks of an eighth this size, and filters in two steps. Both are slower here.
_SETTINGS = "max_block_size = 65536, preferred_block_size_bytes = 0, optimize_move_to_prewhere = 0"


@dataclass(frozen=True)
class Columns:
    """Values of the same rows, by name. One that may be unknown is zero there, and has a column `known_name(name)`."""

    _arrays: dict[str, NDArray[Any]]
    _bits: Mapping[str, tuple[str, int]] = field(default_factory=dict)
    """The flags that are packed eight to a byte, which makes them as quick to move as one: their array and mask."""

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self._bits:
            return self._arrays[name]
        array, mask = self._bits[name]
        flags: Flags = self._arrays[array] & mask != 0
        return flags

    def __contains__(self, name: str) -> bool:
        return name in self._arrays or name in self._bits

    def known(self, name: str) -> Flags | None:
        """Return a mask of the rows whose value is known, or None if every value is."""
        if (name := known_name(name)) not in self:
            return None
        known = self[name]
        return None if known.all() else known

    def pop(self, name: str) -> NDArray[Any]:
        """Of a column of numbers."""
        return self._arrays.pop(name)

    def put(self, name: str, values: NDArray[Any]) -> None:
        self._arrays[name] = values

    def at(self, places: Indexes, *, without: str | None = None) -> "Columns":
        kept = {name: array.take(places) for name, array in self._arrays.items() if name != without}
        return Columns(kept, self._bits)

    def keep(self, places: Indexes) -> None:
        """One array at a time, so that each frees the memory for the next."""
        for name in self._arrays:
            self._arrays[name] = self._arrays[name].take(places)


def known_name(name: str) -> str:
    return f"known: {name}"


def read_columns(
    connection: Connection,
    expressions: Mapping[str, str],
    source: str,
    parameters: Mapping[str, Any],
    arrange: Callable[[NDArray[Any]], Indexes],
) -> Columns:
    """`source` is the SQL from FROM on. `arrange` gives each block its order, from the first column of numbers."""
    described = connection.records(f"DESCRIBE (SELECT {_listed(expressions.values())} {source})", **parameters)
    numbers, flags = _plain(expressions, [column["type"] for column in described])
    packed, bits = _packed(flags)
    numbers |= packed
    select = f"SELECT {_listed(f'CAST({sql}, {kind!r})' for sql, kind in numbers.values())} {source}"
    # Room that is never written to takes no memory. The estimate is too low only if rows come in after it.
    room = sum(table["rows"] for table in connection.records(f"EXPLAIN ESTIMATE {select}", **parameters))
    arrays, count = [np.empty(room + room // 16, kind.lower()) for _, kind in numbers.values()], 0
    for block in connection.stream(f"{select} SETTINGS {_SETTINGS}", **parameters):
        places = arrange(np.asarray(block[0]))
        end = count + places.size
        if end > arrays[0].size:
            arrays = [np.resize(array, 2 * end) for array in arrays]
        for array, values in zip(arrays, block, strict=True):
            # With no `mode`, numpy writes to a copy first.
            np.asarray(values).view(array.dtype).take(places, out=array[count:end], mode="clip")
        count = end
    return Columns({name: array[:count] for name, array in zip(numbers, arrays, strict=True)}, bits)


def _plain(expressions: Mapping[str, str], kinds: list[str]) -> tuple[dict[str, tuple[str, str]], dict[str, str]]:
    """The numbers' SQL and type, and the flags' SQL.

    The client would make a Python object of every value of a Bool, Nullable or LowCardinality column.
    """
    numbers, flags = {}, {}
    for (name, sql), kind in zip(expressions.items(), kinds, strict=True):
        if (bare := kind.rpartition("(")[2].rstrip(")")) == "Bool":
            flags[name] = f"ifNull({sql}, 0)"
        else:
            numbers[name] = f"ifNull({sql}, 0)", bare
        if "Nullable" in kind:
            flags[known_name(name)] = f"isNotNull({sql})"
    return numbers, flags


def _packed(flags: Mapping[str, str]) -> tuple[dict[str, tuple[str, str]], dict[str, tuple[str, int]]]:
    """The bytes' SQL and type, and each flag's byte and mask."""
    terms: dict[str, list[str]] = {}
    bits = {}
    for number, (name, sql) in enumerate(flags.items()):
        byte, bit = f"flags: {number // 8}", number % 8
        terms.setdefault(byte, []).append(f"bitShiftLeft({sql} != 0, {bit})")
        bits[name] = byte, 1 << bit
    return {byte: (reduce("bitOr({}, {})".format, each), "UInt8") for byte, each in terms.items()}, bits


def _listed(expressions: Iterable[str]) -> str:
    return ", ".join(f"{sql} AS value_{number}" for number, sql in enumerate(expressions))
