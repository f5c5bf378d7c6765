"""Writes of raw events, and of spans, whose rows travel among theirs: in one buffer, one sink and one topic."""

import time

from clickhouse_connect.driver.exceptions import DatabaseError

from canaryloop.errors import UnavailableError
from canaryloop.store.copying import copying_here
from canaryloop.store.database import Store
from canaryloop.store.tombstones import SESSION_KEY as SESSION_KEY
from canaryloop.store.tombstones import sieve_of

# Settling looks back for batches that were stamped earlier than one it has done, but became visible later.
# It can only look back so far, so an insert that took longer than this is not acknowledged.
LONGEST_INSERT_SECONDS = 120

# No row of an event starts so, since an event has no such field.
SPAN_START = b'{"trace_id":'
# Before an id, these take the place of a trace id in the row of an evaluation or a score that names no trace.
RESPONSE_KEY, OBSERVATION_KEY = "response:", "observation:"
# Before a Langfuse score's id, this takes the place of a span id.
SCORE_KEY = "score:"
# Before a score's id, this takes the place of a trace id in the row of its deletion or update.
CHANGE_KEY = "change:"

# Only faults of the rows. Lack of memory, disk or time, and a body cut short, may pass.
_UNREADABLE_CODES = {
    6,  # CANNOT_PARSE_TEXT
    25,  # CANNOT_PARSE_ESCAPE_SEQUENCE
    26,  # CANNOT_PARSE_QUOTED_STRING
    27,  # CANNOT_PARSE_INPUT_ASSERTION_FAILED
    38,  # CANNOT_PARSE_DATE
    41,  # CANNOT_PARSE_DATETIME
    72,  # CANNOT_PARSE_NUMBER
    117,  # INCORRECT_DATA
    130,  # CANNOT_READ_ARRAY_FROM_TEXT
    321,  # VALUE_IS_OUT_OF_RANGE_OF_DATA_TYPE
    407,  # DECIMAL_OVERFLOW
    467,  # CANNOT_PARSE_BOOL
    691,  # UNKNOWN_ELEMENT_OF_ENUM
}


class RowsRefusedError(UnavailableError):
    """ClickHouse cannot read at least one of the rows, and would refuse it again. The others may be sound."""


def insert_events(store: Store, rows: bytes) -> None:
    """Store rows of `events`, as JSON Lines. On return they are on disk, except those that have been erased.

    A placeholder session id is replaced here, where every way in ends.

    On UnavailableError they may or may not be, and sending them again is always safe.
    After RowsRefusedError it is also useless.
    """
    _insert(store, "events", store.session_ids.separate(rows))


def insert_rows(store: Store, rows: bytes) -> None:
    """As `insert_events`, for rows of `events` and of `spans` in any mixture."""
    if SPAN_START not in rows:
        insert_events(store, rows)
        return
    lines = rows.splitlines(keepends=True)
    insert_events(store, b"".join(line for line in lines if not line.startswith(SPAN_START)))
    _insert(store, "spans", b"".join(line for line in lines if line.startswith(SPAN_START)))


def _insert(store: Store, table: str, rows: bytes) -> None:
    if not rows:
        return
    started = time.monotonic()
    with store.around_insert(), copying_here(store), store.connection() as connection:
        try:
            if rows := sieve_of(store).sift(connection, rows):
                connection.insert_json(table, rows)
        except DatabaseError as error:
            if error.code in _UNREADABLE_CODES:
                raise RowsRefusedError(f"ClickHouse cannot read the {table}: {error}") from error
            raise
    if time.monotonic() - started > LONGEST_INSERT_SECONDS:
        raise UnavailableError(f"ClickHouse took over {LONGEST_INSERT_SECONDS} seconds to store the {table}.")
