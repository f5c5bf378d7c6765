"""Deletes events that should never have been stored. A revision cannot do that, since it keeps the event's identity."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from canaryloop.analysis.sessions.settling.workspace import link_key
from canaryloop.clock import microseconds_of
from canaryloop.store.database import Connection
from canaryloop.store.mutations import mask_rows

_TURNS = "arrayZip({agents:Array(String)}, {sessions:Array(String)}, {turns:Array(String)})"
_NEAR = "agent IN {agents:Array(String)} AND session_id IN {sessions:Array(String)}"
_IN_SESSIONS = f"{_NEAR} AND has(arrayZip({{agents:Array(String)}}, {{sessions:Array(String)}}), (agent, session_id))"
_IS_NAMED = f"{_NEAR} AND has({_TURNS}, (agent, session_id, turn_id))"
_SCORE_LINKS = "key IN {keys:Array(UInt64)} AND content IN {contents:Array(UInt64)}"
_AT_ONCE = 500


class Withdrawn(NamedTuple):
    """A turn to delete, with the times of the scores and feedback that were derived from the same trace.

    `reactions` name the turn, and `of_session` name only its session.
    """

    agent: str
    session_id: str
    turn_id: str
    time: datetime
    reactions: Sequence[datetime]
    of_session: Sequence[datetime] = ()


def withdraw_turns(connection: Connection, turns: Sequence[Withdrawn]) -> None:
    """Delete the turns, and leave what remains of their sessions to be settled again. Safe to repeat after a crash."""
    for start in range(0, len(turns), _AT_ONCE):
        _withdraw(connection, turns[start : start + _AT_ONCE])


def delete_events(connection: Connection, condition: str, parameters: dict[str, Any]) -> None:
    """Delete the events that meet `condition`, and the links of their score ids.

    The links go first, or one could outrank the same score under its new target.
    """
    select = f"SELECT DISTINCT {link_key('score_id')}, content FROM events WHERE {condition} AND score_id != ''"
    if links := connection.rows(select, **parameters):
        linked = {"keys": [key for key, _ in links], "contents": [content for _, content in links]}
        # A deletion is slow even where it finds nothing, and an event that is not settled has no link yet.
        if connection.rows(f"SELECT 1 FROM links WHERE {_SCORE_LINKS} LIMIT 1", **linked):
            mask_rows(connection, "links", _SCORE_LINKS, **linked)
    mask_rows(connection, "events", condition, **parameters)


def settle_again(connection: Connection, condition: str, parameters: dict[str, Any]) -> None:
    """Make each session pending that has a turn which meets `condition`, by storing a copy of one of its turns.

    The copy merges into its original, and until then is a new batch that names the session.
    """
    copies = f"SELECT * FROM events WHERE type = 'turn' AND {condition} LIMIT 1 BY agent, session_id"
    connection.execute(f"INSERT INTO events {copies}", **parameters)


def _withdraw(connection: Connection, turns: Sequence[Withdrawn]) -> None:
    named: dict[str, Any] = {
        "agents": [turn.agent for turn in turns],
        "sessions": [turn.session_id for turn in turns],
        "turns": [turn.turn_id for turn in turns],
        "days": [turn.time.date().isoformat() for turn in turns],
        "times": [microseconds_of(time) for turn in turns for time in turn.reactions],
    }
    derived = "(type = 'turn' OR has({times:Array(Int64)}, toUnixTimestamp64Micro(time)))"
    delete_events(connection, f"{_IS_NAMED} AND {derived}", named)
    for turn in turns:
        if times := [microseconds_of(time) for time in turn.of_session]:
            session = {"agents": [turn.agent], "sessions": [turn.session_id], "times": times}
            delete_events(connection, f"{_NEAR} AND turn_id = '' AND {derived}", session)
    links = connection.rows(
        f"SELECT {link_key('turn_id')} FROM (SELECT named.1 AS agent, named.3 AS turn_id FROM "
        f"(SELECT arrayJoin({_TURNS}) AS named))",
        **named,
    )
    keys = [key for (key,) in links]
    mask_rows(connection, "links", f"key IN {{keys:Array(UInt64)}} AND {_IN_SESSIONS}", keys=keys, **named)
    mask_rows(connection, "texts", _IS_NAMED, **named)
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
    settle_again(connection, _IN_SESSIONS, named)
    real = connection.rows("SELECT DISTINCT agent FROM events WHERE agent IN {agents:Array(String)}", **named)
    if gone := sorted({turn.agent for turn in turns} - {agent for (agent,) in real}):
        mask_rows(connection, "seen", "agent IN {agents:Array(String)}", agents=gone)
