"""Reads the events of the sessions that a pass derives again, without their text and a bounded amount at a time.

Sessions with random ids lie all over `events`, so this is the reading that slows as the table grows.
"""

from collections.abc import Iterator

from canaryloop.analysis.sessions.settling.scope import TARGETS
from canaryloop.analysis.sessions.settling.text_findings import FINDINGS
from canaryloop.analysis.sessions.settling.workspace import IN_SCOPE, Workspace, among, known_user

# Sorting, grouping and joining by one number is much quicker than by two or three strings.
SESSION_KEY = "cityHash64(agent, session_id)"
TARGET_KEY = f"cityHash64({SESSION_KEY}, turn_id)"

MOST_TURNS = 10_000
"""A session is derived from this many turns. Each later one is an `extra` turn, which is derived by itself."""

_BYTES_AT_ONCE = 100 * 2**20
# About what an event takes in `history`.
_EVENT_BYTES = "300 + byteSize(session_id, attributes, tools.name) + 4 * byteSize(calls)"
_UNREAD = f"{SESSION_KEY} NOT IN (SELECT session FROM history)"
_IS_LONG = f"{SESSION_KEY} IN {{long:Array(UInt64)}}"

_FIRST_TURNS = f"""
    SELECT {SESSION_KEY} AS session, {TARGET_KEY} AS target
    FROM events
    WHERE {IN_SCOPE} AND {_IS_LONG} AND type = 'turn'
    GROUP BY session, target, turn_id
    ORDER BY min(time), lengthUTF8(turn_id), turn_id
    LIMIT {MOST_TURNS} BY session
"""
_IS_EXTRA = f"turn_id != '' AND {TARGET_KEY} NOT IN (SELECT target FROM first_turns)"
# Earlier turns that arrive late make extra ones of some that were among the first.
_CHANGED_TURNS = f"""
    SELECT turn_id FROM ({TARGETS})
    UNION ALL SELECT turn_id FROM turns FINAL WHERE {IN_SCOPE} AND {_IS_LONG} AND position <= {MOST_TURNS}
"""
# A turn id that a sender uses for all its turns would otherwise bring the whole session with it.
_OF_LONG_SESSIONS = f"""
    content IN (
        SELECT content
        FROM (
            SELECT DISTINCT content, {TARGET_KEY} AS target, type, revision, time
            FROM events
            WHERE {IN_SCOPE} AND {_IS_LONG} AND (NOT ({_IS_EXTRA}) OR turn_id IN ({_CHANGED_TURNS}))
        )
        ORDER BY revision DESC, time DESC, content DESC
        LIMIT {MOST_TURNS} BY target, type
    )
"""


def _events(condition: str, extra: str = "false") -> str:
    """Return SQL for the events that meet `condition`, each once even if its copies are not merged yet."""
    return f"""
        SELECT
            type, agent, session_id, turn_id, user_id, time, revision, content,
            {SESSION_KEY} AS session, {TARGET_KEY} AS target, toBool({extra}) AS extra,
            version, scenario, user_role, attributes, asked, answered, tools_sent,
            complains, declines, error IS NOT NULL AS error_sent,
            if({known_user("user_id")} = '', 0, cityHash64(user_id)) AS user,
            latency_ms, cost_usd, model, provider,
            input_tokens, cached_input_tokens, cache_write_tokens, output_tokens, reasoning_tokens,
            failed, call_failed, length(calls) AS call_count,
            -- The hashes and the names outlast the text, so expiry does not make arguments look unsent.
            arrayFilter((call, tool) -> call != cityHash64(tool, ''), calls, tools.name) AS keys_of_calls,
            hasAny(tools.name, {{handoff_tools:Array(String)}}) AS handoff_called,
            question_key, tools.name AS tool_names, tool_latencies_ms,
            arrayPopBack(error_kinds) AS tool_errors, error_kinds[-1] AS error_kind,
            kind, completed, name, value, score_id
        FROM events
        LEFT JOIN ({FINDINGS}) AS findings USING content
        WHERE {condition}
        LIMIT 1 BY content
    """


def _sizes(condition: str) -> str:
    return f"""
        SELECT agent, session_id, count() > {MOST_TURNS} AS is_long, sum({_EVENT_BYTES}) AS size
        FROM events
        WHERE {condition}
        GROUP BY agent, session_id
    """


def _measure(workspace: Workspace, condition: str) -> tuple[int, list[int]]:
    """Return about how many bytes of `history` some sessions would take, and the keys of the long ones."""
    [(size, long)] = workspace.rows(
        f"SELECT sum(size), groupArrayIf({SESSION_KEY}, is_long) FROM ({_sizes(condition)})"
    )
    return size, list(long)


def stage_histories(workspace: Workspace) -> Iterator[None]:
    """Stage `history`, the events of the sessions in `scope`, and yield.

    If there are too many, `scope` and `history` are staged for one part of the sessions after another. Each part is
    stamped before it is read, so that any pass with a later stamp sees the links and findings that this one wrote.
    """
    size, long = _measure(workspace, IN_SCOPE)
    for _ in workspace.split("scope", _sizes(IN_SCOPE), _BYTES_AT_ONCE) if size > _BYTES_AT_ONCE else [None]:
        workspace.stamp()
        workspace.stage("history", _events(f"{IN_SCOPE} AND NOT {_IS_LONG}"), long=long)
        _add_long_sessions(workspace, long)
        yield


def extend_history(workspace: Workspace, sessions: str) -> bool:
    """Add the sessions that the table `sessions` names to `scope` and `history`. Return whether any was new."""
    unread = f"SELECT agent, session_id FROM {sessions} WHERE {_UNREAD}"
    if not workspace.rows(f"{unread} LIMIT 1"):
        return False
    workspace.stage("unread", unread)
    condition = f"{among('unread', 'session_id')} AND {_UNREAD}"
    _, long = _measure(workspace, condition)
    workspace.execute("INSERT INTO scope SELECT agent, session_id FROM unread")
    workspace.execute(f"INSERT INTO history {_events(f'{condition} AND NOT {_IS_LONG}')}", long=long)
    _add_long_sessions(workspace, long)
    return True


def _add_long_sessions(workspace: Workspace, long: list[int]) -> None:
    """Add to `history` the events of long sessions' first turns, and of the extra turns that new events are about."""
    if long:
        workspace.stage("first_turns", _FIRST_TURNS, long=long)
        events = _events(f"{IN_SCOPE} AND {_OF_LONG_SESSIONS}", _IS_EXTRA)
        workspace.execute(f"INSERT INTO history {events}", long=long)
