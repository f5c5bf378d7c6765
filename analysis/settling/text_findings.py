"""Reads the text of new turns once, for complaints and non-answers, and keeps what it finds in `text_findings`.

So a session is derived again without reading its answers, and the findings outlive the text.
"""

import numpy as np
import pyarrow as pa

from canaryloop.analysis.settling.batches import IN_BATCHES, Batches
from canaryloop.analysis.settling.workspace import IN_SCOPE, Workspace, among
from canaryloop.text import non_answer, pushback

# SQL for the contents of the turns in `scope` whose question complains, and of those whose answer declines.
COMPLAINING = f"SELECT content FROM text_findings FINAL WHERE complains AND {IN_SCOPE}"
DECLINING = f"SELECT content FROM text_findings FINAL WHERE declines AND {IN_SCOPE}"

# A cut may fall within a character, so the texts are read as bytes.
_TEXTS = f"""
    SELECT
        agent, session_id, content, expired, ifNull(answered, false) AS has_answer,
        substring(question, 1, {pushback.LONGEST_READ}) AS question_start,
        substring(answer, 1, {non_answer.LONGEST_READ}) AS answer_start
    FROM events
    WHERE type = 'turn' AND {IN_BATCHES}
"""
_FOUND_BEFORE = f"""
    SELECT content, complains, declines
    FROM text_findings FINAL
    WHERE (complains OR declines) AND {among("fresh", "session_id")}
"""


def read_texts(workspace: Workspace, batches: Batches) -> None:
    """Write the findings of the batches' turns, which must be staged as `fresh`.

    Where the batches are read again, each earlier finding is replaced, or written unchanged if its text is gone.
    """
    turns = workspace.table(_TEXTS, **batches.parameters)
    readable = ~turns["expired"].to_numpy()
    found = {
        "complains": readable & pushback.find_pushback(turns["question_start"]),
        "declines": readable & turns["has_answer"].to_numpy() & non_answer.find_non_answers(turns["answer_start"]),
    }
    kept = found["complains"] | found["declines"]
    if batches.again:
        before = workspace.table(_FOUND_BEFORE)
        for name in found:
            had = np.isin(turns["content"].to_numpy(), before.filter(before[name])["content"].to_numpy())
            found[name] |= had & ~readable
            kept |= had
    keys = turns.select(["agent", "session_id", "content"]).filter(kept)
    columns = {name: keys[name] for name in keys.column_names} | {name: each[kept] for name, each in found.items()}
    settled = pa.repeat(pa.scalar(workspace.stamped, pa.timestamp("us", "UTC")), keys.num_rows)
    workspace.connection.insert("text_findings", columns | {"settled": settled})
