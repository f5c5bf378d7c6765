"""Finds the questions that were asked again.

Each pair of questions is compared once, and the result is kept in `reasks`. So a session is derived again without
reading its text, and the result outlives the text.
"""

import pyarrow as pa

from canaryloop.analysis.sessions.settling.workspace import IN_SCOPE, TEXT_BYTES_AT_ONCE, Workspace, among
from canaryloop.language.reasks.detect import is_reask

# A complaint is pushback and no re-ask. The question after it is compared with the one that was complained about.
_PAIRS = f"""
    SELECT agent, session_id, earlier, later, stands, NOT known OR {{afresh:Bool}} AS due
    FROM (
        SELECT
            agent, session_id, content AS later,
            lag(content) OVER (PARTITION BY session ORDER BY position) AS earlier
        FROM current_turns
        WHERE asked AND NOT complaint AND NOT extra AND NOT (position = 1 AND last)
    ) AS asking
    LEFT JOIN (
        SELECT earlier, later, stands, true AS known FROM reasks FINAL WHERE {IN_SCOPE}
    ) AS compared USING (earlier, later)
    WHERE earlier != 0 AND (due OR stands)
"""
_DUE_TURNS = f"""
    FROM events
    WHERE {among("(SELECT agent, session_id FROM pairs WHERE due)", "session_id")}
        AND content IN (SELECT arrayJoin([earlier, later]) FROM pairs WHERE due)
"""
_QUESTION_BYTES = f"SELECT agent, session_id, sum(length(question)) AS size {_DUE_TURNS} GROUP BY agent, session_id"


def stage_repeats(workspace: Workspace, *, afresh: bool) -> None:
    """Stage `repeats`, the pairs of turns that ask the same. With `afresh`, known pairs are compared again too."""
    workspace.stage("pairs", _PAIRS, afresh=afresh)
    repeats = []
    if workspace.rows("SELECT 1 FROM pairs LIMIT 1"):
        repeats = [_find_repeats(workspace) for _ in workspace.in_parts("pairs", _QUESTION_BYTES, TEXT_BYTES_AT_ONCE)]
    workspace.upload("repeats", "earlier UInt64, later UInt64", pa.concat_tables(repeats) if repeats else {})


def _find_repeats(workspace: Workspace) -> pa.Table:
    """Compare those of `pairs` that are due, store the results, and return all the pairs that repeat."""
    pairs, texts = workspace.table("SELECT * FROM pairs"), workspace.table(f"SELECT content, question {_DUE_TURNS}")
    questions = {content: text for content, text in zip(*texts.to_pydict().values(), strict=True) if text}
    found, kept = [], []
    for earlier, later, stood, due in zip(
        *pairs.drop_columns(["agent", "session_id"]).to_pydict().values(), strict=True
    ):
        compared = bool(due) and earlier in questions and later in questions
        found.append(is_reask(questions[earlier], questions[later]) if compared else bool(stood))
        # A repeat whose text has expired is stamped again too, or a rebuild would drop it.
        kept.append(compared or bool(due and stood))
    stands = pa.array(found, pa.bool_())
    pairs = pairs.drop_columns(["stands", "due"]).append_column("stands", stands)
    workspace.insert_stamped("reasks", pairs.filter(pa.array(kept, pa.bool_())))
    return pairs.filter(stands).select(["earlier", "later"])
