"""Removes sessions from every table, for an erasure or because their numbers have expired.

What is to go is marked first, in one insert. Every later step is safe to repeat, also concurrently, and the marks are
deleted last, so any process that finds marks finishes the work.
"""

from typing import Literal

from canaryloop.analysis.sessions.settling.workspace import Workspace
from canaryloop.retention.items import renew_items, wait_for_queue
from canaryloop.retention.quotes import erase_quotes
from canaryloop.retention.tables import DERIVED, OTHERS, SOURCES, apply
from canaryloop.settings import Settings
from canaryloop.store.copying import wait_for_copying
from canaryloop.store.damage.records import delete_damaged_parts, read_damage
from canaryloop.store.database import Store
from canaryloop.store.mutations import drop_masked_rows, mutate, wait_for_files
from canaryloop.store.tables import IN_SESSION, marked
from canaryloop.store.tombstones import CHANGED

RemovalCause = Literal["erasure", "numbers"]

# A copy of a turn is a new batch, which makes settling derive its session again. It later folds into its original.
_SETTLE_AGAIN = f"""
    INSERT INTO events
    SELECT * FROM events
    WHERE type = 'turn' AND ({IN_SESSION} OR {marked(CHANGED)})
"""
_WITHDRAW_FAILURES = f"""
    INSERT INTO failures (agent, group_id, session_id, turn_id, settled, deleted)
    SELECT DISTINCT agent, group_id, session_id, turn_id, now64(6), 1 FROM failures WHERE {IN_SESSION}
"""
_GROUPS = " UNION ALL ".join(f"SELECT group_id FROM {table} WHERE {IN_SESSION}" for table in ("failures", "items"))


def mark(workspace: Workspace, removal: int, cause: RemovalCause, keys: str) -> None:
    """Mark for removal each `key` that the SQL `keys` selects."""
    workspace.execute(
        f"INSERT INTO marks SELECT DISTINCT {{removal:Int64}}, {{cause:String}}, key FROM ({keys})",
        removal=removal,
        cause=cause,
    )


def remove_marked(store: Store, settings: Settings) -> None:
    """Finish every removal that has marks, the oldest first."""
    with store.connection() as connection:
        removals = connection.rows("SELECT DISTINCT removal, cause FROM marks ORDER BY removal")
    for removal, cause in removals:
        _remove(store, settings, removal, cause)
    if removals:
        wait_for_files(store)


def _remove(store: Store, settings: Settings, removal: int, cause: RemovalCause) -> None:
    with store.connection() as connection:
        apply(connection, cause, SOURCES, removal=removal)
        # The second round takes what was being copied meanwhile. After it, no work can read these rows.
        wait_for_copying(store)
        apply(connection, cause, SOURCES, removal=removal)
        wait_for_copying(store)
        apply(connection, cause, DERIVED, removal=removal)
        # Withdrawn turns are only masked, and may be of these sessions under another name.
        drop_masked_rows(connection, "events")
        drop_masked_rows(connection, "links")
        drop_masked_rows(connection, "texts")
        wait_for_queue(store)
        connection.execute(_WITHDRAW_FAILURES, removal=removal)
        renew_items(store, settings, _GROUPS, removal=removal)
        if cause == "erasure":
            delete_damaged_parts(connection, read_damage(connection))
            erase_quotes(store, removal)
        apply(connection, cause, OTHERS, removal=removal)
        connection.execute(_SETTLE_AGAIN, removal=removal)
        mutate(connection, "marks", "DELETE", "removal = {removal:Int64}", removal=removal)
