"""Finds the orphans, which are events that have found no turn, and the likely cause of each."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from canaryloop.analysis.sessions.settling.workspace import among, link_key
from canaryloop.session_ids import SENT_PLACEHOLDER_SQL
from canaryloop.store.database import Connection

Cause = Literal[
    "ambiguous_turn", "other_session", "unknown_turn", "swapped_ids", "respelt_id", "other_agent", "unusable_trace",
    "unknown_user", "placeholder", "no_turn",
]  # fmt: skip

MOST_EXAMINED = 1000

_OF_LAST_DAY = """
    SELECT agent, session_id, turn_id, content
    FROM events
    WHERE received > now64(6) - INTERVAL 1 DAY AND type != 'turn' AND (session_id != '' OR turn_id != '')
"""
_IS_ORPHAN = f"""
    if(
        session_id = '',
        {link_key("turn_id")} NOT IN (
            SELECT key FROM links
            WHERE key IN (SELECT {link_key("turn_id")} FROM recent WHERE session_id = '')
            GROUP BY key
            HAVING min(session_id) = max(session_id)
        ),
        cityHash64(agent, session_id, turn_id) NOT IN (
            SELECT cityHash64(agent, session_id, arrayJoin([turn_id, '']))
            FROM events
            WHERE type = 'turn' AND {among("recent", "session_id")}
        )
    )
"""


def count_recent_orphans(connection: Connection) -> dict[str, int]:
    """Count by agent the orphans received in the last day, except manual queries that name only a user."""
    return orphans_among(connection, _OF_LAST_DAY, "agent")


def orphans_among(connection: Connection, events: str, column: str, **parameters: Any) -> dict[str, int]:
    """Count the orphans among a query's rows, by `column`. The rows need agent, session_id, turn_id and content."""
    sql = f"WITH recent AS ({events}) SELECT {column}, uniqExact(content) FROM recent WHERE {_IS_ORPHAN} GROUP BY 1"
    return {row[0]: row[1] for row in connection.rows(sql, **parameters)}


_LATEST = f"""
    SELECT type, session_id, turn_id, user_id, received, {SENT_PLACEHOLDER_SQL}
    FROM events
    WHERE agent = {{agent:String}} AND received >= {{since:DateTime64(6, 'UTC')}} AND type != 'turn'
    ORDER BY received DESC
    LIMIT {MOST_EXAMINED}
"""
_TURNS = """
    SELECT agent, session_id, max(turn_id), groupUniqArrayIf(turn_id, turn_id IN {turns:Array(String)})
    FROM events
    WHERE agent IN {agents:Array(String)} AND session_id IN {sessions:Array(String)} AND type = 'turn'
    GROUP BY agent, session_id
"""
_TRACES = "SELECT trace_id, fate FROM traces FINAL WHERE trace_id IN {ids:Array(String)}"


@dataclass(frozen=True)
class Target:
    """The session, turn and user that an event other than a turn refers to."""

    type: str
    session_id: str
    turn_id: str
    user_id: str
    received: datetime
    placeholder: str
    """The session id that it was sent with, if that was a placeholder."""


@dataclass(frozen=True)
class Orphan:
    """An event that has found no turn, and the likely cause.

    `clue` is the agent, session or turn id that the event was probably meant for, or a turn id that its session has.
    """

    target: Target
    cause: Cause
    clue: str = ""


