"""Writes to the table of raw events."""

import time

from canaryloop.errors import UnavailableError
from canaryloop.store.database import Store

# Settling looks back for batches that were stamped earlier than one it has done, but became visible later.
# It can only look back so far, so an insert that took longer than this is not acknowledged.
LONGEST_INSERT_SECONDS = 120


def insert_events(store: Store, rows: bytes) -> None:
    """Store rows of `events`, as JSON Lines. On return they are on disk.

    On UnavailableError they may or may not be, and sending them again is always safe.
    """
    if not rows:
        return
    started = time.monotonic()
    with store.connection() as connection:
        connection.insert_json("events", rows)
    if time.monotonic() - started > LONGEST_INSERT_SECONDS:
        raise UnavailableError(f"ClickHouse took over {LONGEST_INSERT_SECONDS} seconds to store the events.")
