"""Copies new questions and answers to `texts`, where a search reads only the days that it asks about."""

from canaryloop.analysis.sessions.settling.workspace import SETTLED, TEXT_BYTES_AT_ONCE, Workspace
from canaryloop.store.follow import IN_BATCHES, Batches

_COPY = f"""
    INSERT INTO texts (agent, day, session_id, turn_id, content, time, question, answer, settled)
    SELECT agent, toDate(time), session_id, turn_id, content, time, question, answer, {SETTLED}
    FROM events
    WHERE {IN_BATCHES} AND {{only_agent:String}} IN ('', agent) AND type = 'turn' AND (question != '' OR answer != '')
    SETTINGS min_insert_block_size_bytes = {TEXT_BYTES_AT_ONCE}, max_block_size = 1024, max_threads = 1
"""


def copy_texts(workspace: Workspace, batches: Batches, only_agent: str = "") -> None:
    """Copy the text of the batches' turns as it is. Every turn would pay for folding it, and few are searched for."""
    workspace.execute(_COPY, only_agent=only_agent, **batches.parameters)
