"""Reads one session as a reviewer sees it."""

from datetime import timedelta
from itertools import zip_longest
from typing import Any

from canaryloop.review.models import Reaction, ShownTurn
from canaryloop.store.database import Connection

_SESSION = "agent = {agent:String} AND session_id = {session:String}"
_SENT = ("question", "answer", "error", "tools", "sql", "evidence", "trace_url", "expired")
_COLUMNS = ", ".join(
    ("content", "type", "time", "kind", "text", "name", "value", "completed", "tool_latencies_ms", *_SENT)
)
_SETTLED = """
    content, attached, turn_id, time, version, model, latency_ms, cost_usd, scenario, user_role, attributes,
    reasked, pushback, non_answer
"""
# A manual query that names only its user comes within ten minutes of its turn.
_QUERY_WINDOW = timedelta(minutes=10)


def read_conversation(
    connection: Connection, agent: str, session_id: str, failing_turn: str
) -> tuple[list[ShownTurn], bool | None]:
    """The turns in order, and the declared outcome."""
    key = {"agent": agent, "session": session_id}
    events = {
        row["content"]: row for row in connection.records(f"SELECT {_COLUMNS} FROM events WHERE {_SESSION}", **key)
    }
    days = sorted({row["time"].date() for row in events.values() if row["type"] == "turn"})
    turns = connection.records(
        f"SELECT {_SETTLED} FROM turns FINAL WHERE {_SESSION} AND day IN {{days:Array(Date)}} ORDER BY position",
        days=days,
        **key,
    )
    if missing := [content for turn in turns for content in turn["attached"] if content not in events]:
        events |= {row["content"]: row for row in _without_session(connection, agent, turns, missing)}
    shown, outcome = [], None
    # While a session is being removed, its events go first.
    for turn in (turn for turn in turns if turn["content"] in events):
        attached = sorted(
            (events[content] for content in turn["attached"] if content in events),
            key=lambda row: (row["time"], row["content"]),
        )
        outcome = next((row["completed"] for row in attached if row["type"] == "outcome"), outcome)
        reactions = [
            Reaction.model_validate(row | {"kind": row["kind"] or "score"})
            for row in attached
            if row["type"] != "outcome"
        ]
        sent = {name: events[turn["content"]][name] for name in _SENT}
        latencies = events[turn["content"]]["tool_latencies_ms"]
        sent["tools"] = [call | {"latency_ms": latency} for call, latency in zip_longest(sent["tools"], latencies)]
        shown.append(ShownTurn(**turn | sent | {"failing": turn["turn_id"] == failing_turn, "reactions": reactions}))
    return shown, outcome


def _without_session(
    connection: Connection, agent: str, turns: list[dict[str, Any]], contents: list[int]
) -> list[dict[str, Any]]:
    return connection.records(
        "SELECT "
        + _COLUMNS
        + """
        FROM events
        WHERE agent = {agent:String} AND session_id = '' AND content IN {contents:Array(UInt64)} AND (
            turn_id IN {turns:Array(String)}
            OR turn_id = '' AND time BETWEEN {first:DateTime64(6, 'UTC')} AND {last:DateTime64(6, 'UTC')}
        )
        """,
        agent=agent,
        contents=contents,
        turns=[turn["turn_id"] for turn in turns],
        first=turns[0]["time"],
        last=turns[-1]["time"] + _QUERY_WINDOW,
    )
