"""Picks the current revision of each turn in `history`, and puts each session's turns in order."""

from canaryloop.analysis.sessions.settling.history import MOST_TURNS
from canaryloop.analysis.sessions.settling.workspace import AS_WRITTEN, Workspace

CURRENT_REVISION = "ORDER BY target, revision DESC, time DESC, content DESC LIMIT 1 BY target"

_CURRENT_TURNS = f"""
    SELECT
        *,
        if(extra, {MOST_TURNS + 1}, row_number() OVER whole) AS position,
        position = countIf(NOT extra) OVER whole AS last,
        anyIf(user_id, user != 0 AND NOT extra) OVER whole AS session_user,
        anyIf(scenario, scenario != '' AND NOT extra) OVER whole AS session_scenario,
        anyIf(user_role, user_role != '' AND NOT extra) OVER whole AS session_role,
        anyIf(content, notEmpty(attributes) AND NOT extra) OVER whole AS first_with_attributes,
        -- A user's first message cannot be about an answer, whatever it says.
        anyIf(content, asked) OVER whole AS first_asked,
        complains AND content != first_asked AND NOT extra AS complaint,
        leadInFrame(if(complains AND NOT extra, content, 0)) OVER whole AS next_complaint,
        next_complaint != 0 AND next_complaint != first_asked AS pushback
    FROM (
        SELECT * EXCEPT (type, kind, completed, name, value, score_id)
        FROM history
        WHERE content IN (SELECT content FROM history WHERE type = 'turn' {CURRENT_REVISION})
    )
    -- Logs often give a whole session one time. Then turn 9 comes before turn 10.
    WINDOW whole AS (
        PARTITION BY session
        ORDER BY extra, time, lengthUTF8(turn_id), turn_id
        ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING
    )
    {AS_WRITTEN}
"""


def stage_turns(workspace: Workspace) -> None:
    """Stage `current_turns`, each with its position and the facts of its session."""
    workspace.stage("current_turns", _CURRENT_TURNS)
