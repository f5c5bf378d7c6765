"""Numbers from ClickHouse as numpy arrays, fetched a block at a time so that no second copy of them all is held."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from canaryloop.analysis.statistics.rows import Flags, Indexes
from canaryloop.store.database import Connection

# Left to itself, ClickHouse sends blocks of an eighth this size, and filters in two steps. Both are slower here.
_SETTINGS = "max_block_size = 65536, preferred_block_size_bytes = 0, optimize_move_to_prewhere = 0"


@dataclass(frozen=True)
class Column:
    values: NDArray[Any]
    known: Flags | None = None
    """None if all are."""

    def at(self, places: Indexes) -> "Column":
        known = None if self.known is None or self.known.all() else self.known[places]
        return Column(self.values[places], None if known is None or known.all() else known)


Columns = dict[str, Column]


def read_columns(
    connection: Connection,
    expressions: Mapping[str, str],
    source: str,
    parameters: Mapping[str, Any],
    arrange: Callable[[NDArray[Any]], Indexes],
) -> Columns:
    """`source` is the SQL from FROM on. `arrange` gives each block its order, from the first column."""
    described = connection.records(f"DESCRIBE (SELECT {_listed(expressions.values())} {source})", **parameters)
    plain = [_plain_parts(sql, column["type"]) for sql, column in zip(expressions.values(), described, strict=True)]
    parts = [part for each in plain for part in each]
    select = f"SELECT {_listed(sql for sql, _ in parts)} {source}"
    # Room that is never written to takes no memory. The estimate is too low only if rows come in after it.
    room = sum(table["rows"] for table in connection.records(f"EXPLAIN ESTIMATE {select}", **parameters))
    arrays, count = [np.empty(room + room // 16, kind) for _, kind in parts], 0
    for block in connection.stream(f"{select} SETTINGS {_SETTINGS}", **parameters):
        places = arrange(np.asarray(block[0]))
        end = count + places.size
        if end > arrays[0].size:
            arrays = [np.resize(array, 2 * end) for array in arrays]
        for array, values in zip(arrays, block, strict=True):
            # With no `mode`, numpy writes to a copy first.
            np.asarray(values).view(array.dtype).take(places, out=array[count:end], mode="clip")
        count = end
    filled = (array[:count] for array in arrays)
    return {name: Column(*(next(filled) for _ in each)) for name, each in zip(expressions, plain, strict=True)}


def _plain_parts(sql: str, kind: str) -> list[tuple[str, str]]:
    """SQL and numpy's type for its values and, if it may be NULL, for where it is not.

    The client would make a Python object of every value of a Bool, Nullable or LowCardinality column.
    """
    bare = kind.rpartition("(")[2].rstrip(")")
    values = (f"CAST(ifNull({sql}, 0), '{'UInt8' if bare == 'Bool' else bare}')", bare.lower())
    return [values, (f"CAST(isNotNull({sql}), 'UInt8')", "bool")] if "Nullable" in kind else [values]


def _listed(expressions: Iterable[str]) -> str:
    return ", ".join(f"{sql} AS value_{number}" for number, sql in enumerate(expressions))
