"""The way from stored rows to the review queue: spans become events, events become sessions, and sessions items."""

import threading
from collections.abc import Callable

from canaryloop.analysis.sessions.settling.settle import rebuild, settle
from canaryloop.clock import Clock, utc_now
from canaryloop.errors import ConflictError, UnavailableError
from canaryloop.jobs import Job
from canaryloop.review.queue.job import QueueFiller
from canaryloop.settings import Settings
from canaryloop.store.database import Store
from canaryloop.streams.assembly.assembler import assemble
from canaryloop.streams.intake.name_limiter import NameLimiter
from canaryloop.streams.pacing import SETTLE_EVERY_SECONDS, Pacing

_ASSEMBLE_EVERY_SECONDS = 1


class Pipeline:
    """Assembles, settles and rebuilds for one process. Any thread may call it.

    Callers of a stage take turns, since two at once would do the same work. Once `stopping` returns True, long work
    raises UnavailableError between two of its passes, so that it does not hold up a shutdown.
    """

    def __init__(
        self,
        store: Store,
        settings: Settings,
        name_limiter: NameLimiter,
        stopping: Callable[[], bool],
        clock: Clock = utc_now,
    ) -> None:
        self._store, self._settings, self._name_limiter, self._stopping = store, settings, name_limiter, stopping
        self._pacing = Pacing(store, clock)
        self._assembling, self._settling, self._rebuilding = threading.Lock(), threading.Lock(), threading.Lock()

    def jobs(self, queue: QueueFiller) -> list[Job]:
        """Return the jobs that assemble, settle and fill the queue, in the order in which rows pass through them."""
        return [
            Job("assemble", _ASSEMBLE_EVERY_SECONDS, self._assemble),
            Job("settle", SETTLE_EVERY_SECONDS, self._settle_events_if_due),
            *queue.jobs(self._pacing.queue_is_due),
        ]

    def settle(self) -> None:
        """Assemble the pending spans and settle the pending events now, even in a flood."""
        self._assemble()
        self._settle_events()

    def rebuild(self) -> int:
        """Assemble and settle all history again, and return the number of events. A second call at once is refused."""
        if not self._rebuilding.acquire(blocking=False):
            raise ConflictError("A rebuild is already under way. Wait for it to end.")
        try:
            self._assemble(again=True)
            return rebuild(self._store, self._settings, self._stop_between_passes)
        finally:
            self._rebuilding.release()

    def _assemble(self, *, again: bool = False) -> None:
        with self._assembling:
            assemble(
                self._store, self._settings, self._stop_between_passes, again=again, name_limiter=self._name_limiter
            )

    def _settle_events_if_due(self) -> None:
        if self._pacing.settling_is_due():
            self._settle_events()

    def _settle_events(self) -> None:
        with self._settling:
            settle(self._store, self._settings, self._stop_between_passes)

    def _stop_between_passes(self, done: int, total: int) -> None:
        if self._stopping() and 0 < done < total:
            raise UnavailableError(f"The service is stopping, with {done:,} of {total:,} events settled.")
