"""Which inserts into a table have not been worked on yet."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from canaryloop.store.database import Connection
from canaryloop.store.events import LONGEST_INSERT_SECONDS
from canaryloop.store.memo import table_sizes

_EVENTS_PER_PASS = 250_000
# A pass's batches travel as a query parameter, which a server limits to 128 KiB.
_BATCHES_PER_PASS = 4_000

# SQL for the rows of some batches, given their `parameters`. The range lets the index skip all other parts.
IN_BATCHES = """
    received BETWEEN fromUnixTimestamp64Micro({first:Int64}) AND fromUnixTimestamp64Micro({last:Int64})
    AND toUnixTimestamp64Micro(received) IN {received:Array(Int64)}
"""


@dataclass(frozen=True)
class Batches:
    """Inserts, oldest first: when each was received, in microseconds, and how many events it holds."""

    received: NDArray[np.int64]
    sizes: NDArray[np.uint64]
    again: bool = False
    """Some of them were dealt with before, perhaps under other rules, so earlier findings are not to be trusted."""

    @property
    def events(self) -> int:
        return int(self.sizes.sum())

    @property
    def parameters(self) -> dict[str, Any]:
        received = self.received.tolist()
        return {"first": received[0], "last": received[-1], "received": received}

    def passes(self) -> Iterator["Batches"]:
        """Split into runs that are small enough to settle in memory."""
        count = len(self.sizes)
        number = (np.cumsum(self.sizes) - self.sizes) // _EVENTS_PER_PASS + np.arange(count) // _BATCHES_PER_PASS
        starts = np.flatnonzero(np.diff(number, prepend=-1))
        for start, end in pairwise([*starts, count]):
            yield Batches(self.received[start:end], self.sizes[start:end], self.again)


@dataclass(frozen=True)
class Ledger:
    """The rows of one insert into `table` share a time `received`. The table `done` lists those that are dealt with.

    Where `done` has a column `edition`, a batch that an earlier edition of the work dealt with is pending again.
    """

    table: str
    done: str
    edition: int | None = None
    _sizes_when_clear: WeakKeyDictionary[Connection, object] = field(default_factory=WeakKeyDictionary, compare=False)

    def pending(self, connection: Connection) -> Batches:
        """It reads no rows while both tables are as they were when this connection last found nothing."""
        every_size = table_sizes(connection)
        sizes = every_size[self.table], every_size[self.done]
        if sizes == self._sizes_when_clear.get(connection):
            return Batches(np.empty(0, np.int64), np.empty(0, np.uint64))
        batches = self._search(connection)
        self._sizes_when_clear[connection] = None if batches.events else sizes
        return batches

    def _search(self, connection: Connection) -> Batches:
        """Work goes oldest first, so a batch that is stamped before a finished one can be pending only because its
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

    def everything(self, connection: Connection) -> Batches:
        return _read(connection, f"SELECT received, count() AS size, true AS again FROM {self.table} GROUP BY received")

    def mark(self, connection: Connection, batches: Batches) -> None:
        """Call this in the order of the batches, oldest first: the search for pending ones relies on it."""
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


# Raise the edition when a rule or a definition changes, and all history is read again after the upgrade.
EVENT_BATCHES = Ledger("events", "settled_batches", edition=2)


def _read(connection: Connection, select: str) -> Batches:
    table = connection.table(f"SELECT toUnixTimestamp64Micro(received) AS at, size, again FROM ({select}) ORDER BY at")
    return Batches(table["at"].to_numpy(), table["size"].to_numpy(), bool(table["again"].to_numpy().any()))
