"""Makes the work behind a flood of events come in fewer, larger passes."""

import math
import time

from canaryloop.store.database import Store
from canaryloop.store.memo import table_sizes

_FLOOD_EVENTS_A_SECOND = 4_000
# Well within the wait that makes a backlog, and the half minute in which evidence must reach the queue.
_LONGEST_SETTLE_WAIT_SECONDS = 3
_LONGEST_QUEUE_WAIT_SECONDS = 15
# A flood has lulls, and its last events are still to be settled when it ends. The queue sits out both.
_LULL_SECONDS = 5


class Pacing:
    """A pass costs about as much as 40,000 events do, however few it has, so passes back to back would hog a core.

    Reports do not wait for this: they settle what is pending themselves.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._flooded_at = -math.inf
        self._stored = math.inf
        self._looked_at = self._settled_at = self._queued_at = time.monotonic()

    def settling_is_due(self) -> bool:
        # The table's size is known without reading it, which the search for pending batches is not.
        with self._store.connection() as connection:
            stored, _ = table_sizes(connection)["events"]
        now = time.monotonic()
        flood = stored - self._stored > _FLOOD_EVENTS_A_SECOND * (now - self._looked_at)
        self._looked_at, self._stored = now, stored
        if flood:
            self._flooded_at = now
            if now - self._settled_at < _LONGEST_SETTLE_WAIT_SECONDS:
                return False
        self._settled_at = now
        return True

    def queue_is_due(self) -> bool:
        now = time.monotonic()
        if now - self._flooded_at < _LULL_SECONDS and now - self._queued_at < _LONGEST_QUEUE_WAIT_SECONDS:
            return False
        self._queued_at = now
        return True
