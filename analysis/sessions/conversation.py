"""Reads one settled session as a conversation: its turns in order, with their text and the reactions to each."""

from datetime import datetime
from itertools import zip_longest
from typing import Any, NamedTuple

from pydantic import BaseModel, Field

from canaryloop.analysis.sessions.settling.manual_queries import QUERY_WINDOW
from canaryloop.store.database import Connection

MOST_READ = 1000
"""No more of a session's turns are read at once, since a sender may give all its traffic one session id."""

_SESSION = "agent = {agent:String} AND session_id = {session:String}"
_SENT = ("question", "answer", "error", "tools", "sql", "evidence", "trace_url", "expired")
_COLUMNS = ", ".join(
    ("content", "type", "time", "kind", "text", "name", "value", "completed", "tool_latencies_ms", *_SENT)
)
_EVENTS = f"SELECT {_COLUMNS} FROM events WHERE {_SESSION} AND content IN {{contents:Array(UInt64)}}"
_SESSIONLESS_EVENTS = f"""
    SELECT {_COLUMNS}
    FROM events
    WHERE agent = {{agent:String}} AND session_id = '' AND content IN {{contents:Array(UInt64)}} AND (
        turn_id IN {{turns:Array(String)}}
        OR turn_id = '' AND time BETWEEN {{first:DateTime64(6, 'UTC')}} AND {{last:DateTime64(6, 'UTC')}}
    )
"""
_SETTLED = f"""
    turns FINAL
    WHERE {_SESSION} AND day IN (SELECT DISTINCT toDate(time) FROM events WHERE {_SESSION} AND type = 'turn')
"""
_ORDER = "position, time, turn_id"
_TURNS = f"""
    SELECT
        content, attached, turn_id, time, version, model, latency_ms, cost_usd, scenario, user_role, attributes,
        reasked, pushback, non_answer
    FROM {_SETTLED}
    ORDER BY {_ORDER}
    LIMIT {{count:UInt32}} OFFSET {{skipped:UInt64}}
"""
_TOTAL_AND_PLACE = f"""
    SELECT count(), maxIf(place, turn_id = {{turn:String}})
    FROM (SELECT turn_id, row_number() OVER (ORDER BY {_ORDER}) - 1 AS place FROM {_SETTLED})
"""
_OUTCOME = f"""
    SELECT completed
    FROM events
    WHERE {_SESSION} AND type = 'outcome' AND content IN (SELECT arrayJoin(attached) FROM {_SETTLED})
    LIMIT 1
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
    earlier_turns: int = 0
    """How many turns of a very long session come before `turns`."""
    later_turns: int = 0


def read_conversation(connection: Connection, agent: str, session_id: str, around: str = "") -> Conversation:
    """Return a session's conversation. It has no turns if the session is unknown, unsettled or removed.

    Of a session with over MOST_READ turns, it has those around the turn whose id is `around`, or else the first.
    """
    key = {"agent": agent, "session": session_id}
    settled = connection.records(_TURNS, count=MOST_READ + 1, skipped=0, **key)
    if len(settled) <= MOST_READ:
        return _with_events(connection, settled, agent, session_id)
    ((total, place),) = connection.rows(_TOTAL_AND_PLACE, turn=around, **key)
    skipped = max(0, min(place - MOST_READ // 2, total - MOST_READ))
    settled = connection.records(_TURNS, count=MOST_READ, skipped=skipped, **key) if skipped else settled[:MOST_READ]
    outcome = next((completed for (completed,) in connection.rows(_OUTCOME, **key)), None)
    turns = _with_events(connection, settled, agent, session_id).turns
    return Conversation(turns, outcome, skipped, max(0, total - skipped - MOST_READ))


def _with_events(connection: Connection, settled: list[dict[str, Any]], agent: str, session_id: str) -> Conversation:
    """Return the conversation of these rows of `turns`, with the text and the reactions that their events have."""
    contents = [content for turn in settled for content in (turn["content"], *turn["attached"])]
    rows = connection.records(_EVENTS, agent=agent, session=session_id, contents=contents)
    events = {row["content"]: row for row in rows}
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
