"""Makes the work behind a flood of events come in fewer, larger passes."""

import time

from canaryloop.analysis.settling.batches import EVENT_BATCHES
from canaryloop.store.database import Store

_FLOOD_EVENTS_A_SECOND = 4_000
# Well within the wait that makes a backlog, and the half minute in which evidence must reach the queue.
_LONGEST_SETTLE_WAIT_SECONDS = 2
_LONGEST_QUEUE_WAIT_SECONDS = 15


class Pacing:
    """A pass costs about as much as 40,000 events do, however few it has, so passes back to back would hog a core.

    Reports do not wait for this: they settle what is pending themselves.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._flood = False
        self._newest = 0
        self._looked_at = self._settled_at = self._queued_at = time.monotonic()

    def settling_is_due(self) -> bool:
        with self._store.connection() as connection:
            pending = EVENT_BATCHES.pending(connection)
        now, new = time.monotonic(), pending.received > self._newest
        self._flood = int(pending.sizes[new].sum()) > _FLOOD_EVENTS_A_SECOND * (now - self._looked_at)
        self._looked_at, self._newest = now, int(pending.received.max(initial=self._newest))
        if self._flood and now - self._settled_at < _LONGEST_SETTLE_WAIT_SECONDS:
            return False
        self._settled_at = now
        return pending.events > 0

    def queue_is_due(self) -> bool:
        if self._flood and time.monotonic() - self._queued_at < _LONGEST_QUEUE_WAIT_SECONDS:
            return False
        self._queued_at = time.monotonic()
        return True
