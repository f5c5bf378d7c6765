"""A score that names only a session counts for each agent with a trace of that session among its turns."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Any

from canaryloop.analysis.settling.withdrawal import Withdrawn
from canaryloop.clock import time_of
from canaryloop.ingest.langfuse.rows import score_event, with_updates_later
from canaryloop.ingest.otlp.rows import Span
from canaryloop.store.database import Connection

# By session id.
SessionScores = Mapping[str, Sequence[Span]]

_TURNS = """
    SELECT agent, session_id, trace_id FROM traces FINAL
    WHERE trace_id IN (SELECT trace_id FROM traces WHERE session_id IN {ids:Array(String)})
        AND session_id IN {ids:Array(String)} AND fate = 'turn'
"""
# Their ids travel as a query parameter, which a server limits to 128 KiB.
_SESSIONS_AT_ONCE = 500


def session_events(connection: Connection, scores: SessionScores) -> list[dict[str, Any]]:
    """Call it once the traces are on record: then of a score and a trace that come together, one finds the other."""
    return [
        score_event(row) | {"agent": agent, "session_id": session, "time": time_of(row.start_us)}
        for agent, session in _turns(connection, scores)
        for row in _counting_for(agent, scores[session])
        if not row.expired
    ]


def with_session_scores(connection: Connection, withdrawn: list[Withdrawn], scores: SessionScores) -> list[Withdrawn]:
    """An agent's last turns in a session take the session's scores with them."""
    staying = _turns(connection, scores)
    for turn in withdrawn:
        staying[turn.agent, turn.session_id].discard(turn.turn_id)
    return [
        turn
        if staying[turn.agent, turn.session_id]
        else turn._replace(of_session=[*turn.of_session, *_times(turn.agent, scores.get(turn.session_id, ()))])
        for turn in withdrawn
    ]


def _counting_for(agent: str, rows: Sequence[Span]) -> list[Span]:
    return with_updates_later(row for row in rows if row.only_for in ("", agent))


def _times(agent: str, rows: Sequence[Span]) -> list[datetime]:
    return [time_of(row.start_us) for row in _counting_for(agent, rows)]


def _turns(connection: Connection, sessions: Collection[str]) -> defaultdict[tuple[str, str], set[str]]:
    turns, ids = defaultdict[tuple[str, str], set[str]](set), sorted(sessions)
    for start in range(0, len(ids), _SESSIONS_AT_ONCE):
        for agent, session, trace_id in connection.rows(_TURNS, ids=ids[start : start + _SESSIONS_AT_ONCE]):
            turns[agent, session].add(trace_id)
    return turns
