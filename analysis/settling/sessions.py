"""Writes the settled turns and sessions. The definitions of a session's facts are here."""

from canaryloop.analysis.settling.costs import PRICE_SLOT
from canaryloop.analysis.settling.workspace import SETTLED, Workspace

_SETTLED_TURNS = f"""
    SELECT
        current_turns.* EXCEPT question,
        if(session_user = '', cityHash64('session', session_id), cityHash64('user', session_user)) AS unit,
        coalesce(
            cost_usd,
            per_request + (input_tokens - ifNull(cached_input_tokens, 0)) * per_input
                + ifNull(cached_input_tokens, 0) * per_cached_input + output_tokens * per_output
        ) AS cost,
        handoff_called OR has(kinds, 'handoff') AS handoff,
        content IN (SELECT earlier FROM repeats) OR has(kinds, 'reask') AS reasked,
        content IN (SELECT later FROM repeats) AS repeats_earlier,
        has(kinds, 'copy') AS copy,
        has(kinds, 'manual_query') AS manual_query,
        has(kinds, 'thumbs_up') AS thumbs_up,
        has(kinds, 'thumbs_down') AS thumbs_down,
        has(kinds, 'correction') AS correction,
        outcome, scores, reactions.reactions AS reactions
    FROM (
        SELECT *, toUInt32({PRICE_SLOT}) AS price_slot, ifNull(input_tokens, 0) AS tier_tokens FROM current_turns
    ) AS current_turns
    ASOF LEFT JOIN rates ON toString(model) = rate_model AND price_slot = slot AND tier_tokens >= from_tokens
    LEFT JOIN reactions ON content = turn
"""

# A row goes to every day that it may have been filed under before, and is marked deleted on all but its own.
_TURNS = f"""
    INSERT INTO turns (
        agent, day, session_id, turn_id, time, position, content, version, unit,
        scenario, user_role, model, attributes, latency_ms, cost_usd,
        failed, handoff, reasked, copy, manual_query, thumbs_up, thumbs_down, correction, scores, reactions,
        settled, deleted
    )
    SELECT
        agent, day, session_id, turn_id, time, position, content, version, unit,
        if(scenario = '', session_scenario, scenario), if(user_role = '', session_role, user_role),
        model, mapUpdate(session_attributes, attributes), latency_ms, cost,
        failed, handoff, reasked, copy, manual_query, thumbs_up, thumbs_down, correction, scores, reactions,
        {SETTLED}, day != toDate(time)
    FROM settled_turns
    ARRAY JOIN days AS day
"""

_SESSIONS = f"""
    INSERT INTO sessions (
        agent, day, session_id, started, version, versions, user_id, unit, scenario, user_role, model, attributes,
        outcome, completed, handoff, cost_usd, reasked, copy, manual_query, thumbs_up, thumbs_down, correction,
        steps, repeated_calls, call_failed, scores, settled, deleted
    )
    WITH
        min(time) AS started,
        max(scenario IN {{exempt_scenarios:Array(String)}}) AS exempt,
        max(last AND (repeats_earlier OR reasked)) OR maxIf(position + 1, reasked) = count() AS ends_in_reask,
        max(last AND (copy OR thumbs_up)) AS ends_approved,
        max(last AND (failed OR thumbs_down OR correction)) AS ends_badly,
        (exempt OR NOT max(handoff)) AND NOT max(manual_query) AND NOT ends_badly
            AND (ends_approved OR NOT ends_in_reask) AS no_sign_of_failure,
        -- Sorted, so that a sum comes out the same to the last bit whatever order the rows are read in.
        arraySort(groupArray(cost)) AS known_costs,
        arraySort(groupArrayArray(scores)) AS all_scores
    SELECT
        agent, arrayJoin(groupUniqArrayArray(days)) AS day, session_id, started,
        argMin(version, position), arraySort(groupUniqArray(version)),
        any(session_user), any(unit), any(session_scenario), any(session_role),
        argMinIf(model, position, model != ''), any(session_attributes),
        max(outcome), coalesce(max(outcome), no_sign_of_failure),
        if(exempt, NULL, max(handoff)),
        if(length(known_costs) = count(), arraySum(known_costs), NULL),
        max(reasked), max(copy), max(manual_query), max(thumbs_up), max(thumbs_down), max(correction),
        sum(length(calls)), sum(length(calls)) - length(arrayDistinct(groupArrayArray(calls))), max(call_failed),
        arrayReduce('avgMap', arrayMap(score -> map(score.1, score.2), all_scores)),
        {SETTLED}, day != toDate(started)
    FROM settled_turns
    GROUP BY agent, session_id
"""


def write_sessions(workspace: Workspace) -> None:
    workspace.stage("settled_turns", _SETTLED_TURNS)
    workspace.execute(_TURNS)
    workspace.execute(_SESSIONS)
