"""The way from stored rows to the review queue: spans become events, events become sessions, and sessions items."""

import threading
from collections.abc import Callable
from functools import partial

from canaryloop.analysis.sessions.backlog import EVENT_BATCHES, SPAN_BATCHES, waits_for_assembly
from canaryloop.analysis.sessions.settling.settle import FEW_EVENTS, SettlingAhead, settle
from canaryloop.clock import Clock, utc_now
from canaryloop.errors import UnavailableError
from canaryloop.jobs import Job
from canaryloop.review.queue.job import QueueFiller
from canaryloop.settings import Settings
from canaryloop.store.database import Store
from canaryloop.streams.assembly.assembler import assemble
from canaryloop.streams.intake.name_limiter import NameLimiter
from canaryloop.streams.pacing import SETTLE_EVERY_SECONDS, Pacing
from canaryloop.streams.repair import Repairer

_ASSEMBLE_EVERY_SECONDS = 1
# So many are assembled within a second or two.
_FEW_SPANS = 5000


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
        self.settle_ahead = SettlingAhead(store, settings).settle
        self._assembling, self._settling = threading.Lock(), threading.Lock()
        assemble_again = partial(self._assemble, again=True)
        self.repairer = Repairer(store, settings, self._stop_between_passes, assemble_again, stopping, clock)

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

    def settle_for(self, agent: str | None) -> list[int]:
        """Do as `settle`, but do not wait for a flood of other agents' data. Return the batches that stay pending."""
        if not (agent and self._is_assembling_for_others(agent)):
            self._assemble()
        with self._store.connection() as connection:
            is_flood = EVENT_BATCHES.pending(connection).rows > FEW_EVENTS
        if agent and is_flood and (ahead := self.settle_ahead(agent)) is not None:
            return ahead
        self._settle_events()
        return []

    def _is_assembling_for_others(self, agent: str) -> bool:
        with self._store.connection() as connection:
            is_flood = SPAN_BATCHES.pending(connection).rows > _FEW_SPANS
            return is_flood and not waits_for_assembly(connection, agent)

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
