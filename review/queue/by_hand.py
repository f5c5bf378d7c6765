"""Keeps an item in the queue for each turn that someone sent to the review by hand.

Such a turn is a group of its own, with no row in `failure_links`, so that no change of its signals withdraws it.
"""

from canaryloop.analysis.sessions.settling.workspace import Workspace, among
from canaryloop.review.queue.failures import short_id, stage_failures, write_failures
from canaryloop.review.queue.items import FOUND_OR_FORMER, sum_up_items
from canaryloop.review.queue.reasons import BY_HAND

_IN_SENT = among("sent", "session_id")
_AS_THEY_STAND = f"""
    SELECT agent, session_id, turn_id, toString(time) AS time, version, unit, scenario, user_role, question, expired
    FROM (
        SELECT agent, session_id, turn_id, time, content, version, unit, scenario, user_role
        FROM turns FINAL
        WHERE {_IN_SENT} AND (agent, session_id, turn_id) IN sent
            AND day IN (SELECT DISTINCT toDate(time) FROM events WHERE {_IN_SENT} AND type = 'turn')
    ) AS turn
    ANY JOIN (
        SELECT content, question, expired FROM events WHERE {_IN_SENT} AND (agent, session_id, turn_id) IN sent
    ) AS text USING content
"""
_FORMER = ("agent", "group_id", "session_id", "turn_id")


def item_id_of(agent: str, session_id: str, turn_id: str) -> str:
    return short_id(agent, BY_HAND, session_id, turn_id)


def queue_sent_turns(workspace: Workspace, condition: str, **parameters: str) -> None:
    """Bring the items of the rows of `sent_turns` that meet `condition` in step with their turns.

    The item of a turn that no longer exists is withdrawn. That of a turn whose text has expired is left as it is.
    """
    select = f"SELECT DISTINCT agent, session_id, turn_id FROM sent_turns WHERE {condition}"
    if not (sent := workspace.table(select, **parameters).to_pylist()):
        return
    workspace.stamp()
    workspace.stage("sent", select, **parameters)
    turns = workspace.table(_AS_THEY_STAND).to_pylist()
    for row in (*sent, *turns):
        row["group_id"] = item_id_of(row["agent"], row["session_id"], row["turn_id"])
    expired = {turn["group_id"] for turn in turns if turn["expired"]}
    stage_failures(
        workspace, [turn | {"reasons": [BY_HAND], "sample_week": ""} for turn in turns if not turn["expired"]]
    )
    former = {name: [row[name] for row in sent if row["group_id"] not in expired] for name in _FORMER}
    workspace.upload("former", ", ".join(f"{name} String" for name in _FORMER), former)
    write_failures(workspace)
    sum_up_items(workspace, FOUND_OR_FORMER)
