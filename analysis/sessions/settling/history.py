"""Reads all events of the sessions that a pass derives again.

Sessions with random ids lie all over `events`, so this is the reading that slows as the table grows. It is done once.
"""

from canaryloop.analysis.sessions.settling.text_findings import FINDINGS
from canaryloop.analysis.sessions.settling.workspace import IN_SCOPE, Workspace, among, known_user

# Sorting, grouping and joining by one number is much quicker than by two or three strings.
SESSION_KEY = "cityHash64(agent, session_id)"
TARGET_KEY = f"cityHash64({SESSION_KEY}, turn_id)"

_UNREAD = f"{SESSION_KEY} NOT IN (SELECT session FROM history)"


def _events(condition: str) -> str:
    """Return SQL for the events that meet `condition`, each once even if its copies are not merged yet."""
    return f"""
        SELECT
            type, agent, session_id, turn_id, user_id, time, revision, content,
            {SESSION_KEY} AS session, {TARGET_KEY} AS target,
            version, scenario, user_role, attributes, question, asked, answered, tools_sent,
            complains, declines, error IS NOT NULL AS error_sent,
            if({known_user("user_id")} = '', 0, cityHash64(user_id)) AS user,
            latency_ms, cost_usd, model, provider,
            input_tokens, cached_input_tokens, cache_write_tokens, output_tokens, reasoning_tokens,
            failed, call_failed, length(calls) AS call_count,
            -- The hashes and the names outlast the text, so expiry does not make arguments look unsent.
            arrayFilter((call, tool) -> call != cityHash64(tool, ''), calls, tools.name) AS keys_of_calls,
            hasAny(tools.name, {{handoff_tools:Array(String)}}) AS handoff_called,
            kind, completed, name, value, score_id
        FROM events
        LEFT JOIN ({FINDINGS}) AS findings USING content
        WHERE {condition}
        LIMIT 1 BY content
    """


def stage_history(workspace: Workspace) -> None:
    """Stage `history`: the events of the sessions in `scope`."""
    workspace.stage("history", _events(IN_SCOPE))


def extend_history(workspace: Workspace, sessions: str) -> bool:
    """Add the sessions that the table `sessions` names to `scope` and `history`. Return whether any was new."""
    unread = f"SELECT agent, session_id FROM {sessions} WHERE {_UNREAD}"
    if not workspace.rows(f"{unread} LIMIT 1"):
        return False
    workspace.stage("unread", unread)
    events = _events(f"{among('unread', 'session_id')} AND {_UNREAD}")
    workspace.execute("INSERT INTO scope SELECT agent, session_id FROM unread")
    workspace.execute(f"INSERT INTO history {events}")
    return True
