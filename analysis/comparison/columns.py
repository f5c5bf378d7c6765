"""Reads the values of SQL expressions from ClickHouse into numpy arrays."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from canaryloop.store.database import Connection

# Left to itself, ClickHouse sends blocks of an eighth this size, and filters in two steps. Both are slower here.
_SETTINGS = "max_block_size = 65536, preferred_block_size_bytes = 0, optimize_move_to_prewhere = 0"

Columns = dict[str, NDArray[Any]]
"""Arrays of the same rows, by name. An unknown value is zero, and the mask `known_name(name)` is false on its row."""


def known_name(name: str) -> str:
    """Return the name of the mask of a column's known values. A column with no unknown value needs none."""
    return f"known: {name}"


def read_columns(
    connection: Connection, expressions: Mapping[str, str], source: str, parameters: Mapping[str, Any]
) -> Columns:
    """Return the values of named expressions, which must be numbers or Bools. `source` is the SQL from FROM on."""
    described = connection.records(f"DESCRIBE (SELECT {_listed(expressions.values())} {source})", **parameters)
    # The client would make a Python object of every value of a Bool, Nullable or LowCardinality column.
    plain: dict[str, str] = {}
    dtypes: dict[str, str] = {}
    for (name, sql), column in zip(expressions.items(), described, strict=True):
        kind = column["type"].rpartition("(")[2].rstrip(")")
        plain[name] = f"CAST(ifNull({sql}, 0) != 0, 'UInt8')" if kind == "Bool" else f"CAST(ifNull({sql}, 0), '{kind}')"
        dtypes[name] = kind.lower()
        if "Nullable" in column["type"]:
            plain[known_name(name)], dtypes[known_name(name)] = f"CAST(isNotNull({sql}), 'UInt8')", "bool"
    # A buffer grows in place as the blocks come, so the result is never held twice.
    buffers = {name: bytearray() for name in plain}
    for block in connection.stream(f"SELECT {_listed(plain.values())} {source} SETTINGS {_SETTINGS}", **parameters):
        for buffer, values in zip(buffers.values(), block, strict=True):
            buffer += np.asarray(values).tobytes()
    return {name: np.frombuffer(buffer, dtypes[name]) for name, buffer in buffers.items()}


def _listed(expressions: Iterable[str]) -> str:
    return ", ".join(f"{sql} AS value_{number}" for number, sql in enumerate(expressions))
