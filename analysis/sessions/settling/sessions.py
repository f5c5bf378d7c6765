"""Writes the settled turns and sessions. The definitions of a session's facts are here."""

from canaryloop.analysis.sessions.settling.costs import COST, SENT_TOKENS, WITH_RATES
from canaryloop.analysis.sessions.settling.workspace import AS_WRITTEN, SETTLED, Workspace
from canaryloop.signals import BY_KEY, FAILURE_SIGNS, SIGNALS

# The signals that are known only from their events.
_ONLY_SENT = ", ".join(f"{each.key}_sent AS {each.column}" for each in SIGNALS if each.sent_as and not each.found_in)
# A failed tool call is kept only by session, and an error only by turn.
_OF_TURNS = ", ".join(each.column for each in SIGNALS if each.key != "tool_error")
_OF_SESSIONS = [each.column for each in SIGNALS if each.counted_in == "sessions"]
_AS_SENT = """
    question_key, tool_names, tool_errors, tool_latencies_ms, error_kind,
    input_tokens, cached_input_tokens, output_tokens
"""
_APPROVES = " OR ".join(each.column for each in SIGNALS if each.better == "higher")

_SETTLED_TURNS = f"""
    SELECT
        current_turns.*,
        if(session_user = '', cityHash64('session', session_id), cityHash64('user', session_user)) AS unit,
        {COST} AS cost,
        handoff_called OR handoff_sent AS handoff,
        content IN (SELECT earlier FROM repeats) OR reask_sent AS reasked,
        content IN (SELECT later FROM repeats) AS repeats_earlier,
        (declines OR asked AND NOT ifNull(answered, true)) AND NOT failed AND NOT handoff_called AS non_answer,
        {_ONLY_SENT},
        outcome, scores, attached, reactions.reactions AS reactions, session_attributes,
        if(empty(revision_days), [toDate(time)], revision_days) AS days,
        greatest(revision_times, 1) AS times_sent,
        arrayPushBack(revision_users, user) AS user_keys
    FROM current_turns
    {WITH_RATES}
    LEFT JOIN reactions ON content = turn
    LEFT JOIN (
        SELECT content AS source, attributes AS session_attributes
        FROM current_turns
        WHERE content = first_with_attributes
    ) AS sources ON first_with_attributes = source
    LEFT JOIN (
        SELECT
            target AS revised_turn,
            arrayDistinct(groupArray(toDate(time))) AS revision_days,
            arrayUniq(groupArray(time)) AS revision_times,
            groupArray(user) AS revision_users
        FROM history
        WHERE type = 'turn'
        GROUP BY revised_turn
        HAVING count() > 1
    ) AS revised ON target = revised_turn
    {AS_WRITTEN}
"""

# A row goes to every day that it may have been filed under before, and is marked deleted on all but its own.
_TURNS = f"""
    INSERT INTO turns (
        agent, day, session_id, turn_id, time, position, content, version, unit,
        scenario, user_role, model, attributes, latency_ms, cost_usd,
        {_OF_TURNS}, {_AS_SENT}, complaint, error_sent, scores, reactions,
        repeats_earlier, attached, settled, deleted
    )
    SELECT
        agent, day, session_id, turn_id, time, position, content, version, unit,
        if(scenario = '', session_scenario, scenario), if(user_role = '', session_role, user_role),
        model, mapUpdate(session_attributes, attributes), latency_ms, cost,
        {_OF_TURNS}, {_AS_SENT}, complaint, error_sent, scores, reactions,
        repeats_earlier, attached, {SETTLED}, day != toDate(time)
    FROM settled_turns
    ARRAY JOIN days AS day
    {AS_WRITTEN}
"""


# The signs of failure that take more than their signal's column. Each is SQL on a row of `_TOTALS`.
_OWN_RULES = {
    "handoff": "ifNull(any_handoff, false)",
    "pushback": "last_complaint > last_question AND NOT ends_approved",
    "reask": "greatest(last_repeat, after_reask) >= ending AND NOT ends_approved",
}
_AT_ENDING = [key for key, sign in FAILURE_SIGNS.items() if sign.where == "ending" and key not in _OWN_RULES]
_SIGNS = {key: f"any_{BY_KEY[key].column}" for key in FAILURE_SIGNS} | _OWN_RULES
_SIGNS |= {key: f"last_{key} >= if(ends_approved, turn_count, ending)" for key in _AT_ENDING}
_FAILURE_SIGNS = " + ".join(f"({rule}) * {FAILURE_SIGNS[key].bit}" for key, rule in _SIGNS.items())

