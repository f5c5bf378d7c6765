"""Sums up each group's failures as items, so that reading the queue does not read the failures."""

from canaryloop.analysis.sessions.settling.workspace import SETTLED, Workspace
from canaryloop.review.models import EXPIRED
from canaryloop.review.queue.failures import FAILURE_COLUMNS
from canaryloop.review.queue.reasons import REASONS

MOST_WORDINGS = 50
# SQL for the groups that `write_failures` touches.
FOUND_OR_FORMER = "SELECT group_id FROM found UNION ALL SELECT group_id FROM former"

WORDING = "cityHash64('wording', question)"
SESSION = "cityHash64('session', session_id)"
_WEIGHTS = [float(reason.severity) for reason in REASONS.values()]
_SEVERITY = f"arrayMax(arrayMap(reason -> transform(reason, {list(REASONS)}, {_WEIGHTS}, 0.), reasons))"
_MEMBER_COLUMNS = ", ".join(f"failure.{column} AS {column}" for column in FAILURE_COLUMNS)


def members_of(groups: str, *, split: bool = True) -> str:
    """Return SQL for the failures of the groups that the SQL `groups` selects, each with the item that it is in.

    With `split` false, for groups that are known never to have been split, the query is quicker.
    """
    if not split:
        return f"SELECT *, group_id AS item FROM failures FINAL WHERE group_id IN ({groups})"
    moves = f"""
        SELECT group_id, member, argMax(item, (time, item)) AS item, max(time) AS moved
        FROM splits WHERE group_id IN ({groups}) GROUP BY group_id, member
    """
    return f"""
        SELECT
            {_MEMBER_COLUMNS},
            multiIf(
                by_session.item != '' AND by_session.moved >= by_wording.moved, by_session.item,
                by_wording.item != '', by_wording.item,
                failure.group_id
            ) AS item
        FROM (
            SELECT *, {SESSION} AS session FROM failures FINAL WHERE group_id IN ({groups})
        ) AS failure
        LEFT JOIN ({moves}) AS by_wording ON failure.group_id = by_wording.group_id AND wording = by_wording.member
        LEFT JOIN ({moves}) AS by_session ON failure.group_id = by_session.group_id AND session = by_session.member
    """


_SUMMARIES = f"""
        -- The most telling failure represents the item, since a correction or a manual query brings an expectation.
        argMax(
            (agent, session_id, turn_id, version, question, scenario, user_role, sample_week),
            (question != '{EXPIRED}', {_SEVERITY}, time, session_id, turn_id)
        ) AS best,
        arrayDistinct(groupArrayArray(reasons)) AS all_reasons,
        sumMapIf([question], [toUInt64(1)], question != '{EXPIRED}') AS asked
    SELECT
        item, best.1, best.2, best.3, best.4, best.5, best.6, best.7, best.8,
        arrayFilter(reason -> has(all_reasons, reason), {list(REASONS)}),
        max({_SEVERITY}),
        arrayUniq(groupArray(session_id)),
        arrayUniq(groupArray(unit)),
        arraySort(arrayDistinct(groupArray(version))),
        arraySort(arrayDistinct(groupArray(scenario))),
        argMax(version, (debut, version)),
        min(time),
        max(time),
        arraySlice(arraySort(pair -> (-toInt64(pair.2), pair.1), arrayZip(asked.1, asked.2)), 1, {MOST_WORDINGS}),
        any(group_id),
        {SETTLED}
    FROM members
    LEFT JOIN (SELECT agent, version, min(debut) AS debut FROM debuts GROUP BY agent, version) AS debuts
        USING (agent, version)
    GROUP BY item
"""


def sum_up_items(workspace: Workspace, groups: str) -> None:
    """Write the items of the groups that the SQL `groups` selects. One that has no failure left gets a size of zero."""
    # After the failures are written, so that of two overlapping passes, the one with the later stamp has seen more.
    workspace.stamp()
    members = f"members AS ({members_of(groups)})"
    workspace.execute(
        f"""
        INSERT INTO items (
            id, agent, session_id, turn_id, version, question, scenario, user_role, sample_week, reasons, severity,
            size, users, versions, scenarios, latest_version, first_seen, last_seen, wordings, group_id, settled
        )
        WITH {members}, {_SUMMARIES}
        """
    )
    workspace.execute(
        f"""
        INSERT INTO items (id, settled)
        WITH {members}
        -- A stamp of its own, by which the index tells one insert from another.
        SELECT id, {SETTLED} + INTERVAL 1 MICROSECOND
        FROM (SELECT group_id AS id FROM ({groups}) UNION DISTINCT SELECT item FROM splits WHERE group_id IN ({groups}))
        WHERE id NOT IN (SELECT item FROM members)
        """
    )
