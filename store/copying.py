"""Lets a removal wait for the work that is copying rows: it has read them, and has yet to write what it derives.

That work never waits. Once the source rows are gone and the copies under way have ended, nothing can bring a row back.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from canaryloop.store.claims import POLL_SECONDS, active_claims, new_claim
from canaryloop.store.database import Store

_SUBJECT = "copying"

# The copies of this process, which are waited for even after their claims have lapsed.
_under_way: dict[threading.Event, Store] = {}


@contextmanager
def copying(store: Store, *, local: bool = False) -> Iterator[None]:
    """Make removals wait for the block, which must begin before its first read.

    With `local`, no claim is written. That costs nothing, but only the removals of this process wait.
    """
    with new_claim(store, _SUBJECT) if store.shared and not local else nullcontext():
        ended = threading.Event()
        _under_way[ended] = store
        try:
            yield
        finally:
            del _under_way[ended]
            ended.set()


def wait_for_copying(store: Store) -> None:
    """Wait for every `copying` block that began before the call. It must not be called from within one."""
    for ended, its_store in _under_way.copy().items():
        if its_store is store:
            ended.wait()
    if store.shared:
        with store.connection() as connection:
            earlier = active_claims(connection, _SUBJECT)
            while earlier:
                time.sleep(POLL_SECONDS)
                earlier &= active_claims(connection, _SUBJECT)
