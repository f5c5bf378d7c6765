"""Evaluates each open rollout when it is due, and stores the result."""

import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta

from canaryloop.analysis.comparison.compare import Question, assess
from canaryloop.analysis.comparison.options import Options
from canaryloop.analysis.rollouts.actions import count_actions, read_logs
from canaryloop.analysis.rollouts.evaluations import Evaluation, last_evaluation
from canaryloop.analysis.rollouts.models import Rollout
from canaryloop.analysis.rollouts.service import Rollouts
from canaryloop.errors import CanaryloopError

_log = logging.getLogger(__name__)


class Evaluator:
    """For one thread. Evaluators in several processes may overlap, which only repeats work.

    `stalled_since` says since when events could not be stored, and `stopping` ends a round early.
    `calibrated_judge` says whether a calibrated judge scores live sessions.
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
        self._actions_read = 0
        self._lag_before_settling = timedelta(0)
        self._open: dict[str, Rollout] = {}
        # By a rollout's id: when its last attempt ended, how long that took, and how it failed.
        self._attempted: dict[str, datetime] = {}
        self._seconds: dict[str, float] = {}
        self._failures: dict[str, type[Exception]] = {}

    def evaluate_due(self) -> None:
        """Call it often: it costs next to nothing while no rollout is due. A new rollout is due at once."""
        if not self._due():
            return
        self._settle_first()
        done: set[str] = set()
        # Asked again after each, so that a new rollout does not wait for the whole round.
        while not self._stopping() and (due := [each for each in self._due() if each.id not in done]):
            if done and due[0].id not in self._attempted:
                self._settle_first()
            self._attempt(due[0])
            done.add(due[0].id)

    def _settle_first(self) -> None:
        # Settling logs its own failures. What it left undone shows in each report as a backlog.
        with suppress(Exception):
            self._lag_before_settling = self._lag(self._clock())
            self._settle()

    def _lag(self, now: datetime) -> timedelta:
        return now - (self._stalled_since() or now)

    def _due(self) -> list[Rollout]:
        """Those never attempted come first, the newest of them ahead."""
        self._read_open()
        now, interval = self._clock(), self._rollouts.settings.evaluate_seconds
        new = [rollout for rollout in self._open.values() if rollout.id not in self._attempted]
        waited = [
            self._open[rollout_id]
            for rollout_id, attempted in self._attempted.items()
            # A clock that was set back must not suspend evaluation.
            if not 0 <= (now - attempted).total_seconds() < interval
        ]
        return sorted(new, key=lambda rollout: rollout.created_at, reverse=True) + waited

    def _read_open(self) -> None:
        with self._rollouts.store.connection() as connection:
            if (actions := count_actions(connection)) == self._actions_read:
                return
            logs = read_logs(connection)
        self._actions_read = actions
        self._open = {log.latest.id: log.latest for log in logs if log.latest and not log.latest.closed_at}
        for closed in self._attempted.keys() - self._open.keys():
            for remembered in (self._attempted, self._seconds, self._failures):
                remembered.pop(closed, None)

    def _attempt(self, rollout: Rollout) -> None:
        try:
            self._evaluate(rollout)
        except Exception as error:
            if self._failures.get(rollout.id) is not type(error):
                unexpected = not isinstance(error, CanaryloopError)
                _log.error("The rollout %s could not be evaluated: %s", rollout.name, error, exc_info=unexpected)
            self._failures[rollout.id] = type(error)
        else:
            if self._failures.pop(rollout.id, None):
                _log.info("The rollout %s is evaluated again.", rollout.name)
        self._attempted[rollout.id] = self._clock()

    def _evaluate(self, rollout: Rollout) -> None:
        store, now = self._rollouts.store, self._clock()
        with store.connection() as connection:
            previous = last_evaluation(connection, rollout)
        question = Question(
            rollout.agent,
            rollout.control,
            rollout.canary,
            Options.model_validate(rollout.rules.model_dump() | {"since": rollout.started_at}),
            [(declared.since, declared.share) for declared in rollout.shares],
            self._calibrated_judge(),
        )
        # What was stored while settling ran is not settled, and no longer shows how long it had waited.
        lag = max(self._lag(now), self._lag_before_settling)
        report = assess(store, self._rollouts.settings, question, now, stalled_since=now - lag)
        self._seconds[rollout.id] = max(0, (self._clock() - now).total_seconds())
        step = previous.step + 1 if previous else 1
        self._rollouts.record(rollout, Evaluation(step, now, sum(self._seconds.values()), report))
