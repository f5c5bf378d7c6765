"""What the routes and jobs of a running service share."""

import threading
from dataclasses import dataclass, field
from datetime import datetime

from starlette.requests import Request

from canaryloop.analysis.rollouts.book import Rollouts
from canaryloop.analysis.settling.settle import rebuild, settle
from canaryloop.errors import ConflictError, UnavailableError
from canaryloop.review.cases.book import Cases
from canaryloop.review.desk import Desk
from canaryloop.review.filler import Filler
from canaryloop.settings import Settings
from canaryloop.store.database import Store
from canaryloop.store.writer import Buffer, Sink


@dataclass
class Service:
    store: Store
    settings: Settings
    buffer: Buffer
    sink: Sink
    running_since: datetime | None = None
    stopping: bool = False
    rollouts: Rollouts = field(init=False)
    desk: Desk = field(init=False)
    cases: Cases = field(init=False)
    _filler: Filler = field(init=False)
    _settling: threading.Lock = field(default_factory=threading.Lock)
    _rebuilding: threading.Lock = field(default_factory=threading.Lock)

    def __post_init__(self) -> None:
        self.rollouts = Rollouts(self.store, self.settings, settle=self.settle, running_since=self.running_since)
        self.desk, self.cases = Desk(self.store, self.settings), Cases(self.store, self.settings)
        self._filler = Filler(self.desk, lambda: self.stopping)

    def settle(self) -> None:
        """Settle what is pending. Callers take turns, since two at once would do the same work twice."""
        with self._settling:
            settle(self.store, self.settings, self._give_way)

    def fill_queue(self) -> None:
        """Bring the review queue up to date with what is settled."""
        self._filler.fill()

    def rebuild(self) -> int:
        if not self._rebuilding.acquire(blocking=False):
            raise ConflictError("A rebuild is already under way. Wait for it to end.")
        try:
            return rebuild(self.store, self.settings, self._give_way)
        finally:
            self._rebuilding.release()

    def _give_way(self, done: int, total: int) -> None:
        """Long work ends between two of its steps, so that it does not hold up a shutdown."""
        if self.stopping and 0 < done < total:
            raise UnavailableError(f"The service is stopping, with {done:,} of {total:,} events settled.")


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service
