"""Measures whether ClickHouse's disk has room to rewrite a part, which every removal of rows needs."""

from dataclasses import dataclass

import humanize

from canaryloop.errors import UnavailableError
from canaryloop.store.database import Connection

# ClickHouse waits for ever, with no error, until it has this many times a part's size.
_ROOM_FOR_A_PART = 1.1
# The disk is low while it has less than twice what is needed, and this much for the inserts that come meanwhile.
_SPARE_BYTES = 64 * 2**20

_ROOM = """
    SELECT free_space, largest
    FROM system.disks
    JOIN (
        SELECT disk_name AS name, max(bytes_on_disk) AS largest
        FROM system.parts
        WHERE database = currentDatabase() AND active AND {table:String} IN ('', table)
        GROUP BY name
    ) AS parts USING name
    ORDER BY toFloat64(free_space) - largest
    LIMIT 1
"""


@dataclass(frozen=True)
class Room:
    """The free bytes of a disk, and those that rewriting its largest part takes."""

    free: int
    needed: int

    @property
    def is_enough(self) -> bool:
        return self.free > self.needed

    @property
    def is_low(self) -> bool:
        return self.free < 2 * self.needed + _SPARE_BYTES

    def describe(self) -> str:
        return (
            f"The disk is {'nearly' if self.is_enough else 'too'} full: {humanize.naturalsize(self.free)} are free, "
            f"and erasure, retention and rebuilds need {humanize.naturalsize(self.needed)} to rewrite a part."
        )


def read_room(connection: Connection, table: str = "") -> Room | None:
    """Return the room for one table or for all, or None if there is no part or the server does not tell."""
    for free, largest in connection.rows(_ROOM, table=table) if connection.sees_parts else ():
        return Room(free, round(largest * _ROOM_FOR_A_PART))
    return None


def require_room(connection: Connection, table: str) -> None:
    """Raise UnavailableError unless each part of a table could be rewritten."""
    if (room := read_room(connection, table)) and not room.is_enough:
        raise UnavailableError(f"{room.describe()} Make room on it.")
