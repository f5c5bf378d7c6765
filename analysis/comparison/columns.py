"""Reads the values of SQL expressions from ClickHouse into numpy arrays."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa
from numpy.typing import NDArray

from canaryloop.store.database import Connection

Columns = dict[str, NDArray[Any]]
"""Arrays of the same rows, by name. An unknown value is zero, and the mask `known_name(name)` is false on its row."""


def known_name(name: str) -> str:
    """Return the name of the mask of a column's known values. A column with no unknown value needs none."""
    return f"known: {name}"


def read_columns(
    connection: Connection, expressions: Mapping[str, str], source: str, parameters: Mapping[str, Any]
) -> Columns:
    """Return the values of named expressions, which must be numbers or Bools. `source` is the SQL from FROM on."""
    listed = ", ".join(f"{sql} AS value_{number}" for number, sql in enumerate(expressions.values()))
    table = connection.table(f"SELECT {listed} {source}", **parameters)
    columns: Columns = {}
    for name, column in zip(expressions, table.columns, strict=True):
        if column.null_count:
            columns[known_name(name)] = column.is_valid().to_numpy()
            column = column.fill_null(pa.scalar(0).cast(column.type))
        columns[name] = column.to_numpy()
    return columns
