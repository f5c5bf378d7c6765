"""Finds the days on which an agent has rows, each with a fingerprint that changes whenever its rows do.

The fingerprint is made of the number of stored rows and of their stamps, which the projections `by_day` hold for each
part of a table. So it takes the same time however busy the days were, and follows erasure and expiry as well as writes.
"""

import hashlib
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from canaryloop.store.database import Connection

_DAY = timedelta(days=1)


@dataclass(frozen=True)
class Day:
    """A calendar day in some zone, from `start` until `end` in Unix seconds, as one table has it."""

    start: int
    end: int
    rows: int
    """At least as many as the day has."""
    fingerprint: int


def day_bounds(day: date, zone: ZoneInfo) -> tuple[int, int]:
    """Return the Unix times at which a day begins and ends, which need not be 24 hours apart."""
    start, end = (int(datetime.combine(each, time(), zone).timestamp()) for each in (day, day + _DAY))
    return start, end


def read_days(connection: Connection, table: str, agent: str, zone: ZoneInfo) -> list[Day]:
    """Return the days in `zone` that may have rows of the agent in `turns` or `sessions`, the oldest first."""
    stored = connection.rows(
        f"""
        SELECT day, count(), sum(cityHash64(settled)) FROM {table}
        WHERE agent = {{agent:String}}
        GROUP BY day
        ORDER BY day
        """,
        agent=agent,
    )
    # Rows are filed under days of UTC, each of which overlaps one or two days of the zone.
    overlaps: dict[date, list[tuple[int, int]]] = defaultdict(list)
    for day, rows, stamps in stored:
        ends = (datetime.combine(day, moment, UTC).astimezone(zone).date() for moment in (time.min, time.max))
        first, last = ends
        for later in range((last - first).days + 1):
            overlaps[first + later * _DAY].append((rows, stamps))
    return [
        Day(*day_bounds(day, zone), sum(rows for rows, _ in parts), fingerprint_of(parts))
        for day, parts in overlaps.items()
    ]


def fingerprint_of(*values: object) -> int:
    """Return a hash of plain values that is the same in every process."""
    return int.from_bytes(hashlib.blake2b(repr(values).encode(), digest_size=8).digest())
