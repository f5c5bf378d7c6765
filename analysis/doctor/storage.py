"""Findings about the disk: lost data, tables under repair, and too little room."""

from collections.abc import Iterator

from canaryloop.analysis.doctor.models import Finding, Fix
from canaryloop.store.damage.records import RECOVERY, read_damage
from canaryloop.store.database import SYSTEM_TABLES, Connection
from canaryloop.store.disk import read_room


def check_storage(connection: Connection) -> Iterator[Finding]:
    """Yield the findings about the disk, which concern every agent."""
    for damage in read_damage(connection):
        if damage.is_loss:
            yield Finding(
                level="problem",
                code="data_lost",
                subject=damage.table,
                message=damage.describe(),
                effect="That data is lost. If verdicts rest on it, no rollout that began before then is promoted.",
                count=damage.rows_lost,
                fix=Fix(text=RECOVERY),
            )
        elif damage.is_derived:
            yield Finding(
                level="warning",
                code="repairing",
                subject=damage.table,
                message=damage.describe(),
                effect="The table is being derived again. If verdicts rest on it, they do not move meanwhile.",
                fix=Fix(text="Check the disk. A running service repairs the table, and so does a rebuild."),
            )
    if (room := read_room(connection)) and room.is_low:
        yield Finding(
            level="warning" if room.is_enough else "problem",
            code="disk_full",
            message=room.describe(),
            effect="Without that room nothing can be erased or expire, and on a full disk events are refused.",
            fix=Fix(text="Enlarge the disk, or move other files off it."),
        )
    if not connection.sees_parts:
        yield Finding(
            level="warning",
            code="storage_unchecked",
            message="canaryloop's user may not read the ClickHouse server's lists of parts and disks.",
            effect="Data that the server loses to a damaged file would go unnoticed, and so would a full disk.",
            fix=Fix(
                text="Grant the user these privileges, and restart canaryloop.",
                snippet="\n".join(f"GRANT SELECT ON {table} TO canaryloop;" for table in SYSTEM_TABLES),
            ),
        )
