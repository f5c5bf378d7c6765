"""Claims, which take the place of a lock across the processes that share a ClickHouse server.

A claim is a row of `claims` that is active until it is released or lapses. `claimed` makes an exclusive lock of them,
and `canaryloop.store.copying` a shared one.
"""

import random
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Literal, get_args
from uuid import uuid4

from canaryloop.errors import UnavailableError
from canaryloop.store.database import GREETING_SECONDS, Connection, Store

# Reviews, splits and cases are one subject, since each is checked against the others.
Subject = Literal["leases", "reviews"]

# How long the claim of a process that died holds up the others, by ClickHouse's clock.
LAPSE_SECONDS = 30.0
POLL_SECONDS = 0.05
_LONGEST_WAIT_SECONDS = LAPSE_SECONDS + 10
_LOCKS = {subject: threading.Lock() for subject in get_args(Subject)}

_ACTIVE = """
    SELECT id
    FROM claims
    WHERE subject = {subject:String} AND received > now64(6) - toIntervalMillisecond({lapse:UInt32})
    GROUP BY id
    HAVING NOT max(released)
"""


@contextmanager
def claimed(store: Store, subject: Subject) -> Iterator[Connection]:
    """Lend a connection to the one writer, of all processes, that may now read the subject and change it.

    Calls must not be nested. Raises UnavailableError if other writers keep the subject for too long.
    """
    if not store.shared:
        with _LOCKS[subject], store.connection() as connection:
            yield connection
        return
    deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
    while True:
        with new_claim(store, subject) as claim, store.connection() as connection:
            # Of two writers that claim at once, at least one finds the other and withdraws. Ranking them by time
            # would let both win, as inserts need not become visible in that order.
            if active_claims(connection, subject) == {claim}:
                yield connection
                return
        _wait_until_free(store, subject, deadline)


@contextmanager
def new_claim(store: Store, subject: str) -> Iterator[str]:
    """Keep a claim active during the block, whatever other claims there are, and yield its id."""
    claim = uuid4().hex
    with ExitStack() as stack:
        with store.connection() as connection:
            # An insert that raises may still have been stored.
            stack.callback(_release, store, subject, claim)
            connection.insert("claims", {"subject": [subject], "id": [claim], "released": [False]})
        yield claim


def active_claims(connection: Connection, subject: str) -> set[str]:
    """Return the ids of the claims on a subject that are neither released nor lapsed."""
    return {claim for (claim,) in connection.rows(_ACTIVE, subject=subject, lapse=round(1000 * LAPSE_SECONDS))}


def _release(store: Store, subject: str, claim: str) -> None:
    # If this fails, the claim lapses.
    with suppress(UnavailableError), store.connection(GREETING_SECONDS) as connection:
        connection.insert("claims", {"subject": [subject], "id": [claim], "released": [True]})


def _wait_until_free(store: Store, subject: Subject, deadline: float) -> None:
    with store.connection() as connection:
        while time.monotonic() < deadline:
            # The pause is random, or two writers that both withdrew would collide again.
            time.sleep(random.uniform(0, POLL_SECONDS))
            if not active_claims(connection, subject):
                return
    raise UnavailableError("Other changes to the review or the cases are under way. Nothing was changed. Try again.")
