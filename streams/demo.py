"""Fills a store with simulated traffic, and keeps more coming."""

from datetime import datetime, timedelta
from functools import partial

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
BUDGETS = {"bi": Budget(daily_usd=100, monthly_usd=2500), "support": Budget(daily_usd=150)}


class Demo:
    def __init__(self, store: Store, settings: Settings, seed: int, clock: Clock) -> None:
        self._store, self._settings, self._clock = store, settings, clock
        self.opened = clock()
        self._start = self.opened - timedelta(hours=HISTORY_HOURS)
        self._traffic = [Traffic(release, seed, self._start) for release in RELEASES]

    def backfill(self) -> list[RolloutReport]:
        """Store the history, start a rollout of each release under its agent's name, and evaluate them."""
        self._store_until(self.opened)
        settle_events = partial(settle, self._store, self._settings)
        settle_events()
        rollouts = Rollouts(self._store, self._settings, self._clock)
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
        Evaluator(rollouts, settle_events).evaluate_due()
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
