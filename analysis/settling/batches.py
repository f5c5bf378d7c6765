"""Which inserts have not been settled yet."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from canaryloop.store.database import Connection
from canaryloop.store.events import LONGEST_INSERT_SECONDS

_EVENTS_PER_PASS = 250_000
# A pass's batches travel as a query parameter, which a server limits to 128 KiB.
_BATCHES_PER_PASS = 4_000

_ALL = "SELECT received, count() AS size FROM events GROUP BY received"

# Passes go oldest first, so a batch that is stamped before a settled one can be pending only because its insert was
# still under way then. Looking back further than any acknowledged insert takes finds it.
PENDING = f"""
    WITH (
        SELECT least(max(received), now64(6)) - INTERVAL {2 * LONGEST_INSERT_SECONDS} SECOND FROM settled_batches
    ) AS horizon
    SELECT received, count() AS size
    FROM events
    WHERE received >= horizon
    GROUP BY received
    HAVING (received, size) NOT IN (SELECT received, size FROM settled_batches WHERE received >= horizon)
"""


@dataclass(frozen=True)
class Batches:
    """Inserts, oldest first: when each was received, in microseconds, and how many events it holds."""

    received: NDArray[np.int64]
    sizes: NDArray[np.uint64]

    @property
    def events(self) -> int:
        return int(self.sizes.sum())

    def passes(self) -> Iterator["Batches"]:
        """Split into runs that are small enough to settle in memory."""
        count = len(self.sizes)
        number = (np.cumsum(self.sizes) - self.sizes) // _EVENTS_PER_PASS + np.arange(count) // _BATCHES_PER_PASS
        starts = np.flatnonzero(np.diff(number, prepend=-1))
        for start, end in pairwise([*starts, count]):
            yield Batches(self.received[start:end], self.sizes[start:end])


def pending_batches(connection: Connection) -> Batches:
    return _read(connection, PENDING)


def all_batches(connection: Connection) -> Batches:
    return _read(connection, _ALL)


def mark_settled(connection: Connection, batches: Batches) -> None:
    """Call this in the order of the batches, oldest first: the search for pending ones relies on it."""
    connection.execute(
        """
        INSERT INTO settled_batches (received, size, settled)
        SELECT fromUnixTimestamp64Micro(batch.1, 'UTC'), batch.2, now64(6)
        FROM (SELECT arrayJoin(arrayZip({received:Array(Int64)}, {sizes:Array(UInt64)})) AS batch)
        """,
        received=batches.received.tolist(),
        sizes=batches.sizes.tolist(),
    )


def _read(connection: Connection, select: str) -> Batches:
    table = connection.table(f"SELECT toUnixTimestamp64Micro(received) AS at, size FROM ({select}) ORDER BY at")
    return Batches(table["at"].to_numpy(), table["size"].to_numpy())
