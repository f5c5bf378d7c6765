"""Slows settling and the queue's job during a flood of events, so that they work in fewer, larger passes."""

import math

from canaryloop.clock import Clock, utc_now
from canaryloop.store.database import Store
from canaryloop.store.follow import table_sizes

SETTLE_EVERY_SECONDS = 0.5

_FLOOD_EVENTS_A_SECOND = 4_000
# Well within the wait that makes a backlog, and the half minute in which evidence must reach the queue.
_LONGEST_SETTLE_WAIT_SECONDS = 3
_LONGEST_QUEUE_WAIT_SECONDS = 15
# A flood has lulls, and its last events are still to be settled when it ends. The queue waits through both.
_LULL_SECONDS = 5


class Pacing:
    """Decides whether the periodic passes are due. Reports do not ask: they settle what is pending themselves.

    A pass costs about as much as 40,000 events do, however few it has, so passes back to back would take a whole core.
    """

    def __init__(self, store: Store, clock: Clock = utc_now) -> None:
        self._store, self._clock = store, clock
        self._flooded_at = -math.inf
        self._stored = math.inf
        self._looked_at = self._settled_at = self._queued_at = clock().timestamp()

    def settling_is_due(self) -> bool:
        # The table's size is known without reading it, unlike its pending batches.
        with self._store.connection() as connection:
            stored, _ = table_sizes(connection, "events")["events"]
        now = self._clock().timestamp()
        flood = stored - self._stored > _FLOOD_EVENTS_A_SECOND * max(now - self._looked_at, SETTLE_EVERY_SECONDS)
        self._looked_at, self._stored = now, stored
        if flood:
            self._flooded_at = now
            if _is_recent(self._settled_at, now, _LONGEST_SETTLE_WAIT_SECONDS):
                return False
        self._settled_at = now
        return True

    def queue_is_due(self) -> bool:
        now = self._clock().timestamp()
        flood = _is_recent(self._flooded_at, now, _LULL_SECONDS)
        if flood and _is_recent(self._queued_at, now, _LONGEST_QUEUE_WAIT_SECONDS):
            return False
        self._queued_at = now
        return True


def _is_recent(then: float, now: float, seconds: float) -> bool:
    """Return whether `then` is in the last `seconds`. A clock that has been set back holds up no work."""
    return 0 <= now - then < seconds
