"""Changes stored rows by rewriting their parts on disk. A plain DELETE would only mask them.

ClickHouse keeps the text of each such statement in a file, so none may hold an end user's id or words.
"""

import time
from collections.abc import Callable
from typing import Any

import msgspec

from canaryloop.store.database import Connection, Store
from canaryloop.store.disk import require_room

Row = dict[str, Any]

_SYNCHRONOUS = "SETTINGS mutations_sync = 2"
_LONGEST_WAIT_SECONDS = 15
_POLL_SECONDS = 0.1


def mutate(connection: Connection, table: str, change: str, condition: str, **parameters: Any) -> None:
    """Apply `change`, which is DELETE or UPDATE and its assignments, and return once the parts are rewritten."""
    if connection.rows(f"SELECT 1 FROM {table} WHERE {condition} LIMIT 1", **parameters):
        require_room(connection, table)
        connection.execute(f"ALTER TABLE {table} {change} WHERE {condition} {_SYNCHRONOUS}", **parameters)


def mask_rows(connection: Connection, table: str, condition: str, **parameters: Any) -> None:
    """Hide rows from every reader, which is much quicker than `mutate` but leaves them on disk."""
    require_room(connection, table)
    connection.execute(f"DELETE FROM {table} WHERE {condition}", **parameters)


def drop_masked_rows(connection: Connection, table: str) -> None:
    require_room(connection, table)
    connection.execute(f"ALTER TABLE {table} APPLY DELETED MASK {_SYNCHRONOUS}")


def rewrite(connection: Connection, table: str, where: str, change: Callable[[Row], Row], **parameters: Any) -> None:
    """Replace each row that matches `where` by `change(row)`, which must be idempotent. The caller holds a claim.

    The old and the new row both exist for a moment, and after a crash until the next call, so `where` must match both.
    """
    columns = ", ".join(name for name, *_ in connection.rows(f"DESCRIBE TABLE {table}"))
    digest = f"cityHash64({columns})"
    rows = connection.records(f"SELECT {digest} AS row_digest, {columns} FROM {table} WHERE {where}", **parameters)
    stored = {row.pop("row_digest"): row for row in rows}
    changed = {each: new for each, row in stored.items() if (new := change(row)) != row}
    if missing := [new for new in changed.values() if new not in rows]:
        connection.insert_json(table, msgspec.json.Encoder().encode_lines(missing))
    if changed:
        mutate(connection, table, "DELETE", f"{digest} IN {{digests:Array(UInt64)}}", digests=list(changed))


def wait_for_files(store: Store) -> None:
    """Wait until the embedded engine, which may be about to stop, has deleted the parts that were replaced.

    A server does so by itself. A long read, such as a backup, holds on to its parts, and is not waited out.
    """
    if store.shared:
        return
    outdated = """
        SELECT table, name, _state FROM system.parts
        WHERE database = currentDatabase() AND NOT active AND table IN (
            SELECT name FROM system.tables
            WHERE database = currentDatabase() AND engine_full LIKE '%old_parts_lifetime = 0%'
        )
    """
    deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
    with store.connection() as connection:
        parts = {(table, name) for table, name, _ in connection.rows(outdated)}
        while parts and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            parts &= {(table, name) for table, name, _ in connection.rows(outdated)}
