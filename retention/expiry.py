"""Applies retention: old text is emptied, and old sessions are removed.

Rows from before `cutoff` are old. Every row that was received by `settled` must have been settled.
"""

from contextlib import closing
from datetime import datetime

from canaryloop.analysis.sessions.settling.workspace import Workspace, among
from canaryloop.clock import microseconds_of
from canaryloop.retention.items import renew_items
from canaryloop.retention.quotes import origin_key
from canaryloop.retention.removal import mark, remove_marked
from canaryloop.retention.tables import DERIVED, OTHERS, SOURCES, apply, mutations
from canaryloop.review.models import EXPIRED
from canaryloop.settings import Settings
from canaryloop.signals import MANUAL_QUERY
from canaryloop.store.copying import wait_for_copying
from canaryloop.store.database import Connection, Store
from canaryloop.store.mutations import drop_masked_rows, wait_for_files
from canaryloop.store.tables import CUTOFF, IS_SETTLED
from canaryloop.store.tombstones import MOMENT, SESSION, TRACE, TURN, USER

_ITEMS_WITH_OLD_TEXT = f"SELECT group_id FROM items WHERE first_seen < {CUTOFF} AND question != '{EXPIRED}'"

# A session goes whole, once its last turn is old, since a part of it would settle to other numbers.
_OLD_SESSIONS = f"""
    SELECT agent, session_id, if(max(type = 'turn'), maxIf(time, type = 'turn'), max(time)) < {CUTOFF} AS ends
    FROM events
    WHERE session_id != '' AND session_id IN (SELECT session_id FROM events WHERE time < {CUTOFF} AND {IS_SETTLED})
    GROUP BY agent, session_id
"""
_ENDS = f"{among('ended', 'session_id')} AND (agent, session_id) IN ended"
_STAYS = "(agent, session_id) NOT IN ended"
_BY_TURN_ID = "SELECT agent, turn_id FROM events WHERE session_id = '' AND turn_id != ''"

_KEYS = f"""
    SELECT {SESSION} AS key FROM ended
    UNION ALL
    SELECT {TURN} FROM (
        SELECT agent, turn_id
        FROM events
        WHERE (type = 'turn' OR session_id = '') AND (agent, turn_id) IN ({_BY_TURN_ID})
        GROUP BY agent, turn_id
        HAVING if(max(type = 'turn'), NOT max(type = 'turn' AND {_STAYS}), max(time) < {CUTOFF})
    )
    UNION ALL
    SELECT {MOMENT} FROM events
    WHERE session_id = '' AND turn_id = '' AND time < {CUTOFF}
    GROUP BY agent, user_id, time
    HAVING min(content NOT IN (
        SELECT arrayJoin(attached) FROM turns FINAL WHERE day <= toDate({CUTOFF}) AND {MANUAL_QUERY} AND {_STAYS}
    ))
    UNION ALL
    SELECT {TRACE} FROM spans
    WHERE trace_id IN (SELECT trace_id FROM spans WHERE start_us < {{cutoff:Int64}} AND {IS_SETTLED})
    GROUP BY trace_id
    HAVING maxIf(start_us, kind != 'evaluation') < {{cutoff:Int64}}
"""
_EXPIRIES = f"""
    INSERT INTO expiries
    SELECT agent, version, max(time) FROM turns WHERE NOT deleted AND {_ENDS} GROUP BY agent, version
"""
_ORIGINS = f"""
    INSERT INTO origins (agent, session, user, started, wordings)
    SELECT agent, {SESSION} AS session, {USER}, started, wordings
    FROM (SELECT agent, session_id, user_id, started FROM sessions FINAL WHERE {_ENDS}) AS ending
    LEFT JOIN (
        SELECT agent, session_id, groupUniqArray(wording) AS wordings
        FROM failures
        WHERE {_ENDS} AND group_id IN (SELECT item FROM reviews UNION ALL SELECT group_id FROM splits)
        GROUP BY agent, session_id
    ) AS reviewed USING (agent, session_id)
    WHERE notEmpty(wordings)
        OR session IN (SELECT {SESSION} FROM reviews UNION ALL SELECT {origin_key("body")} FROM case_revisions)
"""


def expire_text(store: Store, settings: Settings, cutoff: datetime, settled: datetime) -> None:
    times = _times(cutoff, settled)
    with store.connection() as connection:
        apply(connection, "text", SOURCES, **times)
        drop_masked_rows(connection, "events")
        wait_for_copying(store)
        apply(connection, "text", (*SOURCES, *DERIVED, *OTHERS), **times)
        drop_masked_rows(connection, "texts")
    renew_items(store, settings, _ITEMS_WITH_OLD_TEXT, **times)
    wait_for_files(store)


def expire_numbers(store: Store, settings: Settings, cutoff: datetime, settled: datetime) -> None:
    times = _times(cutoff, settled)
    with store.connection() as connection, closing(Workspace(connection, settings)) as workspace:
        removal = connection.now_us()
        workspace.stage("ended", f"SELECT agent, session_id FROM ({_OLD_SESSIONS}) WHERE ends", **times)
        workspace.stage("ending_keys", _KEYS, **times)
        # These are recorded before any row goes, so that no report can miss the expiry.
        workspace.execute(_EXPIRIES)
        workspace.execute(_ORIGINS)
        mark(workspace, removal, "numbers", "SELECT key FROM ending_keys")
    remove_marked(store, settings)


def count_due_texts(connection: Connection, cutoff: datetime, settled: datetime) -> int:
    counts = (f"(SELECT count() FROM {table} WHERE {each.where})" for table, each in mutations("text", SOURCES).items())
    return int(connection.value(f"SELECT {' + '.join(counts)}", **_times(cutoff, settled)))


def count_old_rows(connection: Connection, cutoff: datetime, settled: datetime) -> int:
    """Count the old events and spans. Some of them will stay, with a session that goes on."""
    events = f"SELECT count() FROM events WHERE time < {CUTOFF} AND {IS_SETTLED}"
    spans = f"SELECT count() FROM spans WHERE start_us < {{cutoff:Int64}} AND {IS_SETTLED}"
    return int(connection.value(f"SELECT ({events}) + ({spans})", **_times(cutoff, settled)))


def _times(cutoff: datetime, settled: datetime) -> dict[str, int]:
    return {"cutoff": microseconds_of(cutoff), "came": microseconds_of(settled)}
