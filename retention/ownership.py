"""SQL that finds the rows of `spans` that an erasure covers.

Spans seldom name their agent, so a row that may yet prove to be another agent's is left for a later sweep. Each of
STAGES becomes a temporary table, after the sweep's `users` and `erased`. Rows that were received before the parameter
`assembled` have been assembled, and the wait for their roots is over.
"""

from canaryloop.store.events import OBSERVATION_KEY, RESPONSE_KEY, SESSION_KEY
from canaryloop.store.tombstones import CHANGED, EVALUATION, SCORE, SESSION, TRACE_PART, USER, key_sql

IS_ERASED = f"{SESSION} IN erased"


def of_users(rows: str, user: str = USER) -> str:
    """Return SQL for those of the rows that are an erased user's, and whose `time` the erasure covers."""
    return f"""
        (SELECT *, {user} AS named FROM ({rows}) WHERE named IN (SELECT user FROM users)) AS candidate
        JOIN users ON named = users.user
        WHERE time <= until
    """


_IS_RECENT = "received >= fromUnixTimestamp64Micro({assembled:Int64})"
_IS_FOR_SESSION = f"startsWith(trace_id, '{SESSION_KEY}')"

# The spans that name a user or a session, once for each agent that they may belong to.
_SPANS_WITH_IDS = f"""
    SELECT
        arrayJoin(if(only_for = '', (SELECT groupUniqArray(toString(agent)) FROM erasures), [only_for])) AS agent,
        if({_IS_FOR_SESSION}, substring(trace_id, {len(SESSION_KEY) + 1}), session) AS session_id,
        fromUnixTimestamp64Micro(start_us) AS time, trace_id, user_id, only_for, evaluation
    FROM (
        SELECT
            trace_id, user_id, session_id AS session, start_us, only_for,
            if(kind = 'evaluation', {EVALUATION}, 0) AS evaluation
        FROM spans
        WHERE user_id != '' OR session_id != '' OR {_IS_FOR_SESSION}
    )
"""
_CANDIDATES = f"""
    SELECT DISTINCT agent, trace_id, only_for, evaluation FROM ({_SPANS_WITH_IDS}) WHERE {IS_ERASED}
    UNION DISTINCT SELECT agent, trace_id, only_for, evaluation FROM {of_users(_SPANS_WITH_IDS)}
"""
# The traces whose agent may yet be named by a span that is still to come.
_UNDECIDED = f"""
    SELECT DISTINCT trace_id, session_id FROM spans
    WHERE kind != 'evaluation'
        AND trace_id IN (
            SELECT trace_id FROM spans WHERE {_IS_RECENT}
            UNION ALL SELECT trace_id FROM traces FINAL WHERE fate = 'waiting'
        )
        AND trace_id NOT IN (SELECT trace_id FROM traces FINAL WHERE fate != 'waiting' AND agent != '')
"""
_SENT_WITH_TOKEN = "SELECT trace_id, only_for FROM spans WHERE only_for != '' AND kind != 'evaluation'"
_IS_CANDIDATE = "trace_id IN (SELECT trace_id FROM candidates)"
_TRACES = f"""
    SELECT agent, session_id, trace_id FROM traces FINAL
    WHERE {IS_ERASED} AND (fate != 'waiting' OR (trace_id, agent) IN ({_SENT_WITH_TOKEN}))
    UNION ALL
    SELECT only_for, '', trace_id FROM candidates
    WHERE evaluation = 0 AND only_for != ''
        AND (trace_id, only_for) NOT IN (SELECT trace_id, agent FROM traces WHERE {_IS_CANDIDATE})
    UNION ALL
    SELECT '', '', trace_id FROM candidates
    WHERE evaluation = 0 AND only_for = ''
        AND trace_id NOT IN (SELECT trace_id FROM undecided)
        AND trace_id NOT IN (SELECT trace_id FROM traces WHERE {_IS_CANDIDATE} AND agent != '')
        AND trace_id NOT IN (
            SELECT trace_id FROM spans
            WHERE {_IS_CANDIDATE} AND only_for = '' AND agent != ''
                AND (trace_id, agent) NOT IN (SELECT trace_id, agent FROM candidates)
        )
"""
# The rows that came with the agent's token, and those for any agent, unless another's turn is made of them.
_PARTS = f"""
    SELECT trace_id, toString(agent) AS only_for FROM erased_traces
    UNION DISTINCT
    SELECT trace_id, '' FROM erased_traces
    WHERE trace_id NOT IN (
        SELECT trace_id FROM traces FINAL
        WHERE trace_id IN (SELECT trace_id FROM erased_traces) AND agent != ''
            AND (trace_id, agent) NOT IN (SELECT trace_id, agent FROM erased_traces UNION ALL {_SENT_WITH_TOKEN})
    )
"""
_IN_PARTS = "trace_id IN (SELECT trace_id FROM parts) AND (trace_id, only_for) IN parts"
_SHARED_RESPONSES = f"""
    SELECT response_id FROM spans
    WHERE response_id IN (SELECT response_id FROM spans WHERE {_IN_PARTS} AND response_id != '')
        AND kind != 'evaluation' AND NOT ({_IN_PARTS})
"""
_ALIASES = f"""
    SELECT trace_id, '{OBSERVATION_KEY}' || span_id AS other_name FROM spans WHERE {_IN_PARTS} AND kind != 'evaluation'
    UNION ALL
    SELECT trace_id, '{RESPONSE_KEY}' || response_id FROM spans
    WHERE {_IN_PARTS} AND response_id != '' AND response_id NOT IN ({_SHARED_RESPONSES})
"""

