"""Finds and removes all that is stored of erased users and sessions, from their tombstones alone."""

import time
from contextlib import closing
from datetime import timedelta

from canaryloop.analysis.sessions.backlog import SPAN_BATCHES
from canaryloop.analysis.sessions.settling.workspace import Workspace, link_key
from canaryloop.retention.ownership import IS_ERASED, RESCORED_SESSIONS, SPAN_KEYS, STAGES, of_users
from canaryloop.retention.quotes import wording_key
from canaryloop.retention.removal import mark, remove_marked
from canaryloop.settings import Settings
from canaryloop.store.copying import wait_for_copying
from canaryloop.store.database import Connection, Store
from canaryloop.store.events import CHANGE_KEY, SCORE_KEY
from canaryloop.store.tombstones import (
    CHANGED,
    EVALUATION,
    MOMENT,
    REACTION,
    SESSION,
    STALE_SECONDS,
    TRACE_PART,
    TURN,
    UNIQUE_TURN,
    sieve_of,
)

# A sweep is repeated for what a process wrote after its claim had lapsed. No statement outlasts the last delay.
_REPEAT_AFTER = (timedelta(minutes=1), timedelta(minutes=20))

_MISSING_TOMBSTONES = """
    SELECT key, if(subject = 'user', until, toDateTime64(0, 6, 'UTC')) AS covered, true FROM erasures
    WHERE (key, covered) NOT IN (SELECT key, until FROM tombstones WHERE needs_sweep)
"""
_USERS = "SELECT key AS user, max(until) AS until FROM tombstones GROUP BY key HAVING until > 0"
_OWN_EVENTS = f"""
    SELECT type, agent, session_id, turn_id, user_id, time
    FROM {of_users("SELECT type, agent, session_id, turn_id, user_id, time FROM events WHERE user_id != ''")}
"""
_SESSIONS = f"""
    SELECT key FROM tombstones
    UNION ALL SELECT {SESSION} FROM own_events WHERE type = 'turn'
    UNION ALL SELECT {SESSION} FROM {of_users("SELECT agent, session_id, user_id, time FROM traces FINAL")}
    UNION ALL SELECT {SESSION} FROM {of_users("SELECT agent, session_id, user_id, started AS time FROM sessions FINAL")}
    UNION ALL SELECT session FROM {of_users("SELECT session, user AS owner, started AS time FROM origins", "owner")}
"""
_TURNS = f"""
    SELECT agent, session_id, turn_id, cityHash64('wording', question) AS wording
    FROM events WHERE type = 'turn' AND {IS_ERASED}
"""
_FOUND = f"""
    SELECT key FROM erased
    UNION ALL SELECT {TURN} FROM erased_turns
    UNION ALL
    SELECT {UNIQUE_TURN} FROM erased_turns
    WHERE {link_key("turn_id")} NOT IN (
        SELECT key FROM links WHERE key IN (SELECT {link_key("turn_id")} FROM erased_turns) AND NOT {IS_ERASED}
    )
    UNION ALL SELECT {MOMENT} FROM own_events WHERE type != 'turn'
    UNION ALL
    -- The manual queries that name only a user, and belong to one of the turns.
    SELECT {MOMENT} FROM events
    WHERE session_id = '' AND turn_id = '' AND content IN (
        SELECT arrayJoin(attached) FROM turns FINAL
        WHERE session_id IN (SELECT session_id FROM erased_turns) AND {IS_ERASED}
    )
    UNION ALL {SPAN_KEYS}
"""
# The updates and the deletion of a score go with it, whoever's token they came with, and so do those still to come.
_WITH_CHANGES = f"""
    WITH erased_scores AS (
        SELECT span_id, only_for FROM spans
        WHERE startsWith(span_id, '{SCORE_KEY}') AND span_id != '{SCORE_KEY}'
            AND ({TRACE_PART} IN directly_found OR {EVALUATION} IN directly_found)
            AND NOT startsWith(trace_id, '{CHANGE_KEY}')
    )
    SELECT key FROM directly_found
    UNION ALL
    SELECT {TRACE_PART} FROM (
        SELECT '{CHANGE_KEY}' || substring(span_id, {len(SCORE_KEY) + 1}) AS trace_id, only_for FROM erased_scores
        UNION ALL
        SELECT trace_id, only_for FROM spans
        WHERE startsWith(trace_id, '{CHANGE_KEY}') AND span_id IN (SELECT span_id FROM erased_scores)
            AND (span_id, only_for) NOT IN (
                -- Another agent's score has the same id, and its deletion must go on holding.
                SELECT span_id, only_for FROM spans
                WHERE span_id IN (SELECT span_id FROM erased_scores) AND NOT startsWith(trace_id, '{CHANGE_KEY}')
            )
    )
"""

