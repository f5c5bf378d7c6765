"""Finds the questions that were asked again."""

import pyarrow as pa

from canaryloop.analysis.sessions.settling.workspace import AS_WRITTEN, IN_SCOPE, SETTLED, Workspace
from canaryloop.language.reasks.detect import is_reask

# A complaint is pushback and no re-ask. The question after it is compared with the one that was complained about.
_PAIRS = f"""
    SELECT
        earlier, later, previous, question,
        (earlier, later) IN (SELECT earlier, later FROM reasks FINAL WHERE stands AND {IN_SCOPE}) AS found_before
    FROM (
        SELECT
            content AS later, question,
            lag(content) OVER asking AS earlier,
            lag(question) OVER asking AS previous
        FROM current_turns
        WHERE asked AND NOT complaint AND NOT (position = 1 AND last)
        WINDOW asking AS (PARTITION BY session ORDER BY position)
    )
    WHERE earlier != 0
"""

_KEEP = f"""
    INSERT INTO reasks (agent, session_id, earlier, later, stands, settled)
    SELECT agent, session_id, earlier, later, stands, {SETTLED}
    FROM current_turns JOIN repeats ON content = later
    {AS_WRITTEN}
"""


def stage_repeats(workspace: Workspace, *, afresh: bool) -> None:
    """Stage `repeats`, the pairs of turns that ask the same, and store them in `reasks` to outlast their text.

    A repeat takes the longest to compare, and each later event of its session brings it back. So a pair that was found
    before is compared again only with `afresh`. If it then proves to be no repeat, it is stored with `stands` false.
    """
    pairs = workspace.table(_PAIRS)
    columns = (pairs[name].to_pylist() for name in ("previous", "question", "found_before"))
    found = [
        is_reask(previous, question) if previous and question and (afresh or not found_before) else bool(found_before)
        for previous, question, found_before in zip(*columns, strict=True)
    ]
    pairs = pairs.append_column("stands", pa.array(found, pa.bool_()))
    kept = pairs["stands"].to_numpy() | pairs["found_before"].to_numpy().astype(bool)
    repeats = pairs.select(["earlier", "later", "stands"]).filter(kept)
    structure = "earlier UInt64, later UInt64, stands Bool"
    workspace.upload("repeats", structure, {name: repeats[name] for name in repeats.column_names})
    if repeats.num_rows:
        workspace.execute(_KEEP)
