"""Writes of spans, whose rows travel among those of events: in one buffer, one sink and one topic."""

import time

from clickhouse_connect.driver.exceptions import DatabaseError

from canaryloop.errors import UnavailableError
from canaryloop.store.database import Store
from canaryloop.store.events import _UNREADABLE_CODES, LONGEST_INSERT_SECONDS, RowsRefusedError, insert_events

# No row of an event starts so, since an event has no such field.
SPAN_START = b'{"trace_id":'


def insert_rows(store: Store, rows: bytes) -> None:
    """As `insert_events`, for rows of `events` and of `spans` in any mixture."""
    if SPAN_START not in rows:
        insert_events(store, rows)
        return
    lines = rows.splitlines(keepends=True)
    insert_events(store, b"".join(line for line in lines if not line.startswith(SPAN_START)))
    if spans := b"".join(line for line in lines if line.startswith(SPAN_START)):
        _insert_spans(store, spans)


def _insert_spans(store: Store, rows: bytes) -> None:
    started = time.monotonic()
    with store.around_insert(), store.connection() as connection:
        try:
            connection.insert_json("spans", rows)
        except DatabaseError as error:
            if error.code in _UNREADABLE_CODES:
                raise RowsRefusedError(f"ClickHouse cannot read the spans: {error}") from error
            raise
    if time.monotonic() - started > LONGEST_INSERT_SECONDS:
        raise UnavailableError(f"ClickHouse took over {LONGEST_INSERT_SECONDS} seconds to store the spans.")
