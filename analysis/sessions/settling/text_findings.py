"""Reads the text of new turns once, for complaints and non-answers, and keeps what it finds in `text_findings`.

So a session is derived again without reading its answers, and the findings outlive the text.
"""

import numpy as np
import pyarrow as pa

from canaryloop.analysis.sessions.settling.workspace import IN_SCOPE, TEXT_BYTES_AT_ONCE, Workspace, among
from canaryloop.language.non_answers import detect as non_answer
from canaryloop.language.pushback import detect as pushback

# SQL for the findings of the sessions in `scope`.
FINDINGS = f"SELECT content, complains, declines FROM text_findings FINAL WHERE {IN_SCOPE}"

# SQL for the columns of `fresh` that hold as much text as the rules read. A cut may fall within a character.
TEXT_STARTS = f"""
    substring(question, 1, {pushback.LONGEST_READ}) AS question_start,
    substring(answer, 1, {non_answer.LONGEST_READ}) AS answer_start
"""

_TURNS_AT_ONCE = TEXT_BYTES_AT_ONCE // (pushback.LONGEST_READ + non_answer.LONGEST_READ)
_TEXTS = """
    SELECT agent, session_id, content, expired, has_answer, question_start, answer_start
    FROM fresh
    WHERE type = 'turn' AND content % {parts:UInt64} = {part:UInt64}
"""
_FOUND_BEFORE = f"""
    SELECT content, complains, declines
    FROM text_findings FINAL
    WHERE (complains OR declines) AND {among("fresh", "session_id")}
"""


def read_texts(workspace: Workspace, rows: int, *, afresh: bool) -> None:
    """Write the findings of the turns in `fresh`, which has at most so many `rows`.

    With `afresh`, each earlier finding is replaced, or written unchanged if its text is gone.
    """
    parts, before = rows // _TURNS_AT_ONCE + 1, workspace.table(_FOUND_BEFORE) if afresh else None
    found = [_find(workspace.table(_TEXTS, parts=parts, part=part), before) for part in range(parts)]
    workspace.insert_stamped("text_findings", pa.concat_tables(found))


def _find(turns: pa.Table, before: pa.Table | None) -> pa.Table:
    readable = ~turns["expired"].to_numpy()
    found = {
        "complains": readable & pushback.find_pushback(turns["question_start"]),
        "declines": readable & turns["has_answer"].to_numpy() & non_answer.find_non_answers(turns["answer_start"]),
    }
    kept = found["complains"] | found["declines"]
    if before is not None:
        for name in found:
            had = np.isin(turns["content"].to_numpy(), before.filter(before[name])["content"].to_numpy())
            found[name] |= had & ~readable
            kept |= had
    return pa.table({name: turns[name] for name in ("agent", "session_id", "content")} | found).filter(kept)
