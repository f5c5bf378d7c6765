"""Records the kinds of event and field that each agent and version has sent."""

from canaryloop.analysis.sessions.settling.workspace import AS_WRITTEN, SETTLED, Workspace

# The versions that got a complaint which did not open its session. A row of `seen` is never taken back, so superseded
# revisions count too. Otherwise it would matter whether a pass ran before the later revision came.
_COMPLAINED_TO = """
    WITH (time, lengthUTF8(turn_id), turn_id) AS place
    SELECT agent, arrayJoin(arrayFilter(each -> each.2 > opening, complaints)).1 AS version
    FROM (
        SELECT any(agent) AS agent, min(place) AS opening, groupArrayIf((version, place), complains) AS complaints
        FROM history
        WHERE asked AND session IN (SELECT session FROM history WHERE complains)
        GROUP BY session
        HAVING min(target) != max(target)
    )
"""

_SEEN = f"""
    INSERT INTO seen (agent, version, kind, settled)
    SELECT DISTINCT
        agent,
        version,
        arrayJoin(arrayFilter(word -> word != '', [
            toString(type),
            toString(kind),
            if(type = 'score', 'score:' || name, ''),
            if(tokens_sent, 'model:' || price_name, ''),
            if(lacks_usage, 'no_usage:' || price_name, ''),
            if(asked, 'question', ''),
            if(has_answer, 'answer', ''),
            if(tools_sent, 'tools', ''),
            if(error_sent, 'error', ''),
            if(latency_sent, 'latency', ''),
            if(cost_sent, 'cost', ''),
            if(handoff_called, 'handoff', '')
        ])),
        {SETTLED}
    FROM (
        SELECT DISTINCT
            type, agent, version, kind, name, price_name, lacks_usage,
            asked, has_answer, tools_sent, error_sent, latency_sent, cost_sent, tokens_sent, handoff_called
        FROM fresh
    )
    UNION ALL
    SELECT DISTINCT agent, version, 'pushback', {SETTLED} FROM ({_COMPLAINED_TO})
    {AS_WRITTEN}
"""


def record_seen(workspace: Workspace) -> None:
    """Write to `seen` what `fresh` holds, and the pushback that `history` shows."""
    workspace.execute(_SEEN)
