"""Joins feedback, signals, outcomes and scores to their turns, and keeps the winner of each identity."""

from canaryloop.analysis.sessions.settling.history import TARGET_KEY
from canaryloop.analysis.sessions.settling.workspace import Workspace, among, known_user, link_key
from canaryloop.signals import MANUAL_QUERY, SIGNALS, VOTE_KINDS

_SENT = ", ".join(f"max(stands AND kind = '{each.key}') AS {each.key}_sent" for each in SIGNALS if each.sent_as)
_COLUMNS = "type, kind, user_id, completed, name, value, score_id, revision, time, content"

_BY_TURN_ID = f"""
    SELECT agent, turn_id, {link_key("turn_id")} AS key, {_COLUMNS}
    FROM events
    WHERE session_id = '' AND {among("current_turns", "turn_id")}
    LIMIT 1 BY content
"""

_TARGETED = f"""
    SELECT agent, target, {_COLUMNS} FROM history WHERE type != 'turn'
    UNION ALL
    SELECT agent, {TARGET_KEY}, {_COLUMNS}
    FROM by_turn_id
    JOIN (
        SELECT key, any(holder) AS session_id
        FROM (SELECT key, session_id AS holder FROM links WHERE key IN (SELECT key FROM by_turn_id))
        GROUP BY key
        HAVING min(holder) = max(holder)
    ) AS only_holder USING key
"""

_REACTIONS = f"""
    WITH
        current_scores AS (
            SELECT argMax(content, (revision, time, content))
            FROM links
            WHERE key IN (SELECT {link_key("score_id")} FROM targeted WHERE score_id != '')
            GROUP BY key
        ),
        -- An event that names only a session is about how it ended, so it goes to the last turn.
        targets AS (
            SELECT arrayJoin(if(last, [target, cityHash64(session, '')], [target])) AS named,
                content AS turn, session_user
            FROM current_turns
        ),
        ranked AS (
            SELECT
                turn, kind, completed, name, value, score_id, content,
                cityHash64(turn, multiIf(
                    type = 'outcome', cityHash64('outcome'),
                    score_id != '', cityHash64('score_id', score_id),
                    type = 'score', cityHash64('score', target, name),
                    kind IN {VOTE_KINDS},
                        cityHash64('vote', target, if({known_user("user_id")} = '', session_user, user_id)),
                    content
                )) AS identity,
                row_number() OVER (PARTITION BY identity ORDER BY revision DESC, time DESC, content DESC) = 1 AS stands
            FROM targeted AS event
            JOIN targets ON target = named
        )
    SELECT
        turn,
        {_SENT},
        maxIf(completed, stands) AS outcome,
        CAST(
            arraySort(arrayZip(groupArrayIf(name, scored), groupArrayIf(value, scored))),
            'Array(Tuple(name String, value Float64))'
        ) AS scores,
        groupArrayIf(content, stands AND kind != 'retract' AND (name = '' OR scored)) AS attached,
        count() AS reactions
    FROM (
        SELECT turn, stands, kind, completed, toString(name) AS name, value, content,
            stands AND value IS NOT NULL AND (score_id = '' OR content IN current_scores) AS scored
        FROM ranked
        UNION ALL
        SELECT turn, true, toLowCardinality('{MANUAL_QUERY}'), NULL, '', NULL, query, false FROM related
    )
    GROUP BY turn
"""


def stage_reactions(workspace: Workspace) -> None:
    """Stage `reactions`: one row for each of `current_turns` that has any, by the turn's content."""
    workspace.stage("by_turn_id", _BY_TURN_ID)
    workspace.stage("targeted", _TARGETED)
    workspace.stage("reactions", _REACTIONS)
