"""The periodic job that keeps the queue filled."""

import threading
from collections.abc import Callable
from datetime import datetime, timedelta

from canaryloop.review.desk import Desk
from canaryloop.review.intake import take_in
from canaryloop.review.promotion import Promoter
from canaryloop.review.sampling import draw_samples

# Drawing reads a week of sessions, which is too much to do for every change.
_DRAW_EVERY = timedelta(seconds=20)


class Filler:
    def __init__(self, desk: Desk, stopping: Callable[[], bool] = lambda: False) -> None:
        self._desk, self._stopping = desk, stopping
        self._filling = threading.Lock()
        self._promoter = Promoter(desk.store, desk.clock)
        self._drawn_for = ""
        self._drawn_at: datetime | None = None

    def fill(self) -> None:
        """It costs next to nothing while no session changes. Callers take turns."""
        desk = self._desk
        with self._filling:
            now, week = desk.clock(), desk.week.name
            if take_in(desk.store, desk.settings, now, self._stopping):
                self._drawn_for = ""
                desk.catch_up()
            if self._drawn_for != week and (self._drawn_at is None or abs(now - self._drawn_at) >= _DRAW_EVERY):
                # An empty store's first sessions should not wait for the next draw.
                self._drawn_at = now if draw_samples(desk.store, desk.settings, now, self._stopping) else None
                self._drawn_for = week
            self._promoter.finish()
