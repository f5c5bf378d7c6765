"""Inserts raw events and spans. Their rows travel together, in one buffer, one sink and one topic."""

import time

from clickhouse_connect.driver.exceptions import DatabaseError

from canaryloop.errors import UnavailableError
from canaryloop.store.copying import copying
from canaryloop.store.database import Store
from canaryloop.store.tombstones import SESSION_KEY as SESSION_KEY
from canaryloop.store.tombstones import sieve_of

# Settling looks back for batches that were stamped earlier than one it has done, but became visible later.
# It can only look back so far, so an insert that took longer than this is not acknowledged.
LONGEST_INSERT_SECONDS = 120

# The start of every span's row. An event has no such field.
SPAN_START = b'{"trace_id":'
# Prefixes of the id that stands for the trace id in the row of an evaluation or a score that names no trace.
RESPONSE_KEY, OBSERVATION_KEY = "response:", "observation:"
# The prefix of a score's id where that stands for a span id.
SCORE_KEY = "score:"
# The prefix of a score's id where that stands for the trace id, in the row of the score's deletion or update.
CHANGE_KEY = "change:"

# The errors that are faults of the rows. Others, such as a lack of memory or a body cut short, may be temporary.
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
    """ClickHouse cannot read at least one of the rows, and would refuse it again. The others may be valid."""


def insert_events(store: Store, rows: bytes) -> None:
    """Store JSON Lines in `events`, replacing placeholder session ids and dropping what has been erased.

    On return the rows are on disk. After UnavailableError they may or may not be, and sending them again is safe. After
    RowsRefusedError that is also useless.
    """
    _insert(store, "events", store.session_ids.separate(rows))


def insert_rows(store: Store, rows: bytes) -> None:
    """Store any mixture of events and spans, with the same guarantees as `insert_events`."""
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
    with store.around_insert(), copying(store, local=True), store.connection() as connection:
        try:
            if rows := sieve_of(store).sift(connection, rows):
                connection.insert_json(table, rows)
        except DatabaseError as error:
            if error.code in _UNREADABLE_CODES:
                raise RowsRefusedError(f"ClickHouse cannot read the {table}: {error}") from error
            raise
    if time.monotonic() - started > LONGEST_INSERT_SECONDS:
        raise UnavailableError(f"ClickHouse took over {LONGEST_INSERT_SECONDS} seconds to store the {table}.")
