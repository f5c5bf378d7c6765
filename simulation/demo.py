"""Fills a store with simulated traffic, and keeps more coming."""

from datetime import datetime, timedelta

from canaryloop.analysis.rollouts.evaluator import Evaluator
from canaryloop.analysis.rollouts.models import RolloutReport, RolloutRequest
from canaryloop.analysis.rollouts.service import Rollouts
from canaryloop.analysis.sessions.settling.settle import settle
from canaryloop.clock import Clock
from canaryloop.ingest.events.batch import check_events
from canaryloop.jobs import Job
from canaryloop.review.models import Filters
from canaryloop.review.queue.job import QueueFiller
from canaryloop.review.service import ReviewService
from canaryloop.settings import Budget, Settings
from canaryloop.simulation.releases import demo_releases
from canaryloop.simulation.traffic import Traffic
from canaryloop.store.database import Store
from canaryloop.store.events import insert_events

CANARY_HOURS = 6
HISTORY_DAYS = 4
BUDGETS = {"bi": Budget(daily_usd=100, monthly_usd=2500), "support": Budget(daily_usd=150)}


class Demo:
    def __init__(self, store: Store, settings: Settings, seed: int, clock: Clock) -> None:
        self._store, self._settings, self._clock = store, settings, clock
        self.opened = clock()
        self._start = self.opened - timedelta(hours=CANARY_HOURS)
        afternoon = (self.opened - timedelta(days=2)).replace(hour=13, minute=0, second=0, microsecond=0)
        self.outage = afternoon, afternoon + timedelta(hours=6)
        self._releases = demo_releases(self._start, self.outage)
        # Only the agent that had the outage has days of history, since each session delays the start.
        earliest = self.opened - timedelta(days=HISTORY_DAYS)
        self._traffic = [Traffic(each, seed, earliest if each.canary_since else self._start) for each in self._releases]

    def backfill(self) -> list[RolloutReport]:
        """Store the history, and start and evaluate a rollout of each release under its agent's name."""
        self._store_until(self.opened)
        settle(self._store, self._settings)
        earlier = Rollouts(self._store, self._settings, lambda: self._start)
        for release in self._releases:
            versions = {"control": release.control.name, "canary": release.canary.name}
            earlier.start(
                RolloutRequest(name=release.agent, agent=release.agent, share=release.canary_share, **versions)
            )
        rollouts = Rollouts(self._store, self._settings, self._clock)
        Evaluator(rollouts, lambda: None).evaluate_due()
        return [rollouts.report(release.agent) for release in self._releases]

    def fill_queue(self) -> int:
        """Queue the history's failures for review. Returns how many items are open."""
        review_service = ReviewService(self._store, self._settings, self._clock)
        QueueFiller(review_service).fill()
        return review_service.items(Filters(), limit=0).total

    def live_traffic(self) -> Job:
        """Return a job that goes on from the end of the history, with the same users at the same pace."""
        return Job("simulate", 2, lambda: self._store_until(self._clock()))

    def _store_until(self, now: datetime) -> None:
        batch = check_events((event for traffic in self._traffic for event in traffic.until(now)), now)
        if batch.rejected:
            raise RuntimeError(f"A simulated event was refused: {batch.rejected[0].reason}")
        insert_events(self._store, batch.rows)