def explain_orphans(
    connection: Connection, agent: str, others: Sequence[str], since: datetime
) -> tuple[int, list[Orphan]]:
    """Examine the agent's latest events other than turns. Return their number and the orphans, the latest first.

    Scores of offline runs are not orphans, since their traces are not meant to become turns.
    """
    targets = [Target(*row) for row in connection.rows(_LATEST, agent=agent, since=since)]
    own = _TurnIndex(connection, [agent], targets)
    users = _sessions_by_id(
        connection, "user_id", [agent], {t.user_id for t in targets if not (t.session_id or t.turn_id)}
    )
    lost = [t for t in targets if not (own.has(agent, t) if t.session_id or t.turn_id else (agent, t.user_id) in users)]
    if not lost:
        return len(targets), []
    elsewhere = _TurnIndex(connection, others, lost)
    ids = {each for t in lost for each in (t.turn_id, t.session_id, _as_trace_id(t.turn_id))}
    sessions_by_id = _sessions_by_id(connection, "turn_id", [agent], ids)
    fates: dict[str, str] = {row[0]: row[1] for row in connection.rows(_TRACES, ids=sorted(ids))}

    def explain(target: Target) -> Orphan:
        session, turn = target.session_id, target.turn_id
        if not (session or turn):
            return Orphan(target, "unknown_user")
        if fates.get(turn or session) in ("no_agent", "no_version", "refused"):
            return Orphan(target, "unusable_trace")
        sessions = sessions_by_id.get((agent, turn), ())
        if target.placeholder and (session or sessions):
            return Orphan(target, "placeholder")
        if sessions and not session:
            return Orphan(target, "ambiguous_turn")
        if not sessions and (agent, _as_trace_id(turn)) in sessions_by_id:
            return Orphan(target, "respelt_id", _as_trace_id(turn))
        if (agent, session) in own.example_turn:
            return Orphan(target, "unknown_turn", own.example_turn[agent, session])
        if other := next((name for name in others if elsewhere.has(name, target)), None):
            return Orphan(target, "other_agent", other)
        if (agent, session) in sessions_by_id:
            return Orphan(target, "swapped_ids", sessions_by_id[agent, session][0])
        if len(sessions) == 1:
            return Orphan(target, "other_session", sessions[0])
        return Orphan(target, "no_turn")

    return len(targets), [explain(t) for t in lost if fates.get(t.turn_id or t.session_id) != "offline"]


class _TurnIndex:
    """An index of those sessions and turns of some agents that the targets refer to."""

    def __init__(self, connection: Connection, agents: Sequence[str], targets: Sequence[Target]) -> None:
        self.example_turn: dict[tuple[str, str], str] = {}
        self._named: dict[tuple[str, str], set[str]] = {}
        self._sessions_by_id = _sessions_by_id(
            connection, "turn_id", agents, {t.turn_id for t in targets if not t.session_id}
        )
        if agents and (sessions := sorted({t.session_id for t in targets} - {""})):
            turns = sorted({t.turn_id for t in targets})
            for agent, session, one, named in connection.rows(
                _TURNS, agents=list(agents), sessions=sessions, turns=turns
            ):
                self.example_turn[agent, session] = one
                self._named[agent, session] = {"", *named}

    def has(self, agent: str, target: Target) -> bool:
        if target.session_id:
            return target.turn_id in self._named.get((agent, target.session_id), ())
        return len(self._sessions_by_id.get((agent, target.turn_id), ())) == 1


def _sessions_by_id(
    connection: Connection, column: str, agents: Sequence[str], ids: set[str]
) -> dict[tuple[str, str], list[str]]:
    """Return, by agent and id, the session that has a turn with that `turn_id` or `user_id`, or two of several."""
    if not agents or not (wanted := sorted(ids - {""})):
        return {}
    rows = connection.rows(
        f"""
        WITH wanted AS (
            SELECT arrayJoin({{agents:Array(String)}}) AS agent, arrayJoin({{ids:Array(String)}}) AS {column},
                {link_key(column)} AS key
        )
        SELECT agent, {column}, sessions
        FROM wanted
        JOIN (
            SELECT key, arrayDistinct([min(session_id), max(session_id)]) AS sessions
            FROM links WHERE key IN (SELECT key FROM wanted) GROUP BY key
        ) AS found USING key
        """,
        agents=list(agents),
        ids=wanted,
    )
    return {(agent, name): sessions for agent, name, sessions in rows}


def _as_trace_id(turn_id: str) -> str:
    """Return an id as 32 hex digits, from a UUID, capitals, `0x...` or the number that Python's SDK gives."""
    if turn_id.isdecimal() and 32 < len(turn_id) < 40:
        return f"{int(turn_id):032x}"
    return turn_id.lower().removeprefix("0x").replace("-", "")
