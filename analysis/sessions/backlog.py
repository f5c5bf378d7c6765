"""How far the pipeline is behind with an agent's events."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from canaryloop.analysis.sessions.settling.batches import EVENT_BATCHES
from canaryloop.clock import microseconds_of
from canaryloop.store.database import Connection
from canaryloop.store.follow import Follower

# Any event waits a moment. Old ones that are merely on their way in, as during an import, are no backlog.
NORMAL_WAIT = timedelta(seconds=10)
_LONGEST_WAIT = timedelta(minutes=2)
# Or else, with a short maturity, an agent whose roots never come would have a backlog for ever.
_SHORTEST_MATURITY = timedelta(minutes=30)

# Raise the edition when a trace is read differently, and all stored spans are read again after the upgrade.
SPAN_BATCHES = Follower("spans", "assembled_batches", edition=1)
AWAITED_BATCHES = Follower("spans", "awaited_batches")


@dataclass(frozen=True)
class Lag:
    waited: timedelta
    """By the event that has waited longest to be stored or settled, or the span that has to become one."""
    is_backlog: bool


def measure_lag(
    connection: Connection, agent: str, now: datetime, maturity: timedelta, stalled_since: datetime | None
) -> Lag:
    """`stalled_since` is since when events, of unknown age, have waited to be stored."""
    waits = [] if stalled_since is None else [(now - stalled_since, True)]
    pending = EVENT_BATCHES.pending(connection)
    if pending.rows:
        # Batches are settled in order, so the agent's events wait behind the oldest, whoever's that is.
        waited, oldest = connection.rows(
            """
            SELECT toUnixTimestamp64Micro(now64(6)) - {first:Int64}, minOrNull(time)
            FROM events
            WHERE agent = {agent:String} AND received >= fromUnixTimestamp64Micro({first:Int64})
            """,
            agent=agent,
            first=int(pending.received[0]),
        )[0]
        if oldest is not None:
            waits.append((timedelta(microseconds=waited), oldest < now - maturity))
    waits += _waits_of_spans(connection, agent, now, maturity)
    return Lag(
        max([timedelta(0), *(waited for waited, _ in waits)]),
        any(waited > (NORMAL_WAIT if mature else _LONGEST_WAIT) for waited, mature in waits),
    )


def _waits_of_spans(
    connection: Connection, agent: str, now: datetime, maturity: timedelta
) -> list[tuple[timedelta, bool]]:
    waits = []
    if (pending := SPAN_BATCHES.pending(connection)).rows:
        # Whose a span is shows only once its trace is assembled, so these count for every agent.
        waited, oldest = connection.rows(
            """
            SELECT toUnixTimestamp64Micro(now64(6)) - {first:Int64}, minOrNull(start_us)
            FROM spans
            WHERE kind != '' AND received >= fromUnixTimestamp64Micro({first:Int64})
            """,
            first=int(pending.received[0]),
        )[0]
        if oldest is not None:
            waits.append((timedelta(microseconds=waited), oldest / 1e6 < (now - maturity).timestamp()))
    if (awaited := AWAITED_BATCHES.pending(connection)).rows:
        # To wait for a root is normal, unless the trace is so old that it should be counted already.
        waited = connection.value(
            """
            SELECT toUnixTimestamp64Micro(now64(6)) - toUnixTimestamp64Micro(minOrNull(arrived))
            FROM traces FINAL
            WHERE arrived >= fromUnixTimestamp64Micro({first:Int64}) AND fate = 'waiting' AND agent = {agent:String}
                AND ended < fromUnixTimestamp64Micro({old:Int64})
            """,
            agent=agent,
            first=int(awaited.received[0]),
            old=microseconds_of(now - max(maturity, _SHORTEST_MATURITY)),
        )
        if waited is not None:
            waits.append((timedelta(microseconds=waited), True))
    return waits
