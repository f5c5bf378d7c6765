"""The current revision of each turn in scope, in its session's order."""

from canaryloop.analysis.settling.workspace import IN_SCOPE, Workspace, known_user

CURRENT_REVISION = """
    ORDER BY agent, session_id, turn_id, revision DESC, time DESC, content DESC
    LIMIT 1 BY agent, session_id, turn_id
"""

_CURRENT_TURNS = f"""
    SELECT
        *,
        row_number() OVER session AS position,
        position = count() OVER session AS last,
        anyIf(user_id, {known_user("user_id")} != '') OVER session AS session_user,
        anyIf(scenario, scenario != '') OVER session AS session_scenario,
        anyIf(user_role, user_role != '') OVER session AS session_role,
        anyIf(content, notEmpty(attributes)) OVER session AS first_with_attributes
    FROM (
        SELECT
            agent, session_id, turn_id, user_id, time, content, version, scenario, user_role, attributes,
            question, asked, latency_ms, cost_usd, model, input_tokens, cached_input_tokens, output_tokens,
            failed, calls, call_failed,
            hasAny(tools.name, {{handoff_tools:Array(String)}}) AS handoff_called
        FROM events
        WHERE type = 'turn' AND {IN_SCOPE}
        {CURRENT_REVISION}
    )
    -- Logs often give a whole session one time. Then turn 9 comes before turn 10.
    WINDOW session AS (
        PARTITION BY agent, session_id
        ORDER BY time, lengthUTF8(turn_id), turn_id
        ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING
    )
"""


def stage_turns(workspace: Workspace) -> None:
    workspace.stage("current_turns", _CURRENT_TURNS)
