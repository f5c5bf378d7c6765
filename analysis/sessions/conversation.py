"""Reads one settled session as a conversation: its turns in order, with their text and the reactions to each."""

from datetime import datetime
from itertools import zip_longest
from typing import Any, NamedTuple

from pydantic import BaseModel, Field

from canaryloop.analysis.sessions.settling.manual_queries import QUERY_WINDOW
from canaryloop.store.database import Connection

_SESSION = "agent = {agent:String} AND session_id = {session:String}"
_SENT = ("question", "answer", "error", "tools", "sql", "evidence", "trace_url", "expired")
_COLUMNS = ", ".join(
    ("content", "type", "time", "kind", "text", "name", "value", "completed", "tool_latencies_ms", *_SENT)
)
_EVENTS = f"SELECT {_COLUMNS} FROM events WHERE {_SESSION}"
_SESSIONLESS_EVENTS = f"""
    SELECT {_COLUMNS}
    FROM events
    WHERE agent = {{agent:String}} AND session_id = '' AND content IN {{contents:Array(UInt64)}} AND (
        turn_id IN {{turns:Array(String)}}
        OR turn_id = '' AND time BETWEEN {{first:DateTime64(6, 'UTC')}} AND {{last:DateTime64(6, 'UTC')}}
    )
"""
_TURNS = f"""
    SELECT
        content, attached, turn_id, time, version, model, latency_ms, cost_usd, scenario, user_role, attributes,
        reasked, pushback, non_answer
    FROM turns FINAL
    WHERE {_SESSION} AND day IN {{days:Array(Date)}}
    ORDER BY position, time, turn_id
"""


class ToolCall(BaseModel):
    name: str
    args: str
    result: str
    error: str
    latency_ms: float | None = None


class Reaction(BaseModel):
    """Standing feedback, a signal or a score."""

    kind: str = Field(description="The feedback's or signal's kind, or `score`.")
    time: datetime
    text: str
    name: str
    value: float | None


class ConversationTurn(BaseModel):
    """The current revision of a turn, with what settling found about it."""

    turn_id: str
    time: datetime
    version: str
    expired: bool = Field(False, description="Retention has removed its text.")
    question: str
    answer: str
    error: str | None
    tools: list[ToolCall]
    sql: str
    evidence: list[str]
    trace_url: str
    model: str
    latency_ms: float | None
    cost_usd: float | None
    scenario: str
    user_role: str
    attributes: dict[str, str]
    reasked: bool
    pushback: bool = Field(False, description="The user's next message pushed back on this answer.")
    non_answer: bool = Field(False, description="The agent declined, found nothing or said nothing.")
    reactions: list[Reaction]


class Conversation(NamedTuple):
    turns: list[ConversationTurn]
    outcome: bool | None
    """The outcome that the application declared, if it did."""


def read_conversation(connection: Connection, agent: str, session_id: str) -> Conversation:
    """Return a session's conversation. It has no turns if the session is unknown, unsettled or removed."""
    key = {"agent": agent, "session": session_id}
    events = {row["content"]: row for row in connection.records(_EVENTS, **key)}
    days = sorted({row["time"].date() for row in events.values() if row["type"] == "turn"})
    settled = connection.records(_TURNS, days=days, **key)
    if missing := [content for turn in settled for content in turn["attached"] if content not in events]:
        sessionless = connection.records(
            _SESSIONLESS_EVENTS,
            agent=agent,
            contents=missing,
            turns=[turn["turn_id"] for turn in settled],
            first=settled[0]["time"],
            last=settled[-1]["time"] + QUERY_WINDOW,
        )
        events |= {row["content"]: row for row in sessionless}
    turns, outcome = [], None
    # While a session is being removed, its events go first.
    for turn in (turn for turn in settled if turn["content"] in events):
        attached = sorted(
            (events[content] for content in turn["attached"] if content in events),
            key=lambda row: (row["time"], row["content"]),
        )
        outcome = next((row["completed"] for row in attached if row["type"] == "outcome"), outcome)
        turns.append(_as_turn(turn, events[turn["content"]], attached))
    return Conversation(turns, outcome)


def _as_turn(settled: dict[str, Any], event: dict[str, Any], attached: list[dict[str, Any]]) -> ConversationTurn:
    tools = [call | {"latency_ms": ms} for call, ms in zip_longest(event["tools"], event["tool_latencies_ms"])]
    reactions = [row | {"kind": row["kind"] or "score"} for row in attached if row["type"] != "outcome"]
    sent = {name: event[name] for name in _SENT}
    return ConversationTurn.model_validate(settled | sent | {"tools": tools, "reactions": reactions})
