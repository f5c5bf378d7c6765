"""Lets a removal wait for the work that has read rows and has yet to write what it made of them.

That work never waits. Once its source is gone and those under way have ended, nothing can bring a row back.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from uuid import uuid4

from canaryloop.errors import UnavailableError
from canaryloop.store.database import GREETING_SECONDS, Connection, Store

# By ClickHouse's clock. Another process's work is taken for dead after this long.
LAPSE_SECONDS = 30
_POLL_SECONDS = 0.05

_under_way: dict[threading.Event, Store] = {}


@contextmanager
def copying_here(store: Store) -> Iterator[None]:
    """As `copying`, but at no cost, since other processes are not told."""
    ended = threading.Event()
    _under_way[ended] = store
    try:
        yield
    finally:
        del _under_way[ended]
        ended.set()


@contextmanager
def copying(store: Store) -> Iterator[None]:
    """Enter it before the first reading."""
    if not store.shared:
        with copying_here(store):
            yield
        return
    claim = uuid4().hex
    with store.connection() as connection:
        _append(connection, claim, released=False)
    try:
        with copying_here(store):
            yield
    finally:
        with suppress(UnavailableError), store.connection(GREETING_SECONDS) as connection:
            _append(connection, claim, released=True)


def wait_for_copying(store: Store) -> None:
    """For all that began before the call. Not to be called from within such work."""
    for ended, its_store in _under_way.copy().items():
        if its_store is store:
            ended.wait()
    if store.shared:
        with store.connection() as connection:
            earlier = _standing(connection)
            while earlier:
                time.sleep(_POLL_SECONDS)
                earlier &= _standing(connection)


def _standing(connection: Connection) -> set[str]:
    rows = connection.rows(
        """
        SELECT id
        FROM claims
        WHERE subject = 'copying' AND received > now64(6) - toIntervalSecond({lapse:UInt32})
        GROUP BY id
        HAVING NOT max(released)
        """,
        lapse=LAPSE_SECONDS,
    )
    return {claim for (claim,) in rows}


def _append(connection: Connection, claim: str, *, released: bool) -> None:
    connection.insert("claims", {"subject": ["copying"], "id": [claim], "released": [released]})
