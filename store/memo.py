"""Spares a reading while the tables that it read are unchanged. Even a query of a few rows takes milliseconds."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeVar

from canaryloop.store.database import Connection

_Result = TypeVar("_Result")
_MOST_KEYS = 256

Sizes = Mapping[str, tuple[int, int]]


def table_sizes(connection: Connection) -> Sizes:
    """Rows and bytes, which any process's insert changes. Take them before the readings that they are to vouch for."""
    rows = connection.rows("SELECT name, total_rows, total_bytes FROM system.tables WHERE database = currentDatabase()")
    return {name: (count, size) for name, count, size in rows}


class Memo:
    """For one database. Any thread may call it, and none may change a result."""

    def __init__(self) -> None:
        self._results: dict[Hashable, tuple[object, Any]] = {}

    def recall(self, key: Hashable, sizes: Sizes, tables: tuple[str, ...], read: Callable[[], _Result]) -> _Result:
        state = [sizes[table] for table in tables]
        known = self._results.get(key)
        if known is None or known[0] != state:
            if len(self._results) >= _MOST_KEYS:
                self._results.clear()
            known = self._results[key] = (state, read())
        result: _Result = known[1]
        return result
