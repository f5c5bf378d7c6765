"""Remembers which test environments the queue leaves out, so that a change reaches the sessions taken in before it."""

from collections.abc import Iterator
from datetime import date
from weakref import WeakKeyDictionary

from canaryloop.analysis.sessions.environments import EXCLUDED, Exclusions, find_exclusions
from canaryloop.settings import Settings
from canaryloop.store.database import Connection, Store
from canaryloop.store.follow import TableCache, table_sizes

_SESSIONS_PER_PASS = 100_000
_CACHES: WeakKeyDictionary[Store, TableCache] = WeakKeyDictionary()


def read_exclusions(store: Store, connection: Connection, settings: Settings) -> tuple[Exclusions, Exclusions]:
    """Return the environments that the queue was last recorded to leave out, and those that it must leave out now."""

    def read() -> tuple[Exclusions, Exclusions]:
        rows = connection.rows("SELECT agent, environment FROM queued_exclusions FINAL WHERE excluded")
        return Exclusions(frozenset((agent, name) for agent, name in rows)), find_exclusions(connection, settings)

    sizes = table_sizes(connection, "turns", "queued_exclusions")
    return _CACHES.setdefault(store, TableCache()).get(sizes, read, key=settings.test_environments)


def record_exclusions(connection: Connection, changed: Exclusions, excluded: Exclusions) -> None:
    """Record that the queue is in step with `excluded` for the pairs of `changed`."""
    pairs = sorted(changed.pairs)
    columns = {
        "agent": [agent for agent, _ in pairs],
        "environment": [environment for _, environment in pairs],
        "excluded": [pair in excluded.pairs for pair in pairs],
    }
    connection.insert("queued_exclusions", columns)


def days_in_passes(connection: Connection, changed: Exclusions) -> Iterator[tuple[list[date], int]]:
    """Yield the days on which these environments have sessions, a few at a time, with the number of sessions."""
    days, sessions = [], 0
    counts = f"SELECT day, count() FROM sessions WHERE {EXCLUDED} GROUP BY day ORDER BY day"
    for day, count in connection.rows(counts, **changed.parameters):
        days.append(day)
        sessions += count
        if sessions >= _SESSIONS_PER_PASS:
            yield days, sessions
            days, sessions = [], 0
    if days:
        yield days, sessions