_TOTALS = f"""
    WITH
        max(scenario IN {{exempt_scenarios:Array(String)}}) AS exempt,
        -- Sorted, so that a sum comes out the same to the last bit whatever order the rows are read in.
        arraySort(groupArray(cost)) AS known_costs,
        arraySort(groupArrayArray(scores)) AS all_scores,
        arrayDistinct(all_scores.1) AS score_names
    SELECT
        maxIf(content, position = 1) AS first_turn,
        arrayDistinct(groupArrayArray(days)) AS all_days,
        arraySort(arrayDistinct(groupArray(version))) AS versions,
        argMinIf(model, position, model != '') AS first_model,
        max(outcome) AS declared,
        count() AS turn_count,
        max(time) AS last_turn_time,
        max(last AND ({_APPROVES})) AS ends_approved,
        maxIf(position, asked AND NOT complaint) AS last_question,
        maxIf(position, complaint) AS last_complaint,
        maxIf(position, repeats_earlier) AS last_repeat,
        maxIf(position + 1, reasked) AS after_reask,
        {", ".join(f"maxIf(position, {BY_KEY[key].column}) AS last_{key}" for key in _AT_ENDING)},
        if(exempt, NULL, max(handoff)) AS any_handoff,
        {", ".join(f"max({column}) AS any_{column}" for column in _OF_SESSIONS if column != "handoff")},
        -- A turn that failed with no usage adds nothing. A session of such turns alone must not look cheap.
        if(
            notEmpty(known_costs) AND min(cost IS NOT NULL OR failed AND NOT {SENT_TOKENS}), arraySum(known_costs), NULL
        ) AS total_cost,
        max(cost IS NULL AND {SENT_TOKENS}) AS unpriced,
        max(asked) AS any_asked,
        max(ifNull(answered, false)) AS any_answered,
        max(tools_sent) AS any_tools_sent,
        arrayCount(key -> key != 0, arrayDistinct(groupArrayArray(user_keys))) AS users,
        sum(times_sent) AS turns_sent,
        max(failed) AS any_failed,
        max(latency_ms) AS slowest_ms,
        arraySort(arrayDistinct(groupArrayIf(toString(model), model != ''))) AS models,
        arraySort(arrayDistinct(groupArrayArray(tool_names))) AS called_tools,
        arraySort(arrayDistinct(
            groupArrayArray(arrayFilter((tool, kind) -> kind != 0, tool_names, tool_errors))
        )) AS failed_tools,
        arraySort(arrayDistinct(
            groupArrayArray(arrayFilter(kind -> kind != 0, arrayPushBack(tool_errors, error_kind)))
        )) AS error_kinds,
        sum(call_count) AS steps,
        sum(length(keys_of_calls)) AS calls_with_args,
        calls_with_args - arrayUniq(groupArrayArray(keys_of_calls)) AS repeated_calls,
        mapFromArrays(
            score_names, arrayMap(name -> arrayAvg(arrayFilter(score -> score.1 = name, all_scores).2), score_names)
        ) AS mean_scores
    FROM settled_turns
    WHERE NOT extra
    GROUP BY session
"""

_SESSIONS = f"""
    INSERT INTO sessions (
        agent, day, session_id, started, last_turn_time, version, versions, user_id, unit,
        scenario, user_role, model, attributes,
        outcome, completed, failure_signs, cost_usd, unpriced, asked, answered, tools_sent, users,
        {", ".join(_OF_SESSIONS)},
        turn_count, failed, slowest_ms, models, called_tools, failed_tools, error_kinds,
        turns_sent, steps, calls_with_args, repeated_calls, scores, settled, deleted
    )
    WITH
        -- The reply to a complaint is no new start, so a session's ending then begins at what was complained about.
        if(last_complaint > last_question, last_question, turn_count) AS ending,
        {_FAILURE_SIGNS} AS failure_signs
    SELECT
        agent, arrayJoin(all_days) AS day, session_id, time, last_turn_time, version, versions, session_user, unit,
        session_scenario, session_role, first_model, session_attributes,
        declared, coalesce(declared, failure_signs = 0), failure_signs,
        total_cost, unpriced, any_asked, any_answered, any_tools_sent, users,
        {", ".join(f"any_{column}" for column in _OF_SESSIONS)},
        turn_count, any_failed, slowest_ms, models, called_tools, failed_tools, error_kinds,
        turns_sent, steps, calls_with_args, repeated_calls, mean_scores, {SETTLED}, day != toDate(time)
    FROM settled_turns
    JOIN ({_TOTALS}) AS totals ON content = first_turn
    {AS_WRITTEN}
"""


def write_sessions(workspace: Workspace) -> None:
    """Write a row for each turn and session of the pass, which replaces any from an earlier stamp."""
    workspace.stage("settled_turns", _SETTLED_TURNS)
    workspace.execute(_TURNS)
    workspace.execute(_SESSIONS)
