"""Follows the inserts of events and spans, and measures how far the work on them is behind for an agent."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta

from canaryloop.clock import EPOCH, microseconds_of
from canaryloop.store.database import Connection
from canaryloop.store.follow import Batches, Follower

# Every event waits a moment, so even mature events, as those of an import, are no backlog until this has passed.
NORMAL_WAIT = timedelta(seconds=10)
LONGEST_WAIT = timedelta(minutes=2)
# Without this floor, under a short maturity, an agent whose roots never come would have a backlog for ever.
_SHORTEST_MATURITY = timedelta(minutes=30)

# Raise an edition when events or traces are read differently, and all stored ones are read again after the upgrade.
EVENT_BATCHES = Follower("events", "settled_batches", edition=3)
SPAN_BATCHES = Follower("spans", "assembled_batches", edition=1)
AWAITED_BATCHES = Follower("spans", "awaited_batches")

_FIRST = "fromUnixTimestamp64Micro({first:Int64})"
# Batches are done in order, so the agent's events wait behind the oldest, whoever's that is.
_OLDEST_EVENT = f"""
    SELECT toUnixTimestamp64Micro(minOrNull(time)) FROM events WHERE agent = {{agent:String}} AND received >= {_FIRST}
"""
_PENDING_ABOUT = f"""
    SELECT 1 FROM events
    WHERE received >= {_FIRST} AND {{agent:String}} IN ('', agent)
        AND ({{session:String}} IN ('', session_id) OR session_id = '') AND {{user:String}} IN ('', user_id)
    LIMIT 1
"""
# A trace's agent is one that some span of it names. A row under another key than a trace id may be any agent's.
_OLDEST_SPAN = f"""
    WITH pending AS (SELECT trace_id, kind, start_us FROM spans WHERE received >= {_FIRST})
    SELECT minOrNull(start_us)
    FROM pending
    WHERE kind != '' AND (position(trace_id, ':') > 0 OR trace_id IN (
        SELECT trace_id FROM spans
        WHERE trace_id IN (SELECT trace_id FROM pending) AND has([agent, service, only_for], {{agent:String}})
    ))
"""
_LONGEST_ROOTLESS = f"""
    SELECT toUnixTimestamp64Micro(now64(6)) - toUnixTimestamp64Micro(minOrNull(arrived))
    FROM traces FINAL
    WHERE arrived >= {_FIRST} AND fate = 'waiting' AND agent = {{agent:String}}
        AND ended < fromUnixTimestamp64Micro({{cut:Int64}})
"""

# Each wait comes with whether some of the rows that wait are mature.
_Waits = list[tuple[timedelta, bool]]


@dataclass(frozen=True)
class Lag:
    """How long an agent's data has waited, and whether that is a backlog, which holds a verdict."""

    waited: timedelta
    """The longest wait of an event to be stored or settled, or of a span to become an event."""
    is_backlog: bool


def measure_lag(
    connection: Connection,
    agent: str,
    now: datetime,
    maturity: timedelta,
    stalled_since: datetime | None,
    settled_ahead: Collection[int] = (),
) -> Lag:
    """Return an agent's lag. `stalled_since` is since when events, of unknown age, have waited to be stored.

    `settled_ahead` are the pending batches of events in which this agent's have been settled already.
    """
    waits = [] if stalled_since is None else [(now - stalled_since, True)]
    waits += _pending_wait(
        connection, EVENT_BATCHES.pending(connection).without(settled_ahead), _OLDEST_EVENT, agent, now - maturity
    )
    waits += _pending_wait(connection, SPAN_BATCHES.pending(connection), _OLDEST_SPAN, agent, now - maturity)
    waits += _wait_for_roots(connection, agent, now - max(maturity, _SHORTEST_MATURITY))
    return Lag(
        max([timedelta(0), *(waited for waited, _ in waits)]),
        any(waited > (NORMAL_WAIT if mature else LONGEST_WAIT) for waited, mature in waits),
    )


def waits_for_assembly(connection: Connection, agent: str) -> bool:
    """Return whether some spans that are still to be assembled may be the agent's."""
    return bool(_pending_wait(connection, SPAN_BATCHES.pending(connection), _OLDEST_SPAN, agent, EPOCH))


def waits_for_settling(connection: Connection, agent: str | None, session_id: str | None, user_id: str | None) -> bool:
    """Return whether pending spans or events may be about this agent, session and user. None stands for any."""
    if SPAN_BATCHES.pending(connection).rows:
        return True
    if not (pending := EVENT_BATCHES.pending(connection)).rows:
        return False
    named = {"agent": agent or "", "session": session_id or "", "user": user_id or ""}
    return bool(connection.rows(_PENDING_ABOUT, first=int(pending.received[0]), **named))


def is_anything_pending(connection: Connection) -> bool:
    """Return whether any agent can have a lag, other than from events that wait to be stored."""
    return any(follower.pending(connection).rows for follower in (EVENT_BATCHES, SPAN_BATCHES, AWAITED_BATCHES))


def _pending_wait(connection: Connection, pending: Batches, oldest_row: str, agent: str, cut: datetime) -> _Waits:
    """Return the wait of the oldest pending batch, unless the SQL `oldest_row` finds no row from it on."""
    if not pending.rows:
        return []
    first = int(pending.received[0])
    if (oldest := connection.value(oldest_row, agent=agent, first=first)) is None:
        return []
    return [(timedelta(microseconds=connection.now_us() - first), oldest < microseconds_of(cut))]


def _wait_for_roots(connection: Connection, agent: str, cut: datetime) -> _Waits:
    """Return the longest wait for a root among the traces that ended before `cut`. Younger ones wait by design."""
    if not (awaited := AWAITED_BATCHES.pending(connection)).rows:
        return []
    waited = connection.value(_LONGEST_ROOTLESS, agent=agent, first=int(awaited.received[0]), cut=microseconds_of(cut))
    return [] if waited is None else [(timedelta(microseconds=waited), True)]
