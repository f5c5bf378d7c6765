"""Evaluates each open rollout when it is due, and stores the result."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import datetime, timedelta

from canaryloop.analysis.comparison.compare import Question, assess
from canaryloop.analysis.comparison.options import Options
from canaryloop.analysis.rollouts.actions import open_rollouts
from canaryloop.analysis.rollouts.evaluations import Evaluation, last_evaluation
from canaryloop.analysis.rollouts.models import Rollout
from canaryloop.analysis.rollouts.service import Rollouts
from canaryloop.analysis.sessions.backlog import NORMAL_WAIT
from canaryloop.failure_log import FailureLog
from canaryloop.jobs import Job
from canaryloop.store.follow import TableCache, table_sizes

_LOOK_EVERY_SECONDS = 0.25
# Settling that takes longer shows as a backlog, which holds the verdict. Waiting for it would make the verdict stale.
_LONGEST_SETTLE_SECONDS = NORMAL_WAIT.total_seconds() + 1


class Evaluator:
    """Evaluates the open rollouts from one thread. Evaluators in several processes only repeat each other's work.

    `stalled_since` returns since when events could not be stored, and `stopping` ends a round early.
    `calibrated_judge` returns whether a calibrated judge scores live sessions.
    """

    def __init__(
        self,
        rollouts: Rollouts,
        settle: Callable[[], object],
        stalled_since: Callable[[], datetime | None] = lambda: None,
        stopping: Callable[[], bool] = lambda: False,
        calibrated_judge: Callable[[], bool] = lambda: False,
    ) -> None:
        self._rollouts, self._clock = rollouts, rollouts.clock
        self._settle, self._stalled_since, self._stopping = settle, stalled_since, stopping
        self._calibrated_judge = calibrated_judge
        self._settling_thread = ThreadPoolExecutor(1, "settle-first")
        self._cache, self._failures = TableCache(), FailureLog()
        self._lag_before_settling = timedelta(0)
        # By a rollout's id: when its last attempt ended, and how long its last evaluation took.
        self._attempted: dict[str, datetime] = {}
        self._seconds: dict[str, float] = {}

    def jobs(self) -> list[Job]:
        return [Job("evaluate", _LOOK_EVERY_SECONDS, self.evaluate_due)]

    def close(self) -> None:
        """Wait for the settling that an evaluation has started and left running."""
        self._settling_thread.shutdown(cancel_futures=True)

    def evaluate_due(self) -> None:
        """Evaluate the rollouts that are due. A new rollout is due at once, and the call is cheap when none is."""
        if not self._due():
            return
        self._settle_first()
        done: set[str] = set()
        # The list is read again after each evaluation, so that a new rollout does not wait for the whole round.
        while not self._stopping() and (due := [each for each in self._due() if each.id not in done]):
            rollout = due[0]
            if done and rollout.id not in self._attempted:
                self._settle_first()
            with self._failures.attempt(f"The evaluation of the rollout {rollout.name}"):
                self._evaluate(rollout)
            self._attempted[rollout.id] = self._clock()
            done.add(rollout.id)

    def _settle_first(self) -> None:
        # The settling job logs its own failures, and what is left undone shows in each report as a backlog.
        self._lag_before_settling = self._lag(self._clock())
        wait([self._settling_thread.submit(self._settle)], _LONGEST_SETTLE_SECONDS)

    def _lag(self, now: datetime) -> timedelta:
        return now - (self._stalled_since() or now)

    def _due(self) -> list[Rollout]:
        """Return the rollouts that are due. Those never attempted come first, the newest of them ahead."""
        with self._rollouts.store.connection() as connection:
            sizes = table_sizes(connection, "rollout_actions")
            by_id = self._cache.get(sizes, lambda: {rollout.id: rollout for rollout in open_rollouts(connection)})
        for closed in self._attempted.keys() - by_id.keys():
            del self._attempted[closed]
            self._seconds.pop(closed, None)
        now, interval = self._clock(), self._rollouts.settings.evaluate_seconds
        new = [rollout for rollout in by_id.values() if rollout.id not in self._attempted]
        waited = [
            by_id[rollout_id]
            for rollout_id, attempted in self._attempted.items()
            # A clock that was set back must not suspend evaluation.
            if not 0 <= (now - attempted).total_seconds() < interval
        ]
        return sorted(new, key=lambda rollout: rollout.created_at, reverse=True) + waited

    def _evaluate(self, rollout: Rollout) -> None:
        store, now = self._rollouts.store, self._clock()
        with store.connection() as connection:
            previous = last_evaluation(connection, rollout)
        # What was stored while settling ran is not settled, and no longer shows how long it had waited.
        lag = max(self._lag(now), self._lag_before_settling)
        question = Question(
            rollout.agent,
            rollout.control,
            rollout.canary,
            Options.model_validate(rollout.rules.model_dump() | {"since": rollout.started_at}),
            [(declared.since, declared.share) for declared in rollout.shares],
            self._calibrated_judge(),
            stalled_since=now - lag,
        )
        report = assess(store, self._rollouts.settings, question, now)
        self._seconds[rollout.id] = max(0, (self._clock() - now).total_seconds())
        step = previous.step + 1 if previous else 1
        self._rollouts.record(rollout, Evaluation(step, now, sum(self._seconds.values()), report))
