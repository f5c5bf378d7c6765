"""Fills a store with simulated traffic, and keeps more coming."""

from datetime import datetime, timedelta

from canaryloop.analysis.rollouts.book import Rollouts
from canaryloop.analysis.rollouts.evaluator import Evaluator
from canaryloop.analysis.rollouts.models import RolloutReport, RolloutRequest
from canaryloop.analysis.settling.settle import settle
from canaryloop.clock import Clock
from canaryloop.ingest.batch import check_events
from canaryloop.review.desk import Desk
from canaryloop.review.filler import Filler
from canaryloop.review.models import Filters
from canaryloop.settings import Budget, Settings
from canaryloop.store.database import Store
from canaryloop.store.events import insert_events
from canaryloop.streams.jobs import Job
from canaryloop.streams.simulated_releases import RELEASES
from canaryloop.streams.simulation import Traffic

HISTORY_HOURS = 6
# As shares of the history. They are few, since each delays the start, and closest where intervals narrow fastest.
_LOOKS = (0.11, 0.14, 0.19, 0.27, 0.42, 0.67, 1)
BUDGETS = {"bi": Budget(daily_usd=100, monthly_usd=2500), "support": Budget(daily_usd=150)}


class Demo:
    def __init__(self, store: Store, settings: Settings, seed: int, clock: Clock) -> None:
        self._store, self._settings, self._clock = store, settings, clock
        self.opened = clock()
        self._start = self.opened - timedelta(hours=HISTORY_HOURS)
        self._traffic = [Traffic(release, seed, self._start) for release in RELEASES]

    def backfill(self) -> list[RolloutReport]:
        """Start a rollout of each release under its agent's name, and play the history with a look now and then."""
        now = self._start
        rollouts = Rollouts(self._store, self._settings, lambda: now)
        for release in RELEASES:
            request = RolloutRequest(
                name=release.agent,
                agent=release.agent,
                control=release.control.name,
                canary=release.canary.name,
                started_at=self._start,
                share=release.canary_share,
            )
            rollouts.start(request)
        evaluator = Evaluator(rollouts, lambda: None)
        for share in _LOOKS:
            now = self._start + share * (self.opened - self._start)
            self._store_until(now)
            settle(self._store, self._settings)
            evaluator.evaluate_due()
        return [rollouts.report(release.agent) for release in RELEASES]

    def fill_queue(self) -> int:
        """Queue the history's failures for review. Returns how many items are open."""
        desk = Desk(self._store, self._settings, self._clock)
        Filler(desk).fill()
        return desk.items(Filters(), limit=0).total

    def live_traffic(self) -> Job:
        """Carries on where the history ends, with the same users at the same pace."""
        return Job("simulate", 2, lambda: self._store_until(self._clock()))

    def _store_until(self, now: datetime) -> None:
        batch = check_events((event for traffic in self._traffic for event in traffic.until(now)), now)
        if batch.rejected:
            raise RuntimeError(f"A simulated event was refused: {batch.rejected[0].reason}")
        insert_events(self._store, batch.rows)
