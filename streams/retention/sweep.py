"""From the tombstones to all that is stored of their users and sessions. It needs no id, only their hashes."""

import time
from contextlib import closing
from datetime import timedelta

from canaryloop.analysis.settling.workspace import Workspace
from canaryloop.settings import Settings
from canaryloop.store.copying import wait_for_copying
from canaryloop.store.database import Connection, Store
from canaryloop.store.events import OBSERVATION_KEY, RESPONSE_KEY, SESSION_KEY
from canaryloop.store.tombstones import (
    CHANGED,
    EVALUATION,
    MOMENT,
    SESSION,
    STALE_SECONDS,
    TURN,
    USER,
    key_sql,
    sieve_of,
)
from canaryloop.streams.retention.quotes import wording_key
from canaryloop.streams.retention.removal import mark, remove_marked

# For what a process wrote that was too slow to be waited for. No statement may take longer than the last.
_LOOK_AGAIN_AFTER = (timedelta(minutes=1), timedelta(minutes=20))

_UNBURIED = """
    SELECT key, if(subject = 'user', until, toDateTime64(0, 6, 'UTC')) AS covered, true FROM erasures
    WHERE (key, covered) NOT IN (SELECT key, until FROM tombstones WHERE needs_sweep)
"""
_USERS = "SELECT key AS user, max(until) AS until FROM tombstones GROUP BY key HAVING until > 0"
_IS_ERASED = f"{SESSION} IN erased"


def _of_users(rows: str, user: str = USER) -> str:
    """SQL for those of the rows that are an erased user's, and whose `time` is covered."""
    return f"""
        (SELECT *, {user} AS named FROM ({rows}) WHERE named IN (SELECT user FROM users)) AS candidate
        JOIN users ON named = users.user
        WHERE time <= until
    """


# Spans that are of no agent's trace count for each agent that has had an erasure.
_LOOSE_SPANS = f"""
    SELECT
        arrayJoin((SELECT groupUniqArray(agent) FROM erasures)) AS agent, trace_id, user_id,
        if(startsWith(trace_id, '{SESSION_KEY}'), substring(trace_id, {len(SESSION_KEY) + 1}), session) AS session_id,
        fromUnixTimestamp64Micro(start_us) AS time
    FROM (
        SELECT trace_id, user_id, session_id AS session, start_us FROM spans
        WHERE user_id != '' OR session_id != '' OR startsWith(trace_id, '{SESSION_KEY}')
    )
"""
_SUSPECTS = f"""
    SELECT trace_id FROM ({_LOOSE_SPANS}) WHERE {_IS_ERASED}
    UNION DISTINCT SELECT trace_id FROM {_of_users(_LOOSE_SPANS)}
"""

_OWN_EVENTS = f"""
    SELECT type, agent, session_id, turn_id, user_id, time
    FROM {_of_users("SELECT type, agent, session_id, turn_id, user_id, time FROM events WHERE user_id != ''")}
"""
_SESSIONS = f"""
    SELECT key FROM tombstones
    UNION ALL SELECT {SESSION} FROM own_events WHERE type = 'turn'
    UNION ALL SELECT {SESSION} FROM {_of_users("SELECT agent, session_id, user_id, time FROM traces FINAL")}
    UNION ALL SELECT session FROM {_of_users("SELECT session, user AS owner, started AS time FROM origins", "owner")}
"""
_TURNS = f"""
    SELECT agent, session_id, turn_id, cityHash64('wording', question) AS wording
    FROM events WHERE type = 'turn' AND {_IS_ERASED}
"""
_TRACES = f"""
    SELECT agent, session_id, trace_id FROM traces FINAL WHERE {_IS_ERASED}
    UNION ALL
    SELECT '', '', trace_id FROM suspects
    WHERE trace_id NOT IN (SELECT trace_id FROM traces WHERE trace_id IN suspects AND agent != '')
"""
_NAMES_OF_TRACES = f"""
    SELECT arrayJoin([trace_id, if(session_id = '', trace_id, '{SESSION_KEY}' || session_id)]) AS name FROM its_traces
    UNION ALL
    SELECT arrayJoin(['{OBSERVATION_KEY}' || span_id, if(response_id = '', trace_id, '{RESPONSE_KEY}' || response_id)])
    FROM spans WHERE trace_id IN (SELECT trace_id FROM its_traces)
"""
_FOUND = f"""
    SELECT key FROM erased
    UNION ALL SELECT {TURN} FROM its_turns
    UNION ALL SELECT {MOMENT} FROM own_events WHERE type != 'turn'
    UNION ALL
    -- Their feedback may have come as an evaluation, of a trace that stays.
    SELECT {EVALUATION}
    FROM (SELECT user_id, toUnixTimestamp64Micro(time) AS start_us FROM own_events WHERE type = 'feedback')
    UNION ALL
    -- The manual queries that name only a user, and belong to one of the turns.
    SELECT {MOMENT} FROM events
    WHERE session_id = '' AND turn_id = '' AND content IN (
        SELECT arrayJoin(attached) FROM turns FINAL
        WHERE session_id IN (SELECT session_id FROM its_turns) AND {_IS_ERASED}
    )
    UNION ALL SELECT {key_sql("trace", "''", "name")} FROM ({_NAMES_OF_TRACES})
    -- A trace is a session of its own until a span names another.
    UNION ALL SELECT {key_sql("session", "agent", "trace_id")} FROM its_traces WHERE agent != ''
    UNION ALL SELECT {key_sql("turn", "agent", "trace_id")} FROM its_traces WHERE agent != ''
"""

