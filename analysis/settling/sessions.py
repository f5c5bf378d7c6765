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
        handoff_called OR handoff_signalled AS handoff,
        content IN (SELECT earlier FROM repeats) OR reask_signalled AS reasked,
        content IN (SELECT later FROM repeats) AS repeats_earlier,
        copy, manual_query, thumbs_up, thumbs_down, correction,
        outcome, scores, attached, reactions.reactions AS reactions, session_attributes,
        if(empty(revision_days), [toDate(time)], arrayDistinct(revision_days)) AS days
    FROM (
        SELECT *, toUInt32({PRICE_SLOT}) AS price_slot, ifNull(input_tokens, 0) AS tier_tokens FROM current_turns
    ) AS current_turns
    ASOF LEFT JOIN rates ON toString(model) = rate_model AND price_slot = slot AND tier_tokens >= from_tokens
    LEFT JOIN reactions ON content = turn
    LEFT JOIN (
        SELECT content AS source, attributes AS session_attributes
        FROM current_turns
        WHERE content = first_with_attributes
    ) AS sources ON first_with_attributes = source
    LEFT JOIN (
        SELECT target AS moved_turn, groupArray(toDate(time)) AS revision_days
        FROM history
        WHERE type = 'turn'
        GROUP BY moved_turn
        HAVING min(toDate(time)) != max(toDate(time))
    ) AS moved ON target = moved_turn
"""

# A row goes to every day that it may have been filed under before, and is marked deleted on all but its own.
_TURNS = f"""
    INSERT INTO turns (
        agent, day, session_id, turn_id, time, position, content, version, unit,
        scenario, user_role, model, attributes, latency_ms, cost_usd,
        failed, handoff, reasked, copy, manual_query, thumbs_up, thumbs_down, correction, scores, reactions,
        repeats_earlier, attached, settled, deleted
    )
    SELECT
        agent, day, session_id, turn_id, time, position, content, version, unit,
        if(scenario = '', session_scenario, scenario), if(user_role = '', session_role, user_role),
        model, mapUpdate(session_attributes, attributes), latency_ms, cost,
        failed, handoff, reasked, copy, manual_query, thumbs_up, thumbs_down, correction, scores, reactions,
        repeats_earlier, attached, {SETTLED}, day != toDate(time)
    FROM settled_turns
    ARRAY JOIN days AS day
"""

_TOTALS = """
    WITH
        max(scenario IN {exempt_scenarios:Array(String)}) AS exempt,
        max(last AND (repeats_earlier OR reasked)) OR maxIf(position + 1, reasked) = count() AS ends_in_reask,
        max(last AND (copy OR thumbs_up)) AS ends_approved,
        max(last AND (failed OR thumbs_down OR correction)) AS ends_badly,
        (exempt OR NOT max(handoff)) AND NOT max(manual_query) AND NOT ends_badly
            AND (ends_approved OR NOT ends_in_reask) AS no_sign_of_failure,
        -- Sorted, so that a sum comes out the same to the last bit whatever order the rows are read in.
        arraySort(groupArray(cost)) AS known_costs,
        arraySort(arrayZip(groupArrayArray(scores.name), groupArrayArray(scores.value))) AS all_scores,
        arrayDistinct(all_scores.1) AS score_names
    SELECT
        maxIf(content, position = 1) AS first_turn,
        arrayDistinct(groupArrayArray(days)) AS all_days,
        arraySort(arrayDistinct(groupArray(version))) AS versions,
        argMinIf(model, position, model != '') AS first_model,
        max(outcome) AS declared,
        coalesce(declared, no_sign_of_failure) AS completed,
        if(exempt, NULL, max(handoff)) AS any_handoff,
        if(length(known_costs) = count(), arraySum(known_costs), NULL) AS total_cost,
        max(reasked) AS any_reask,
        max(copy) AS any_copy,
        max(manual_query) AS any_manual_query,
        max(thumbs_up) AS any_thumbs_up,
        max(thumbs_down) AS any_thumbs_down,
        max(correction) AS any_correction,
        max(call_failed) AS any_failed_call,
        sum(length(calls)) AS steps,
        steps - arrayUniq(groupArrayArray(calls)) AS repeated_calls,
        mapFromArrays(
            score_names, arrayMap(name -> arrayAvg(arrayFilter(score -> score.1 = name, all_scores).2), score_names)
        ) AS mean_scores
    FROM settled_turns
    GROUP BY session
"""

_SESSIONS = f"""
    INSERT INTO sessions (
        agent, day, session_id, started, version, versions, user_id, unit, scenario, user_role, model, attributes,
        outcome, completed, handoff, cost_usd, reasked, copy, manual_query, thumbs_up, thumbs_down, correction,
        steps, repeated_calls, call_failed, scores, settled, deleted
    )
    SELECT
        agent, arrayJoin(all_days) AS day, session_id, time, version, versions, session_user, unit,
        session_scenario, session_role, first_model, session_attributes,
        declared, completed, any_handoff, total_cost, any_reask, any_copy, any_manual_query,
        any_thumbs_up, any_thumbs_down, any_correction,
        steps, repeated_calls, any_failed_call, mean_scores, {SETTLED}, day != toDate(time)
    FROM settled_turns
    JOIN ({_TOTALS}) AS totals ON content = first_turn
"""


def write_sessions(workspace: Workspace) -> None:
    workspace.stage("settled_turns", _SETTLED_TURNS)
    workspace.execute(_TURNS)
    workspace.execute(_SESSIONS)
