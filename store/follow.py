"""Follows tables that any process may write to.

`TableCache` answers "has this table changed?" for a reading that is kept in memory. `Follower` hands each insert into
a table to some work at least once, across crashes and processes.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise, takewhile
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from canaryloop.store.database import Connection

# A follower looks back for batches that were stamped earlier than one it has done, but became visible later.
# It can only look back so far, so an insert that took longer than this must not be acknowledged.
LONGEST_INSERT_SECONDS = 120

_ROWS_PER_PASS = 100_000
# A pass's batches travel as a query parameter, which a server limits to 128 KiB.
_BATCHES_PER_PASS = 4_000
_MOST_CACHED_KEYS = 256

# SQL for the rows of some batches, given their `parameters`. The range lets the index skip all other parts.
IN_BATCHES = """
    received BETWEEN fromUnixTimestamp64Micro({first:Int64}) AND fromUnixTimestamp64Micro({last:Int64})
    AND toUnixTimestamp64Micro(received) IN {received:Array(Int64)}
"""

_Result = TypeVar("_Result")
Sizes = Mapping[str, tuple[int, int]]
Progress = Callable[[int, int], None]
"""Receives the number of rows that are done, and their total. It may raise to end the work between two passes."""


def table_sizes(connection: Connection, *tables: str) -> Sizes:
    """Return the rows and bytes of these tables, or of all if none is named, without reading them."""
    rows = connection.rows("SELECT name, total_rows, total_bytes FROM system.tables WHERE database = currentDatabase()")
    return {name: (count, size) for name, count, size in rows if name in tables or not tables}


class TableCache:
    """Keeps the results of readings for as long as the tables that they read keep their sizes.

    A cache serves one database. Any thread may call it, and the threads then share each result.
    """

    def __init__(self) -> None:
        self._results: dict[Hashable, tuple[Sizes, Any]] = {}

    def get(self, sizes: Sizes, read: Callable[[], _Result], key: Hashable = None) -> _Result:
        """Return what `read` gave when its tables last had these `sizes`, or else call it.

        The sizes are taken before the reading, so an insert that comes between the two causes another reading.
        """
        known = self._results.get(key)
        if known is None or known[0] != sizes:
            if len(self._results) >= _MOST_CACHED_KEYS:
                self._results.clear()
            known = self._results[key] = (sizes, read())
        result: _Result = known[1]
        return result


@dataclass(frozen=True)
class Batches:
    """Inserts, oldest first: when each was received, in microseconds, and how many rows it holds."""

    received: NDArray[np.int64]
    sizes: NDArray[np.uint64]
    again: bool = False
    """Some of them were processed before, perhaps under other rules, so earlier findings are not to be trusted."""

    @property
    def rows(self) -> int:
        return int(self.sizes.sum())

    @property
    def parameters(self) -> dict[str, Any]:
        """The values of the parameters in IN_BATCHES."""
        received = self.received.tolist()
        return {"first": received[0], "last": received[-1], "received": received}

    def before(self, microsecond: int) -> "Batches":
        earlier = self.received < microsecond
        return Batches(self.received[earlier], self.sizes[earlier], self.again)

    def without(self, received: Collection[int]) -> "Batches":
        others = ~np.isin(self.received, list(received))
        return Batches(self.received[others], self.sizes[others], self.again)

    def passes(self) -> Iterator["Batches"]:
        """Split the batches into runs that are small enough to process in memory."""
        count = len(self.sizes)
        number = (np.cumsum(self.sizes) - self.sizes) // _ROWS_PER_PASS + np.arange(count) // _BATCHES_PER_PASS
        starts = np.flatnonzero(np.diff(number, prepend=-1))
        for start, end in pairwise([*starts, count]):
            yield Batches(self.received[start:end], self.sizes[start:end], self.again)


class Follower:
    """Finds the inserts into `table` that some work has not processed, and records in `done` those that it has.

    The rows of one insert share a time `received`, which makes them a batch. With an `edition`, a batch that an
    earlier edition of the work processed is pending again. Followers may overlap, so the work must be safe to repeat.
    """

    def __init__(self, table: str, done: str, edition: int | None = None) -> None:
        self.table, self.done, self.edition = table, done, edition
        self._caches: WeakKeyDictionary[Connection, TableCache] = WeakKeyDictionary()

    def pending(self, connection: Connection) -> Batches:
        """Return the batches that are not done. No row is read while nothing was pending and no table has changed."""
        cache = self._caches.pop(connection, None) or TableCache()
        batches = cache.get(table_sizes(connection, self.table, self.done), lambda: self._search(connection))
        if not batches.rows:
            self._caches[connection] = cache
        return batches

    def everything(self, connection: Connection) -> Batches:
        return _read(connection, f"SELECT received, count() AS size, true AS again FROM {self.table} GROUP BY received")

    def process(
        self,
        connection: Connection,
        batches: Batches,
        work: Callable[[Batches], object],
        *,
        progress: Progress | None = None,
        stopping: Callable[[], bool] = lambda: False,
        mapper: Callable[[Callable[[Batches], Batches], Iterable[Batches]], Iterable[Batches]] = map,
    ) -> int:
        """Call `work` on each pass of the batches, and return the number of rows that are now done.

        A pass is marked as done only after its work and that of all older passes has returned. So an error or a crash
        leaves the rest pending, as does `stopping`. With a thread pool's `map` as the `mapper`, passes overlap.
        """

        def run(some: Batches) -> Batches:
            work(some)
            return some

        done = 0
        for some in mapper(run, takewhile(lambda _: not stopping(), batches.passes())):
            self._mark(connection, some)
            done += some.rows
            if progress:
                progress(done, batches.rows)
        return done

    def _search(self, connection: Connection) -> Batches:
        """Read the pending batches from the recent end of both tables.

        Batches are marked oldest first, so one that is stamped before a marked one can be pending only because its
        insert was still under way then. Looking back further than any acknowledged insert takes finds it.
        A batch that has grown was seen only in part. One that has shrunk has lost rows to later copies of them.
        """
        current = f"edition >= {self.edition}" if self.edition else "true"
        return _read(
            connection,
            f"""
            WITH (
                SELECT least(max(received), now64(6)) - INTERVAL {2 * LONGEST_INSERT_SECONDS} SECOND
                FROM (SELECT received FROM {self.done} WHERE {current} ORDER BY received DESC LIMIT 1)
            ) AS horizon
            SELECT received, sum(stored) AS size, max(outdated) AS again
            FROM (
                SELECT received, count() AS stored, toUInt64(0) AS finished, false AS outdated
                FROM {self.table} WHERE received >= horizon GROUP BY received
                UNION ALL
                SELECT received, toUInt64(0), if({current}, size, 0), NOT ({current})
                FROM {self.done} WHERE received >= horizon
            )
            GROUP BY received
            HAVING size > max(finished)
            """,
        )

    def _mark(self, connection: Connection, batches: Batches) -> None:
        column, value = (", edition", f", {self.edition}") if self.edition else ("", "")
        connection.execute(
            f"""
            INSERT INTO {self.done} (received, size, settled{column})
            SELECT fromUnixTimestamp64Micro(batch.1, 'UTC'), batch.2, now64(6){value}
            FROM (SELECT arrayJoin(arrayZip({{received:Array(Int64)}}, {{sizes:Array(UInt64)}})) AS batch)
            """,
            received=batches.received.tolist(),
            sizes=batches.sizes.tolist(),
        )


def _read(connection: Connection, select: str) -> Batches:
    table = connection.table(f"SELECT toUnixTimestamp64Micro(received) AS at, size, again FROM ({select}) ORDER BY at")
    return Batches(table["at"].to_numpy(), table["size"].to_numpy(), bool(table["again"].to_numpy().any()))
