"""Records who is looking at which item, so that two reviewers are given different ones.

A lease is a person's and lasts for minutes. It is no lock: writers take the claim on "leases" to change one.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from canaryloop.store.database import Connection

LEASE = timedelta(minutes=15)
SKIP = timedelta(hours=24)


@dataclass(frozen=True)
class Leases:
    """The leases in force, as one reviewer sees them."""

    holders: dict[str, str]
    """The reviewer of each leased item. A reviewer holds one item, and of two who took the same, the first has it."""
    skipped: set[str]
    """The items that the reviewer who asked has skipped lately."""


def read_leases(connection: Connection, reviewer: str, now: datetime) -> Leases:
    rows = connection.rows(
        """
        SELECT reviewer, item, skipped, time
        FROM leases
        WHERE time > {lease:DateTime64(6, 'UTC')}
            OR time > {skip:DateTime64(6, 'UTC')} AND skipped AND reviewer = {reviewer:String}
        ORDER BY received, reviewer
        """,
        lease=now - LEASE,
        skip=now - SKIP,
        reviewer=reviewer,
    )
    held: dict[str, str] = {}
    for name, item, skipped, _ in rows:
        # The dict's order is that in which each reviewer came to their present item.
        if skipped == (held.get(name) == item):
            held.pop(name, None)
        if not skipped:
            held.setdefault(name, item)
    last = {item: skipped for name, item, skipped, _ in rows if name == reviewer}
    skips = {item for item, skipped in last.items() if skipped}
    return Leases({item: name for name, item in reversed(held.items())}, skips)


def write_lease(connection: Connection, reviewer: str, item: str, now: datetime, *, skipped: bool = False) -> None:
    connection.insert("leases", {"time": [now], "reviewer": [reviewer], "item": [item], "skipped": [skipped]})
