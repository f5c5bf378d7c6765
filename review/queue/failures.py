"""Reads sessions' turns, and writes the failing ones under their groups."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from msgspec import json

from canaryloop.analysis.sessions.settling.history import MOST_TURNS
from canaryloop.analysis.sessions.settling.workspace import SETTLED, Workspace, among
from canaryloop.language.grouping.keys import group_key
from canaryloop.review.queue.blame import TurnFacts, blame, last_question
from canaryloop.review.queue.reasons import BY_HAND, REASONS, Reason
from canaryloop.signals import SIGNALS

Row = dict[str, Any]

# Rows that are all alive at once keep the garbage collector busy.
_ROWS_AT_A_TIME = 256

_LOW_SCORE = """
    arrayExists(
        score -> has({scored:Array(String)}, score.name)
            AND score.value < {thresholds:Array(Float64)}[indexOf({scored:Array(String)}, score.name)],
        scores
    )
"""
_EVIDENCE = {signal.key: signal.column for signal in SIGNALS if signal.reviewing} | {"low_score": _LOW_SCORE}
_OWN_REASONS = f"arrayFilter((reason, holds) -> holds, {list(_EVIDENCE)}, [{', '.join(_EVIDENCE.values())}])"

_CHOSEN_TURNS = f"""
    SELECT
        agent, session_id, turn_id, time, position, content, version, unit, scenario, user_role, repeats_earlier,
        -- A turn that was reviewed before it was known to be a complaint keeps its failure, and so its item.
        complaint AND (agent, session_id, turn_id) NOT IN (
            SELECT agent, session_id, turn_id FROM reviews WHERE NOT has(reasons, '{BY_HAND}')
        ) AS complains,
        arrayFilter(reason -> reason != 'handoff' OR NOT exempt, {_OWN_REASONS}) AS reasons,
        failed_outcome, '' AS sample_week
    FROM (
        SELECT * FROM turns FINAL
        WHERE day >= (SELECT min(day) FROM chosen) AND {among("chosen", "session_id")} AND position <= {MOST_TURNS}
    ) AS turn
    JOIN (
        SELECT agent, session_id, handoff IS NULL AS exempt, ifNull(NOT outcome, false) AS failed_outcome FROM chosen
    ) AS session USING (agent, session_id)
"""

_FLAGGED = "SELECT agent, session_id FROM chosen_turns WHERE notEmpty(reasons) OR failed_outcome"
QUESTION_BYTES = f"""
    SELECT agent, session_id, sum(length(question)) AS size
    FROM events
    WHERE type = 'turn' AND {among(f"({_FLAGGED})", "session_id")}
    GROUP BY agent, session_id
"""
"""SQL for how much text `find_failures` reads of each session."""

# Text is read only for the sessions that need it. The time is merely handed back, so it stays text.
_WITH_QUESTIONS = f"""
    SELECT wanted.* REPLACE (toString(time) AS time), question, expired
    FROM wanted
    ANY LEFT JOIN (
        SELECT content, question, expired
        FROM events
        WHERE {among("wanted", "session_id")} AND content IN (SELECT content FROM wanted)
    ) AS text USING content
    ORDER BY agent, session_id, position
"""

_STRUCTURE = """
    group_id String, session_id String, turn_id String, agent String, time DateTime64(6, 'UTC'), version String,
    unit UInt64, scenario String, user_role String, question String, reasons Array(String), sample_week String
"""
FAILURE_COLUMNS = re.findall(r"(\w+) [A-Z]", _STRUCTURE)


def short_id(*parts: str) -> str:
    """Return the id of a group or an item. Reviews and cases store it, so it must never change."""
    return hashlib.blake2b(json.encode(parts), digest_size=8).hexdigest()


def stage_sessions(workspace: Workspace, condition: str, **parameters: Any) -> None:
    """Stage the sessions that meet `condition` as `chosen`, and their turns as `chosen_turns`."""
    thresholds = workspace.settings.score_thresholds
    sessions = f"SELECT agent, day, session_id, handoff, outcome FROM sessions FINAL WHERE {condition}"
    workspace.stage("chosen", sessions, **parameters)
    workspace.stage("chosen_turns", _CHOSEN_TURNS, scored=list(thresholds), thresholds=list(thresholds.values()))


def find_failures(workspace: Workspace) -> Iterator[Row]:
    """Yield a row of `failures` for each failing turn among `chosen_turns`.

    A turn whose text has expired can no longer be grouped. Such turns are left out, and staged as `expired_turns`.
    """
    for turns, facts in _read_sessions(workspace, flagged=True):
        for index, reasons in blame(facts, failed_outcome=turns[0]["failed_outcome"]).items():
            if (turn := turns[index])["expired"]:
                continue
            key = group_key(turn["question"], opens_session=index == 0)
            # A question that only its conversation explains is a group of its own.
            group = (
                ("turn", turn["session_id"], turn["turn_id"]) if key is None else ("question", turn["user_role"], key)
            )
            yield turn | {"group_id": short_id(turn["agent"], *group), "reasons": _most_severe_first(reasons)}


def find_unflagged(workspace: Workspace) -> list[Row]:
    """Return the last question of each session among `chosen_turns` that shows no sign of failure."""
    last = [turns[last_question(facts, len(facts) - 1)] for turns, facts in _read_sessions(workspace, flagged=False)]
    return [turn for turn in last if not turn["expired"]]


def stage_failures(workspace: Workspace, rows: Iterable[Row]) -> None:
    """Stage rows of `failures` as `found`."""
    lines = b"\n".join(json.encode({name: row[name] for name in FAILURE_COLUMNS}) for row in rows)
    workspace.upload("found", _STRUCTURE, {})
    if lines:
        workspace.connection.insert_json("found", lines)


def write_failures(workspace: Workspace) -> None:
    """Write `found`, and withdraw whatever else is in `former` (agent, group_id, session_id, turn_id)."""
    columns = ", ".join(FAILURE_COLUMNS)
    workspace.execute(f"INSERT INTO failures ({columns}, settled) SELECT {columns}, {SETTLED} FROM found")
    workspace.execute(
        f"""
        INSERT INTO failures (agent, group_id, session_id, turn_id, settled, deleted)
        SELECT agent, group_id, session_id, turn_id, {SETTLED}, 1
        FROM former
        WHERE (group_id, session_id, turn_id) NOT IN (SELECT group_id, session_id, turn_id FROM found)
        """
    )


def _read_sessions(workspace: Workspace, *, flagged: bool) -> Iterator[tuple[list[Row], list[TurnFacts]]]:
    """Yield the turns of each session among `chosen_turns` that has, or else that lacks, a sign of failure."""
    among_flagged = f"(agent, session_id) {'IN' if flagged else 'NOT IN'} ({_FLAGGED})"
    workspace.stage("wanted", f"SELECT * FROM chosen_turns WHERE {among_flagged}")
    table = workspace.table(_WITH_QUESTIONS)
    expired = table.filter(table["expired"])
    columns = {name: expired[name] for name in ("agent", "session_id", "turn_id")}
    workspace.upload("expired_turns", "agent String, session_id String, turn_id String", columns)
    rows = (row for some in table.to_batches(_ROWS_AT_A_TIME) for row in some.to_pylist())
    for _, session in groupby(rows, lambda row: (row["agent"], row["session_id"])):
        turns = list(session)
        yield turns, [TurnFacts(*(turn[name] for name in TurnFacts._fields)) for turn in turns]


def _most_severe_first(reasons: set[Reason]) -> list[Reason]:
    return [reason for reason in REASONS if reason in reasons]
