"""Fills a store with simulated traffic, and keeps more coming."""

from datetime import datetime, timedelta

from canaryloop.analysis.comparison.compare import assess
from canaryloop.analysis.comparison.options import Options
from canaryloop.analysis.comparison.question import Question
from canaryloop.analysis.rollouts.evaluations import Evaluation
from canaryloop.analysis.rollouts.evaluator import Evaluator
from canaryloop.analysis.rollouts.models import Rollout, RolloutReport, RolloutRequest
from canaryloop.analysis.rollouts.service import Rollouts
from canaryloop.analysis.sessions.settling.settle import settle
from canaryloop.clock import Clock
from canaryloop.ingest.events.batch import check_events
from canaryloop.jobs import Job
from canaryloop.review.models import Filters
from canaryloop.review.queue.job import QueueFiller
from canaryloop.review.service import ReviewService
from canaryloop.settings import Budget, Settings
from canaryloop.simulation.releases import RELEASES
from canaryloop.simulation.traffic import Traffic
from canaryloop.store.database import Store
from canaryloop.store.events import insert_events

HISTORY_HOURS = 6
# As shares of the history. They are few, since each delays the start, and closest where intervals narrow fastest.
_EARLIER_LOOKS = (0.14, 0.2, 0.3, 0.45, 0.7)
BUDGETS = {"bi": Budget(daily_usd=100, monthly_usd=2500), "support": Budget(daily_usd=150)}


class Demo:
    def __init__(self, store: Store, settings: Settings, seed: int, clock: Clock) -> None:
        self._store, self._settings, self._clock = store, settings, clock
        self.opened = clock()
        self._start = self.opened - timedelta(hours=HISTORY_HOURS)
        self._traffic = [Traffic(release, seed, self._start) for release in RELEASES]

    def backfill(self) -> list[RolloutReport]:
        """Store the history, start a rollout of each release under its agent's name, and evaluate them along it."""
        self._store_until(self.opened)
        settle(self._store, self._settings)
        rollouts = Rollouts(self._store, self._settings, self._clock)
        earlier = Rollouts(self._store, self._settings, lambda: self._start)
        for release in RELEASES:
            request = RolloutRequest(
                name=release.agent,
                agent=release.agent,
                control=release.control.name,
                canary=release.canary.name,
                share=release.canary_share,
            )
            self._look_back(earlier, earlier.start(request).rollout)
        Evaluator(rollouts, lambda: None).evaluate_due()
        return [rollouts.report(release.agent) for release in RELEASES]

    def _look_back(self, rollouts: Rollouts, rollout: Rollout) -> None:
        """Store the evaluations of earlier times, each on the traffic that had come by then."""
        for step, share in enumerate(_EARLIER_LOOKS, 1):
            then = self._start + share * (self.opened - self._start)
            options = Options.model_validate(rollout.rules.model_dump() | {"since": self._start, "until": then})
            shares = [(declared.since, declared.share) for declared in rollout.shares]
            question = Question(rollout.agent, rollout.control, rollout.canary, options, shares)
            rollouts.record(rollout, Evaluation(step, then, 0, assess(self._store, self._settings, question, then)))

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