# A wording that someone else has failed on too is not the erased user's alone, and may stay in a case.
_ONLY_FOR_NOW = f"""
    SELECT {CHANGED} AS key FROM own_events WHERE type != 'turn'
    UNION ALL
    SELECT {CHANGED} FROM events
    WHERE type = 'turn' AND (agent, turn_id) IN (SELECT agent, turn_id FROM own_events WHERE session_id = '')
    UNION ALL
    SELECT arrayJoin([{wording_key("agent", "wording")}, {wording_key("''", "wording")}])
    FROM its_wordings
    WHERE (agent, wording) NOT IN (
        SELECT agent, wording FROM failures FINAL
        WHERE wording IN (SELECT wording FROM its_wordings) AND NOT {_IS_ERASED}
    )
"""
_WORDINGS = f"""
    SELECT agent, wording FROM its_turns
    UNION DISTINCT SELECT agent, wording FROM failures WHERE {_IS_ERASED}
    UNION DISTINCT SELECT agent, arrayJoin(wordings) FROM origins WHERE session IN erased
"""


def sweep(store: Store, settings: Settings) -> None:
    """On return, nothing is stored that an erasure covered at the call. Calls may overlap, in any processes."""
    with store.connection() as connection:
        connection.execute(f"INSERT INTO tombstones (key, until, needs_sweep) {_UNBURIED}")
        began, count = connection.rows("SELECT now64(6), count() FROM tombstones WHERE needs_sweep")[0]
    _wait_for_sieves(store)
    with store.connection() as connection, closing(Workspace(connection, settings)) as workspace:
        for name, select in (
            ("users", _USERS),
            ("own_events", _OWN_EVENTS),
            ("erased", _SESSIONS),
            ("its_turns", _TURNS),
            ("suspects", _SUSPECTS),
            ("its_traces", _TRACES),
            ("its_wordings", _WORDINGS),
            ("found", _FOUND),
        ):
            workspace.stage(name, select)
        new = "SELECT DISTINCT key FROM found WHERE key NOT IN (SELECT key FROM tombstones)"
        if workspace.rows(f"{new} LIMIT 1"):
            workspace.execute(f"INSERT INTO tombstones (key) {new}")
            _wait_for_sieves(store)
        removal = connection.now_us()
        mark(workspace, removal, "erasure", f"SELECT key FROM found UNION ALL {_ONLY_FOR_NOW}")
    remove_marked(store, settings)
    with store.connection() as connection:
        connection.insert("sweeps", {"began": [began], "tombstones": [count]})


def sweep_is_due(connection: Connection) -> bool:
    if not connection.value("SELECT count() FROM erasures"):
        return False
    now, count, newest = connection.rows("SELECT now64(6), count(), max(written) FROM tombstones WHERE needs_sweep")[0]
    began, swept = connection.rows("SELECT max(began), max(tombstones) FROM sweeps")[0]
    again = any(began < newest + wait <= now for wait in _LOOK_AGAIN_AFTER)
    return bool(count > swept or again or connection.rows(f"{_UNBURIED} LIMIT 1"))


def _wait_for_sieves(store: Store) -> None:
    """From then on, no insert lets through what the tombstones cover."""
    sieve_of(store).look_again()
    if store.shared:
        time.sleep(STALE_SECONDS)
    wait_for_copying(store)
