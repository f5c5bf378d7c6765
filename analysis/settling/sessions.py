"""Writes the settled turns and sessions. The definitions of a session's facts are here."""

from canaryloop.analysis.settling.costs import PRICE_SLOT
from canaryloop.analysis.settling.text_findings import DECLINING
from canaryloop.analysis.settling.workspace import SETTLED, Workspace, known_user
from canaryloop.signals import BY_KEY, FAILURE_SIGNS, SIGNALS

# The signals that are known only from their events.
_ONLY_SENT = ", ".join(f"{each.key}_sent AS {each.column}" for each in SIGNALS if each.sent_as and not each.found_in)
# A failed tool call is kept only by session, and an error only by turn.
_OF_TURNS = ", ".join(each.column for each in SIGNALS if each.key != "tool_error")
_OF_SESSIONS = [each.column for each in SIGNALS if each.counted_in == "sessions"]

_SETTLED_TURNS = f"""
    SELECT
        current_turns.* EXCEPT question,
        if(session_user = '', cityHash64('session', session_id), cityHash64('user', session_user)) AS unit,
        coalesce(
            cost_usd,
            per_request + (input_tokens - ifNull(cached_input_tokens, 0)) * per_input
                + ifNull(cached_input_tokens, 0) * per_cached_input + output_tokens * per_output
        ) AS cost,
        handoff_called OR handoff_sent AS handoff,
        content IN (SELECT earlier FROM repeats WHERE stands) OR reask_sent AS reasked,
        content IN (SELECT later FROM repeats WHERE stands) AS repeats_earlier,
        (content IN ({DECLINING}) OR asked AND NOT ifNull(answered, true))
            AND NOT failed AND NOT handoff_called AS non_answer,
        {_ONLY_SENT},
        outcome, scores, attached, reactions.reactions AS reactions, session_attributes,
        arrayDistinct(arrayPushBack(revision_days, toDate(time))) AS days,
        arrayPushBack(revision_users, {known_user("user_id")}) AS user_ids,
        length(arrayDistinct(arrayPushBack(revision_times, time))) AS times_sent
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
        SELECT
            target AS revised_turn,
            groupUniqArray(toDate(time)) AS revision_days,
            groupUniqArray(time) AS revision_times,
            groupUniqArray({known_user("user_id")}) AS revision_users
        FROM history
        WHERE type = 'turn' AND content NOT IN (SELECT content FROM current_turns)
        GROUP BY revised_turn
    ) AS superseded ON target = revised_turn
"""

# A row goes to every day that it may have been filed under before, and is marked deleted on all but its own.
_TURNS = f"""
    INSERT INTO turns (
        agent, day, session_id, turn_id, time, position, content, version, unit,
        scenario, user_role, model, attributes, latency_ms, cost_usd,
        {_OF_TURNS}, complaint, error_sent, scores, reactions,
        repeats_earlier, attached, settled, deleted
    )
    SELECT
        agent, day, session_id, turn_id, time, position, content, version, unit,
        if(scenario = '', session_scenario, scenario), if(user_role = '', session_role, user_role),
        model, mapUpdate(session_attributes, attributes), latency_ms, cost,
        {_OF_TURNS}, complaint, error_sent, scores, reactions,
        repeats_earlier, attached, {SETTLED}, day != toDate(time)
    FROM settled_turns
    ARRAY JOIN days AS day
"""


def _sign_of_failure(key: str) -> str:
    """Return SQL for whether a signal ends the inferred completion of the session that `_TOTALS` sums up."""
    column = BY_KEY[key].column
    if key == "handoff":
        return "max(handoff) AND NOT exempt"
    if key == "pushback":
        return "ends_in_complaint AND NOT ends_approved"
    if key == "reask":
        repeated = "greatest(maxIf(position, repeats_earlier), maxIf(position + 1, reasked))"
        return f"{repeated} >= ending AND NOT ends_approved"
    if FAILURE_SIGNS[key].where == "anywhere":
        return f"max({column})"
    return f"maxIf(position, {column}) >= if(ends_approved, count(), ending)"


_FAILURE_SIGNS = " + ".join(f"if({_sign_of_failure(key)}, {sign.bit}, 0)" for key, sign in FAILURE_SIGNS.items())

_TOTALS = f"""
    WITH
        max(scenario IN {{exempt_scenarios:Array(String)}}) AS exempt,
        max(last AND (copy OR thumbs_up)) AS ends_approved,
        maxIf(position, asked AND NOT complaint) AS last_question,
        maxIf(position, complaint) > last_question AS ends_in_complaint,
        -- The reply to a complaint is no new start, so the session's ending begins at what was complained about.
        if(ends_in_complaint, last_question, count()) AS ending,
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
        {_FAILURE_SIGNS} AS failure_signs,
        coalesce(declared, failure_signs = 0) AS completed,
        if(exempt, NULL, max(handoff)) AS any_handoff,
        {", ".join(f"max({column}) AS any_{column}" for column in _OF_SESSIONS if column != "handoff")},
        if(length(known_costs) = count(), arraySum(known_costs), NULL) AS total_cost,
        max(cost IS NULL AND (input_tokens IS NOT NULL OR output_tokens IS NOT NULL)) AS unpriced,
        max(asked) AS any_asked,
        max(ifNull(answered, false)) AS any_answered,
        max(tools_sent) AS any_tools_sent,
        arrayCount(id -> id != '', arrayDistinct(groupArrayArray(user_ids))) AS users,
        sum(times_sent) AS turns_sent,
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
        outcome, completed, failure_signs, cost_usd, unpriced, asked, answered, tools_sent, users,
        {", ".join(_OF_SESSIONS)},
        turns_sent, steps, repeated_calls, scores, settled, deleted
    )
    SELECT
        agent, arrayJoin(all_days) AS day, session_id, time, version, versions, session_user, unit,
        session_scenario, session_role, first_model, session_attributes,
        declared, completed, failure_signs, total_cost, unpriced, any_asked, any_answered, any_tools_sent, users,
        {", ".join(f"any_{column}" for column in _OF_SESSIONS)},
        turns_sent, steps, repeated_calls, mean_scores, {SETTLED}, day != toDate(time)
    FROM settled_turns
    JOIN ({_TOTALS}) AS totals ON content = first_turn
"""


def write_sessions(workspace: Workspace) -> None:
    workspace.stage("settled_turns", _SETTLED_TURNS)
    workspace.execute(_TURNS)
    workspace.execute(_SESSIONS)