# A wording that someone else has failed on too is not the erased user's alone, and may stay in a case.
_MARKS_WITHOUT_TOMBSTONES = f"""
    SELECT {CHANGED} AS key FROM own_events WHERE type != 'turn'
    UNION ALL SELECT {REACTION} FROM own_events WHERE type != 'turn'
    UNION ALL {RESCORED_SESSIONS}
    UNION ALL
    SELECT {CHANGED} FROM events
    WHERE type = 'turn' AND (agent, turn_id) IN (SELECT agent, turn_id FROM own_events WHERE session_id = '')
    UNION ALL
    SELECT arrayJoin([{wording_key("agent", "wording")}, {wording_key("''", "wording")}])
    FROM erased_wordings
    WHERE (agent, wording) NOT IN (
        SELECT agent, wording FROM failures FINAL
        WHERE wording IN (SELECT wording FROM erased_wordings) AND NOT {IS_ERASED}
    )
"""
_WORDINGS = f"""
    SELECT agent, wording FROM erased_turns
    UNION DISTINCT SELECT agent, wording FROM failures WHERE {IS_ERASED}
    UNION DISTINCT SELECT agent, arrayJoin(wordings) FROM origins WHERE session IN erased
"""


def sweep(store: Store, settings: Settings) -> None:
    """Remove all that the erasures cover, except spans whose agent is not known yet. Calls may overlap."""
    with store.connection() as connection:
        connection.execute(f"INSERT INTO tombstones (key, until, needs_sweep) {_MISSING_TOMBSTONES}")
        began, count = connection.rows("SELECT now64(6), count() FROM tombstones WHERE needs_sweep")[0]
    _wait_for_filters(store)
    with store.connection() as connection, closing(Workspace(connection, settings)) as workspace:
        waited = connection.now_us() - round(settings.otlp_wait_seconds * 1e6)
        assembled = int(min([waited, *SPAN_BATCHES.pending(connection).received[:1]]))
        for name, select in (
            ("users", _USERS),
            ("own_events", _OWN_EVENTS),
            ("erased", _SESSIONS),
            ("erased_turns", _TURNS),
            *STAGES,
            ("erased_wordings", _WORDINGS),
            ("directly_found", _FOUND),
            ("found", _WITH_CHANGES),
        ):
            workspace.stage(name, select, assembled=assembled)
        new = "SELECT DISTINCT key FROM found WHERE key NOT IN (SELECT key FROM tombstones)"
        if workspace.rows(f"{new} LIMIT 1"):
            workspace.execute(f"INSERT INTO tombstones (key) {new}")
            _wait_for_filters(store)
        removal = connection.now_us()
        mark(workspace, removal, "erasure", f"SELECT key FROM found UNION ALL {_MARKS_WITHOUT_TOMBSTONES}")
    remove_marked(store, settings)
    with store.connection() as connection:
        connection.insert("sweeps", {"began": [began], "tombstones": [count]})


def sweep_is_due(connection: Connection, settings: Settings) -> bool:
    """Return whether there are new erasures or tombstones, or it is time to repeat a sweep."""
    if not connection.value("SELECT count() FROM erasures"):
        return False
    now, count, newest = connection.rows("SELECT now64(6), count(), max(written) FROM tombstones WHERE needs_sweep")[0]
    began, swept = connection.rows("SELECT max(began), max(tombstones) FROM sweeps")[0]
    # By then, the agent of each span that was left undecided is known.
    decided = timedelta(seconds=settings.otlp_wait_seconds) + _REPEAT_AFTER[0]
    again = any(began < newest + wait <= now for wait in (*_REPEAT_AFTER, decided))
    return bool(count > swept or again or connection.rows(f"{_MISSING_TOMBSTONES} LIMIT 1"))


def _wait_for_filters(store: Store) -> None:
    """Wait until no insert of any process can let through what the tombstones cover."""
    sieve_of(store).look_again()
    if store.shared:
        time.sleep(STALE_SECONDS)
    wait_for_copying(store)
