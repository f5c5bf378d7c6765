"""Finds the canary's turns that show a guard's harm, each beside control's answer to the same question."""

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from canaryloop.analysis.comparison.samples import Selection
from canaryloop.analysis.rollouts.models import RolloutReport
from canaryloop.analysis.sessions.listing import list_sessions
from canaryloop.analysis.sessions.session_filter import SessionFilter
from canaryloop.analysis.sessions.traffic_filter import choose_traffic
from canaryloop.settings import Settings
from canaryloop.signals import BY_KEY, SIGNALS
from canaryloop.store.database import Connection

_SHOWN = 5
# Among so many, a few whose question control answered well are preferred. More would hide what is commonest.
_CONSIDERED, _PREFERRED = 50, 2
_LONGEST_TEXT = 600

_ON_TURNS = {each.key: each.column for each in SIGNALS} | {"tool_error": "arrayExists(kind -> kind != 0, tool_errors)"}
_SIGNS = [each.key for each in SIGNALS if each.better == "lower"]
_WENT_WRONG = " OR ".join(_ON_TURNS[key] for key in _SIGNS)
_SCORE = "arrayFirstOrNull(score -> score.1 = {score:String}, scores).2"
_BY_SORT = {
    "latency": "latency_ms",
    "cost": "cost_usd",
    "steps": "length(tool_names)",
    "low_score": f"-{_SCORE}",
    "high_score": _SCORE,
}
_COLUMNS = f"""
    session_id, turn_id, time, position, content, question_key, latency_ms, cost_usd,
    arrayFilter((key, has) -> has, {_SIGNS}, [{", ".join(_ON_TURNS[key] for key in _SIGNS)}]) AS signals,
    arrayDistinct(arrayFilter((tool, kind) -> kind != 0, tool_names, tool_errors)) AS failed_tools
"""
_TEXTS = f"""
    SELECT
        content, expired, substringUTF8(question, 1, {_LONGEST_TEXT + 1}) AS question,
        substringUTF8(answer, 1, {_LONGEST_TEXT + 1}) AS answer,
        substringUTF8(ifNull(error, ''), 1, {_LONGEST_TEXT + 1}) AS error
    FROM events
    WHERE agent = {{agent:String}} AND session_id IN {{sessions:Array(String)}}
        AND content IN {{contents:Array(UInt64)}}
"""


class ExampleTurn(BaseModel):
    """A turn with the start of its texts."""

    session_id: str
    turn_id: str
    position: int
    expired: bool
    question: str
    answer: str
    error: str
    latency_ms: float | None
    cost_usd: float | None
    signals: list[str]
    failed_tools: list[str]


@dataclass(frozen=True)
class Examples:
    metric: str
    chosen: SessionFilter
    """The filter that lists all such sessions."""
    pairs: list[tuple[ExampleTurn, ExampleTurn | None]]
    """Each of the canary's turns, with control's turn on the same question if it had one."""


def find_examples(
    connection: Connection, settings: Settings, report: RolloutReport, metric: str, chosen: SessionFilter
) -> Examples:
    """Return the worst or the latest of the chosen sessions, mature or not, each by the turn that shows the metric."""
    listed = list_sessions(connection, settings, report.agent, chosen, _CONSIDERED).sessions
    sessions = [each.session_id for each in listed]
    if not sessions:
        return Examples(metric, chosen, [])
    traffic = choose_traffic(connection, settings, report.agent, report.where)
    span = (report.started_at, report.started_at, chosen.until)
    selection = Selection(report.agent, report.control, report.canary, *span, traffic)
    turns = _telling_turns(connection, selection, metric, chosen, sessions)
    turns.sort(key=lambda each: sessions.index(each["session_id"]))
    others = _control_turns(connection, selection, [each["question_key"] for each in turns if each["question_key"]])
    if chosen.sort == "time":
        answered = {key for key, row in others.items() if not row["signals"]}
        contrasted = dict.fromkeys(each["question_key"] for each in turns if each["question_key"] in answered)
        first = [next(each for each in turns if each["question_key"] == key) for key in list(contrasted)[:_PREFERRED]]
        turns = first + [each for each in turns if each not in first]
    rows = [(each, others.get(each["question_key"])) for each in turns[:_SHOWN]]
    read = _with_texts(connection, report.agent, [row for pair in rows for row in pair if row])
    pairs = [(read.get(ours["content"]), read.get(theirs["content"]) if theirs else None) for ours, theirs in rows]
    return Examples(metric, chosen, [(ours, theirs) for ours, theirs in pairs if ours])


def _telling_turns(
    connection: Connection, selection: Selection, metric: str, chosen: SessionFilter, sessions: list[str]
) -> list[dict[str, Any]]:
    """Return the canary's turn of each session that shows the metric best, or else its first."""
    telling = _ON_TURNS[metric] if metric in BY_KEY else _BY_SORT.get(chosen.sort, _WENT_WRONG)
    return connection.records(
        f"""
        SELECT {_COLUMNS} {selection.rows("turns")}
            AND version = {{canary:String}} AND session_id IN {{sessions:Array(String)}}
        ORDER BY {telling} DESC, position
        LIMIT 1 BY session_id
        """,
        sessions=sessions,
        score=chosen.score or "",
        **selection.parameters,
    )


def _control_turns(connection: Connection, selection: Selection, keys: list[int]) -> dict[int, dict[str, Any]]:
    """Return control's latest turn on each question, by its key. One that opened its session needs no context."""
    rows = connection.records(
        f"""
        SELECT {_COLUMNS} {selection.rows("turns")}
            AND version = {{control:String}} AND question_key IN {{keys:Array(UInt64)}}
            AND session_id IN (
                SELECT session_id {selection.rows("turns", final=False)}
                    AND version = {{control:String}} AND question_key IN {{keys:Array(UInt64)}}
                ORDER BY position = 1 DESC, time DESC
                LIMIT 1 BY question_key
            )
        ORDER BY position = 1 DESC, time DESC
        LIMIT 1 BY question_key
        """,
        keys=keys,
        **selection.parameters,
    )
    return {row["question_key"]: row for row in rows}


def _with_texts(connection: Connection, agent: str, turns: list[dict[str, Any]]) -> dict[int, ExampleTurn]:
    """Return the turns by their `content`. One that is being erased has no event any more, and is left out."""
    wanted = {"sessions": [each["session_id"] for each in turns], "contents": [each["content"] for each in turns]}
    texts = {row["content"]: row for row in connection.records(_TEXTS, agent=agent, **wanted)}
    return {each["content"]: ExampleTurn(**each | texts[each["content"]]) for each in turns if each["content"] in texts}
