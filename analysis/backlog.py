"""How far the pipeline is behind with an agent's events."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from canaryloop.analysis.settling.batches import EVENT_BATCHES
from canaryloop.store.database import Connection

# Any event waits a moment. Old ones that are merely on their way in, as during an import, are no backlog.
NORMAL_WAIT = timedelta(seconds=10)
_LONGEST_WAIT = timedelta(minutes=2)


@dataclass(frozen=True)
class Lag:
    waited: timedelta
    """By the event that has waited longest to be stored or settled."""
    is_backlog: bool


def measure_lag(
    connection: Connection, agent: str, now: datetime, maturity: timedelta, stalled_since: datetime | None
) -> Lag:
    """`stalled_since` is since when events, of unknown age, have waited to be stored."""
    waits = [] if stalled_since is None else [(now - stalled_since, True)]
    pending = EVENT_BATCHES.pending(connection)
    if pending.events:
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
    return Lag(
        max([timedelta(0), *(waited for waited, _ in waits)]),
        any(waited > (NORMAL_WAIT if mature else _LONGEST_WAIT) for waited, mature in waits),
    )
