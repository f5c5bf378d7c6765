"""Takes back turns that should never have been: no revision can, since a revision keeps its turn's identity."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from canaryloop.analysis.sessions.settling.workspace import link_key
from canaryloop.clock import microseconds_of
from canaryloop.store.database import Connection

_TURNS = "arrayZip({agents:Array(String)}, {sessions:Array(String)}, {turns:Array(String)})"
_NEAR = "agent IN {agents:Array(String)} AND session_id IN {sessions:Array(String)}"
_IN_SESSIONS = f"{_NEAR} AND has(arrayZip({{agents:Array(String)}}, {{sessions:Array(String)}}), (agent, session_id))"
_IS_NAMED = f"{_NEAR} AND has({_TURNS}, (agent, session_id, turn_id))"
_AT_ONCE = 500


class Withdrawn(NamedTuple):
    """`reactions` are the times of the scores and feedback that were made up along with the turn.

    `of_session` are the times of those that name only its session, and are to go with it.
    """

    agent: str
    session_id: str
    turn_id: str
    time: datetime
    reactions: Sequence[datetime]
    of_session: Sequence[datetime] = ()


def withdraw_turns(connection: Connection, turns: Sequence[Withdrawn]) -> None:
    """Remove them, and leave what remains of their sessions to be settled again. Safe to repeat after a crash."""
    for start in range(0, len(turns), _AT_ONCE):
        _withdraw(connection, turns[start : start + _AT_ONCE])


def _withdraw(connection: Connection, turns: Sequence[Withdrawn]) -> None:
    named: dict[str, Any] = {
        "agents": [turn.agent for turn in turns],
        "sessions": [turn.session_id for turn in turns],
        "turns": [turn.turn_id for turn in turns],
        "days": [turn.time.date().isoformat() for turn in turns],
        "times": [microseconds_of(time) for turn in turns for time in turn.reactions],
    }
    made_up = "(type = 'turn' OR has({times:Array(Int64)}, toUnixTimestamp64Micro(time)))"
    _delete_events(connection, f"{_IS_NAMED} AND {made_up}", named)
    for turn in turns:
        if times := [microseconds_of(time) for time in turn.of_session]:
            session = {"agents": [turn.agent], "sessions": [turn.session_id], "times": times}
            _delete_events(connection, f"{_NEAR} AND turn_id = '' AND {made_up}", session)
    links = connection.rows(
        f"SELECT {link_key('turn_id')} FROM (SELECT named.1 AS agent, named.3 AS turn_id FROM "
        f"(SELECT arrayJoin({_TURNS}) AS named))",
        **named,
    )
    _delete(
        connection,
        "links",
        f"key IN {{keys:Array(UInt64)}} AND {_IN_SESSIONS}",
        named | {"keys": [key for (key,) in links]},
    )
    # Stamped after the deletion, these outrank the rows of any pass that has still read the turn, even one under way.
    for table, key, condition in (("turns", ", turn_id", _IS_NAMED), ("sessions", "", _IN_SESSIONS)):
        connection.execute(
            f"""
            INSERT INTO {table} (agent, day, session_id{key}, settled, deleted)
            SELECT DISTINCT agent, day, session_id{key}, now64(6), 1
            FROM (
                SELECT toString(agent) AS agent, day, session_id{key} FROM {table} WHERE {condition}
                UNION ALL
                SELECT named.1 AS agent, toDate(day_named) AS day, named.2 AS session_id{key and ", named.3 AS turn_id"}
                FROM system.one ARRAY JOIN {_TURNS} AS named, {{days:Array(String)}} AS day_named
            )
            """,
            **named,
        )
    # A copy folds into its original, and until then is a new batch that names the session.
    connection.execute(
        f"INSERT INTO events SELECT * FROM events WHERE type = 'turn' AND {_IN_SESSIONS} LIMIT 1 BY agent, session_id",
        **named,
    )
    real = connection.rows("SELECT DISTINCT agent FROM events WHERE agent IN {agents:Array(String)}", **named)
    if gone := sorted({turn.agent for turn in turns} - {agent for (agent,) in real}):
        _delete(connection, "seen", "agent IN {agents:Array(String)}", {"agents": gone})


def _delete_events(connection: Connection, condition: str, parameters: dict[str, Any]) -> None:
    """The link of a score's id goes first, or it could outrank that score under its new target."""
    select = f"SELECT DISTINCT {link_key('score_id')}, content FROM events WHERE {condition} AND score_id != ''"
    if links := connection.rows(select, **parameters):
        linked = {"keys": [key for key, _ in links], "contents": [content for _, content in links]}
        _delete(connection, "links", "key IN {keys:Array(UInt64)} AND content IN {contents:Array(UInt64)}", linked)
    _delete(connection, "events", condition, parameters)


def _delete(connection: Connection, table: str, condition: str, parameters: dict[str, Any]) -> None:
    connection.execute(f"DELETE FROM {table} WHERE {condition}", **parameters)
