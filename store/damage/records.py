"""Reads and writes the record of damaged parts.

At its start, ClickHouse detaches a part that it cannot open, and carries on without it. Such a part counts as damage
from that moment, whether or not it has been recorded yet.
"""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

import pyarrow as pa

from canaryloop.phrases import counted
from canaryloop.store.database import Connection
from canaryloop.store.tables import TABLES

RECOVERY = (
    "Send the missing data again or restore a backup, as the runbook says under CanaryloopDataLost. "
    "To go on without it, run `canaryloop rebuild --accept-loss`."
)

_RECORDED = "SELECT table_name, part, written, rows_lost, true FROM damage FINAL WHERE NOT resolved"
_DETACHED = "FROM system.detached_parts WHERE database = currentDatabase()"
_UNRECORDED = f"""
    SELECT table, name, toDateTime64(modification_time + 1, 6, 'UTC'), NULL, false
    {_DETACHED} AND startsWith(reason, 'broken')
"""


@dataclass(frozen=True)
class Damage:
    """One damaged part, which has not been made up for or accepted yet."""

    table: str
    part: str
    written: datetime
    rows_lost: int | None
    is_recorded: bool = False

    @property
    def is_derived(self) -> bool:
        """Whether a rebuild brings its rows back."""
        return TABLES[self.table].derived_by in ("assembly", "settling", "queue")

    @property
    def is_loss(self) -> bool:
        """Whether it held data that matters, and that nothing can derive again."""
        return not self.is_derived and not TABLES[self.table].expendable and self.rows_lost != 0

    def describe(self) -> str:
        rows = "Some rows" if self.rows_lost is None else counted(self.rows_lost, "row")
        return (
            f"{rows} of the table {self.table}, stored by {self.written:%F %T} UTC, could not be read from the disk "
            f"(part {self.part})."
        )


def read_damage(connection: Connection) -> list[Damage]:
    """Return the unresolved damage, the oldest first."""
    rows = connection.rows(f"{_RECORDED} UNION ALL {_UNRECORDED}" if connection.sees_parts else _RECORDED)
    found = [Damage(*row) for row in sorted(rows, key=lambda row: row[-1]) if row[0] in TABLES]
    return sorted({(each.table, each.part): each for each in found}.values(), key=lambda each: each.written)


def record_damage(connection: Connection, damage: Collection[Damage], *, resolved: bool = False) -> None:
    columns = {
        "table_name": [each.table for each in damage],
        "part": [each.part for each in damage],
        "written": [each.written for each in damage],
        "rows_lost": pa.array([each.rows_lost for each in damage], pa.uint64()),
        "resolved": [resolved] * len(damage),
        "recorded": [connection.now()] * len(damage),
    }
    connection.insert("damage", columns)


def delete_damaged_parts(connection: Connection, damage: Collection[Damage]) -> None:
    """Delete the files of these parts, which still hold end users' words. The record of them stays."""
    if not damage or not connection.sees_parts:
        return
    record_damage(connection, [each for each in damage if not each.is_recorded])
    detached = set(map(tuple, connection.rows(f"SELECT table, name {_DETACHED}")))
    for each in damage:
        if (each.table, each.part) in detached:
            connection.execute(
                f"ALTER TABLE {each.table} DROP DETACHED PART {{part:String}} SETTINGS allow_drop_detached = 1",
                part=each.part,
            )


def resolve_damage(connection: Connection, damage: Collection[Damage]) -> None:
    """Delete the parts' files, and record that they need no more attention."""
    delete_damaged_parts(connection, damage)
    record_damage(connection, damage, resolved=True)
