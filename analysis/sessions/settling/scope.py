"""Finds the sessions that new batches of events can change."""

from canaryloop.analysis.sessions.settling.costs import LACKS_USAGE, PRICE_NAME, SENT_TOKENS, STATED_COST
from canaryloop.analysis.sessions.settling.text_findings import TEXT_STARTS
from canaryloop.analysis.sessions.settling.workspace import AS_WRITTEN, SETTLED, Workspace, known_user, link_key
from canaryloop.store.follow import IN_BATCHES, Batches

_FRESH = f"""
    SELECT
        type, agent, version, session_id, turn_id, user_id, score_id, time, revision, content,
        kind, name, {PRICE_NAME} AS price_name, asked, tools_sent, expired, {TEXT_STARTS},
        ifNull(answered, false) AS has_answer,
        error IS NOT NULL AS error_sent,
        latency_ms IS NOT NULL AS latency_sent,
        {STATED_COST} IS NOT NULL AS cost_sent,
        NOT cost_sent AND model != '' AND {SENT_TOKENS} AS tokens_sent,
        tokens_sent AND {LACKS_USAGE} AS lacks_usage,
        hasAny(tools.name, {{handoff_tools:Array(String)}}) AS handoff_called
    FROM events
    WHERE {IN_BATCHES} AND {{only_agent:String}} IN ('', agent)
"""

_LINKS = f"""
    INSERT INTO links (key, agent, session_id, turn_id, time, revision, content, settled)
    SELECT {link_key("turn_id")}, agent, session_id, '', time, revision, 0, {SETTLED}
    FROM fresh WHERE type = 'turn'
    UNION ALL
    SELECT {link_key("user_id")}, agent, session_id, '', time, revision, 0, {SETTLED}
    FROM fresh WHERE type = 'turn' AND {known_user("user_id")} != ''
    UNION ALL
    SELECT {link_key("score_id")}, agent, session_id, turn_id, time, revision, content, {SETTLED}
    FROM fresh WHERE score_id != ''
    {AS_WRITTEN}
"""

TARGETS = f"""
    SELECT agent, session_id, turn_id FROM fresh
    UNION ALL
    -- A score that is sent again under its id leaves the target that it had before.
    SELECT agent, session_id, turn_id
    FROM links
    WHERE key IN (SELECT {link_key("score_id")} FROM fresh WHERE score_id != '')
"""
"""SQL for the sessions and turns that the events in `fresh` are about."""

_SCOPE = f"""
    WITH targets AS ({TARGETS})
    SELECT agent, session_id FROM targets WHERE session_id != ''
    UNION DISTINCT
    -- An event that names only a turn id counts while one session has that id. Thousands may have it by now, but only
    -- the first to be linked can have had it alone. Passes that overlap blur which was first, so a few are taken.
    SELECT agent, holder
    FROM (
        SELECT key, agent, settled, any(session_id) AS holder
        FROM links
        WHERE key IN (
            SELECT {link_key("turn_id")}
            FROM events
            WHERE session_id = '' AND turn_id != '' AND agent IN (SELECT agent FROM fresh)
                AND turn_id IN (SELECT turn_id FROM targets)
        )
        GROUP BY key, agent, settled
        ORDER BY settled
        LIMIT 8 BY key
    )
"""


def stage_scope(workspace: Workspace, batches: Batches, only_agent: str = "") -> None:
    """Stage the batches' events as `fresh`, index them, and stage the sessions that they name as `scope`."""
    workspace.stage("fresh", _FRESH, only_agent=only_agent, **batches.parameters)
    workspace.execute(_LINKS)
    workspace.stage("scope", _SCOPE)
