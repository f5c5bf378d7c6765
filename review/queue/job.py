"""The periodic job that keeps the queue filled."""

import threading
from collections.abc import Callable
from datetime import datetime, timedelta

from canaryloop.jobs import Job
from canaryloop.review.decisions.promotion import Promoter
from canaryloop.review.queue.intake import take_in
from canaryloop.review.queue.sampling import draw_samples
from canaryloop.review.service import ReviewService

_FILL_EVERY_SECONDS = 1
# Drawing reads a week of sessions, which is too much to do for every change.
_DRAW_EVERY = timedelta(seconds=20)


class QueueFiller:
    """Takes sessions into the queue, draws the week's sample, and finishes the promotions that were cut short."""

    def __init__(self, review_service: ReviewService, stopping: Callable[[], bool] = lambda: False) -> None:
        self._review_service, self._stopping = review_service, stopping
        self._filling = threading.Lock()
        self._promoter = Promoter(review_service.store, review_service.clock)
        self._drawn_for = ""
        self._drawn_at: datetime | None = None

    def jobs(self, is_due: Callable[[], bool]) -> list[Job]:
        """Return the job, which fills the queue only when `is_due` says so."""
        return [Job("queue", _FILL_EVERY_SECONDS, lambda: self.fill() if is_due() else None)]

    def fill(self) -> None:
        """Bring the queue up to date, which costs next to nothing while no session changes. Callers take turns."""
        service = self._review_service
        with self._filling:
            now, week = service.clock(), service.week.name
            if take_in(service.store, service.settings, now, self._stopping):
                self._drawn_for = ""
                service.catch_up()
            if self._drawn_for != week and (self._drawn_at is None or abs(now - self._drawn_at) >= _DRAW_EVERY):
                agents = draw_samples(service.store, service.settings, now, self._stopping)
                # An empty store's first sessions should not wait for the next draw.
                self._drawn_at = now if agents else None
                self._drawn_for = week
            self._promoter.finish()
