"""Keeps a few numbers of every item in memory, so that ranking the queue does not read all of it for each page.

Each reading asks ClickHouse what has been written since, so any number of processes agree.
"""

import threading

import numpy as np
import pyarrow as pa

from canaryloop.review.models import EXPIRED
from canaryloop.review.queue.reasons import BY_HAND
from canaryloop.store.database import Connection

RANKING = f"""
    severity * log2(1 + users) * (question != '{EXPIRED}') AS worth,
    if(length(versions) = 1 AND sample_week = '' AND NOT has(reasons, '{BY_HAND}'), latest_version, '') AS only_version
"""

_STAMPS = "SELECT DISTINCT toUnixTimestamp64Micro(settled) AS stamp FROM items"
_WRITTEN_SINCE = f"""
    SELECT
        id, agent, versions, reasons, scenarios, size, latest_version, first_seen, sample_week, {RANKING},
        toUnixTimestamp64Micro(last_seen) AS last_microsecond,
        cityHash64(id) AS key,
        cityHash64(agent, scenario) AS stratum,
        toUnixTimestamp64Micro(settled) AS stamp
    FROM items
    WHERE stamp >= {{since:Int64}}
"""


class ItemIndex:
    """A copy in memory of the columns of `items` that rank and filter. Any thread may read it."""

    def __init__(self) -> None:
        self._reading = threading.Lock()
        self._stamps = np.empty(0, np.int64)
        self._table: pa.Table | None = None

    def read(self, connection: Connection) -> pa.Table:
        """Return the current row of each item, with the item that failed last first."""
        with self._reading:
            # Every insert has a stamp of its own, but inserts need not become visible in that order.
            stamps = np.sort(connection.table(_STAMPS)["stamp"].to_numpy())
            if self._table is None or not np.array_equal(stamps, self._stamps):
                since = np.setdiff1d(stamps, self._stamps).min(initial=np.iinfo(np.int64).max)
                parts = [connection.table(_WRITTEN_SINCE, since=int(since))]
                if self._table is not None:
                    parts.append(self._table.filter(pa.array(np.isin(self._table["stamp"].to_numpy(), stamps))))
                self._table, self._stamps = _current(pa.concat_tables(parts)), stamps
            return self._table


def _current(rows: pa.Table) -> pa.Table:
    key, stamp, last = (rows[name].to_numpy() for name in ("key", "stamp", "last_microsecond"))
    newest_first = np.argsort(-stamp, kind="stable")
    current = newest_first[np.unique(key[newest_first], return_index=True)[1]]
    return rows.take(current[np.argsort(-last[current], kind="stable")]).combine_chunks()