_EVALUATIONS = f"""
    SELECT
        {EVALUATION} AS evaluation, trace_id, response_id, only_for, start_us, name, text, {_IS_RECENT} AS is_recent,
        if({_IS_FOR_SESSION}, substring(trace_id, {len(SESSION_KEY) + 1}), '') AS scored_session
    FROM spans WHERE kind = 'evaluation' AND evaluation IN (SELECT evaluation FROM candidates)
"""
_JUDGED_SPANS = """
    SELECT DISTINCT response_id, trace_id FROM spans
    WHERE response_id IN (SELECT response_id FROM evaluations WHERE response_id != '') AND kind != 'evaluation'
"""
_SCORED = "session_id IN (SELECT scored_session FROM evaluations WHERE scored_session != '')"
_EVALUATED_TRACES = f"""
    SELECT evaluation, judged.trace_id AS trace_id
    FROM evaluations JOIN ({_JUDGED_SPANS}) AS judged ON evaluations.response_id = judged.response_id
    UNION ALL
    SELECT evaluation, trace_id FROM evaluations WHERE response_id NOT IN (SELECT response_id FROM ({_JUDGED_SPANS}))
    UNION ALL
    SELECT evaluation, scored.trace_id
    FROM evaluations JOIN (
        SELECT trace_id, session_id FROM traces FINAL WHERE {_SCORED}
        UNION ALL SELECT trace_id, session_id FROM undecided WHERE {_SCORED}
    ) AS scored ON scored_session = scored.session_id
"""
# The turns that the evaluations count for.
_TARGETS = """
    SELECT
        evaluated.evaluation AS evaluation, agent, session_id, evaluated.trace_id AS turn_id, name, text,
        fromUnixTimestamp64Micro(start_us) AS time
    FROM evaluated
    JOIN evaluations ON evaluated.evaluation = evaluations.evaluation
    JOIN (
        SELECT trace_id, agent, session_id FROM traces FINAL
        WHERE trace_id IN (SELECT trace_id FROM evaluated) AND agent != '' AND fate != 'waiting'
    ) AS owned ON evaluated.trace_id = owned.trace_id
    WHERE only_for = '' OR only_for = agent
"""
_IS_COVERED = "(evaluation, agent) IN (SELECT evaluation, agent FROM candidates)"

STAGES = (
    ("candidates", _CANDIDATES),
    ("undecided", _UNDECIDED),
    ("erased_traces", _TRACES),
    ("parts", _PARTS),
    ("evaluations", _EVALUATIONS),
    ("evaluated", _EVALUATED_TRACES),
    ("targets", _TARGETS),
)

SPAN_KEYS = f"""
    SELECT {TRACE_PART} FROM parts
    UNION ALL
    SELECT {key_sql("trace", "only_for", "other_name")} FROM ({_ALIASES}) AS aliases JOIN parts USING trace_id
    -- A trace is a session of its own until a span names another.
    UNION ALL SELECT {key_sql("session", "agent", "trace_id")} FROM erased_traces WHERE agent != ''
    UNION ALL SELECT {key_sql("turn", "agent", "trace_id")} FROM erased_traces WHERE agent != ''
    UNION ALL
    SELECT evaluation FROM evaluations
    WHERE only_for != '' OR (
        (NOT is_recent OR evaluation IN (SELECT evaluation FROM targets))
        AND evaluation NOT IN (SELECT evaluation FROM targets WHERE NOT ({_IS_COVERED}))
        AND evaluation NOT IN (SELECT evaluation FROM evaluated WHERE trace_id IN (SELECT trace_id FROM undecided))
    )
    UNION ALL SELECT {SCORE} FROM targets WHERE {_IS_COVERED}
"""
RESCORED_SESSIONS = f"SELECT {CHANGED} FROM targets WHERE {_IS_COVERED}"
