"""Lets one writer at a time, of all processes, read something and then change it.

A writer appends a claim, reads the claims back, and goes on only if it finds no other. Of two that claim at once, at
least one finds the other. Ranking them by time would let both win, as inserts need not become visible in that order.
"""

import random
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Literal, get_args
from uuid import uuid4

from canaryloop.errors import UnavailableError
from canaryloop.store.database import GREETING_SECONDS, Connection, Store

# Reviews, splits and cases are one subject, since each is checked against the others.
Subject = Literal["leases", "reviews"]

# By ClickHouse's clock. This long, a process that died with a claim holds up the others.
LAPSE_SECONDS = 30.0
_LONGEST_WAIT_SECONDS = LAPSE_SECONDS + 10
_LONGEST_PAUSE_SECONDS = 0.05
_LOCKS = {subject: threading.Lock() for subject in get_args(Subject)}


@contextmanager
def claimed(store: Store, subject: Subject) -> Iterator[Connection]:
    """Not to be nested. Raises UnavailableError if others keep the subject for too long."""
    if not store.shared:
        with _LOCKS[subject], store.connection() as connection:
            yield connection
        return
    deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
    while True:
        claim = uuid4().hex
        with store.connection() as connection:
            try:
                _append(connection, subject, claim, released=False)
                if _standing(connection, subject) == [claim]:
                    yield connection
                    return
            finally:
                _release(store, subject, claim)
            _wait_until_free(connection, subject, deadline)


def _release(store: Store, subject: Subject, claim: str) -> None:
    """On another connection, as the writer's may have failed. If this fails too, the claim lapses."""
    with suppress(UnavailableError), store.connection(GREETING_SECONDS) as connection:
        _append(connection, subject, claim, released=True)


def _wait_until_free(connection: Connection, subject: Subject, deadline: float) -> None:
    while time.monotonic() < deadline:
        # At random, or two that gave way to each other would meet again.
        time.sleep(random.uniform(0, _LONGEST_PAUSE_SECONDS))
        if not _standing(connection, subject):
            return
    raise UnavailableError("Other changes to the review or the cases are under way. Nothing was changed. Try again.")


def _standing(connection: Connection, subject: Subject) -> list[str]:
    rows = connection.rows(
        """
        SELECT id
        FROM claims
        WHERE subject = {subject:String} AND received > now64(6) - toIntervalMillisecond({lapse:UInt32})
        GROUP BY id
        HAVING NOT max(released)
        """,
        subject=subject,
        lapse=round(1000 * LAPSE_SECONDS),
    )
    return [claim for (claim,) in rows]


def _append(connection: Connection, subject: Subject, claim: str, *, released: bool) -> None:
    connection.insert("claims", {"subject": [subject], "id": [claim], "released": [released]})
