"""Writes to the table of raw events."""

import time

from clickhouse_connect.driver.exceptions import DatabaseError

from canaryloop.errors import UnavailableError
from canaryloop.store.database import Store

# Settling looks back for batches that were stamped earlier than one it has done, but became visible later.
# It can only look back so far, so an insert that took longer than this is not acknowledged.
LONGEST_INSERT_SECONDS = 120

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
    """Store rows of `events`, as JSON Lines. On return they are on disk.

    On UnavailableError they may or may not be, and sending them again is always safe.
    After RowsRefusedError it is also useless.
    """
    if not rows:
        return
    started = time.monotonic()
    with store.around_insert(), store.connection() as connection:
        try:
            connection.insert_json("events", rows)
        except DatabaseError as error:
            if error.code in _UNREADABLE_CODES:
                raise RowsRefusedError(f"ClickHouse cannot read the events: {error}") from error
            raise
    if time.monotonic() - started > LONGEST_INSERT_SECONDS:
        raise UnavailableError(f"ClickHouse took over {LONGEST_INSERT_SECONDS} seconds to store the events.")
