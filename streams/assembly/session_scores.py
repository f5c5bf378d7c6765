"""Turns the scores that name only a session into events, for each agent that has a traced turn in that session."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from canaryloop.analysis.sessions.settling.withdrawal import Withdrawn
from canaryloop.clock import time_of
from canaryloop.ingest.traces.scores.meanings import Meanings
from canaryloop.ingest.traces.scores.rows import score_event, with_updates_later
from canaryloop.store.database import Connection
from canaryloop.store.events import SESSION_KEY
from canaryloop.streams.assembly.score_changes import ScoreChanges
from canaryloop.streams.assembly.stored_spans import in_parts, rows_under

_TURNS = """
    SELECT agent, session_id, trace_id FROM traces FINAL
    WHERE trace_id IN (SELECT trace_id FROM traces WHERE session_id IN {ids:Array(String)})
        AND session_id IN {ids:Array(String)} AND fate = 'turn'
"""

Events = list[dict[str, Any]]


class SessionScores:
    """The scores that name some sessions, as they were stored at one moment."""

    def __init__(self, connection: Connection, meanings: Meanings, sessions: Collection[str]) -> None:
        self._connection = connection
        self._scores = rows_under(connection, SESSION_KEY, sessions)
        self.changes = ScoreChanges(connection, meanings, (row for rows in self._scores.values() for row in rows))

    def events(self) -> tuple[Events, Events]:
        """Return the events to store, and those to withdraw.

        Call it once the traces are on record: then of a score and a trace that come together, one finds the other.
        """
        current, retired = Events(), Events()
        for agent, session in turns_of(self._connection, self._scores):
            events, gone = self._events(agent, session)
            replaced = {event["time"] for event in gone}
            current += [event for event, expired in events if not expired or event["time"] in replaced]
            retired += gone
        return current, retired

    def added_to(self, withdrawn: list[Withdrawn]) -> list[Withdrawn]:
        """Return the withdrawn turns, with a session's scores added to them where no turn of their agent remains."""
        remaining = turns_of(self._connection, self._scores)
        for turn in withdrawn:
            remaining[turn.agent, turn.session_id].discard(turn.turn_id)
        found = []
        for turn in withdrawn:
            events, gone = (
                ([], []) if remaining[turn.agent, turn.session_id] else self._events(turn.agent, turn.session_id)
            )
            times = [event["time"] for event in (*(event for event, _ in events), *gone)]
            found.append(turn._replace(of_session=[*turn.of_session, *times]))
        return found

    def _events(self, agent: str, session: str) -> tuple[list[tuple[dict[str, Any], bool]], Events]:
        """Return each current event with whether its text has expired, and the events that are retired."""
        rows = [row for row in self._scores.get(session, ()) if row.only_for in ("", agent)]
        resolution, target = self.changes.resolve(agent, rows), {"agent": agent, "session_id": session}
        self.changes.note_scales(agent, resolution.scales)
        current = [
            (score_event(row) | target | {"time": time_of(row.start_us)}, row.expired)
            for row in with_updates_later(resolution.standing)
        ]
        return current, [event | target for event in resolution.retired]


def turns_of(connection: Connection, sessions: Collection[str]) -> defaultdict[tuple[str, str], set[str]]:
    """Return, by agent and session, the ids of the traces that are turns of these sessions."""
    turns = defaultdict[tuple[str, str], set[str]](set)
    for ids in in_parts(sorted(sessions)):
        for agent, session, trace_id in connection.rows(_TURNS, ids=ids):
            turns[agent, session].add(trace_id)
    return turns
