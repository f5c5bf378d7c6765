"""Evaluates each open rollout when it is due, and stores the result.

A rollout whose last evaluation still holds gets that one stored again, so that it does not go stale.
"""

from collections.abc import Callable, Collection
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial

from canaryloop.analysis.comparison.compare import assess
from canaryloop.analysis.comparison.glance import start_of_glances
from canaryloop.analysis.comparison.question import Question
from canaryloop.analysis.comparison.sampling.reading import count_stored
from canaryloop.analysis.rollouts.actions import open_rollouts
from canaryloop.analysis.rollouts.changes import Basis, Fingerprint, Fingerprints, holds_until, maturity_of, rows_of
from canaryloop.analysis.rollouts.evaluations import Evaluation, last_evaluation, last_steps, store_evaluations
from canaryloop.analysis.rollouts.models import Rollout
from canaryloop.analysis.rollouts.service import Rollouts
from canaryloop.analysis.sessions.backlog import NORMAL_WAIT, is_anything_pending, measure_lag
from canaryloop.failure_log import FailureLog
from canaryloop.jobs import Job
from canaryloop.store.follow import TableCache, table_sizes

_LOOK_EVERY_SECONDS = 0.25
# After this, the agents that have few pending events are settled ahead of the others.
_USUAL_SETTLE_SECONDS = 3
# Settling that takes longer shows as a backlog, which holds the verdict. Waiting for it would make the verdict stale.
_LONGEST_SETTLE_SECONDS = NORMAL_WAIT.total_seconds() + 1


class Evaluator:
    """Evaluates the open rollouts. Evaluators in several processes only repeat each other's work.

    Rollouts with more turns than the tests use are evaluated in a second thread, so that they hold up no others.
    `stalled_since` returns since when events could not be stored, and `stopping` ends a round early.
    `calibrated_judge` returns whether a calibrated judge scores live sessions, and `settle_ahead` does as
    `SettlingAhead.settle`.
    """

    def __init__(
        self,
        rollouts: Rollouts,
        settle: Callable[[], object],
        stalled_since: Callable[[], datetime | None] = lambda: None,
        stopping: Callable[[], bool] = lambda: False,
        calibrated_judge: Callable[[], bool] = lambda: False,
        settle_ahead: Callable[[str], Collection[int] | None] = lambda agent: None,
    ) -> None:
        self._rollouts, self._clock = rollouts, rollouts.clock
        self._store, self._settings = rollouts.store, rollouts.settings
        self._settle, self._stalled_since, self._stopping = settle, stalled_since, stopping
        self._calibrated_judge, self._settle_ahead = calibrated_judge, settle_ahead
        self._settling_thread = ThreadPoolExecutor(1, "settle-first")
        self._large_thread = ThreadPoolExecutor(1, "evaluate-large")
        self._cache, self._fingerprints, self._failures = TableCache(), Fingerprints(), FailureLog()
        self._lag_before_settling = timedelta(0)
        # By a rollout's id: when its last attempt ended, what its last evaluation was made from, the evaluation that is
        # with the second thread, and whether the last one was there and how long it took.
        self._attempted: dict[str, datetime] = {}
        self._bases: dict[str, Basis] = {}
        self._under_way: dict[str, Future[None]] = {}
        self._seconds: dict[str, tuple[bool, float]] = {}

    def jobs(self) -> list[Job]:
        return [Job("evaluate", _LOOK_EVERY_SECONDS, self._start_due)]

    def close(self) -> None:
        """Wait for the settling and the evaluation that are still running."""
        self._settling_thread.shutdown(cancel_futures=True)
        self._large_thread.shutdown(cancel_futures=True)

    def evaluate_due(self) -> None:
        """Evaluate the rollouts that are due. A new rollout is due at once, and the call is cheap when none is."""
        self._start_due()
        wait(self._under_way.values())

    def _start_due(self) -> None:
        """Do as `evaluate_due`, but leave the large rollouts to their thread."""
        done: set[str] = set()
        # The list is read again after each round, so that a new rollout does not wait for the next call.
        while not self._stopping() and (due := [each for each in self._due() if each.id not in done]):
            self._lag_before_settling = self._lag(self._clock())
            # The settling job logs its own failures, and what is left undone shows in each report as a backlog.
            settling = self._settling_thread.submit(self._settle)
            if wait([settling], _USUAL_SETTLE_SECONDS).not_done:
                for agent in dict.fromkeys(each.agent for each in due):
                    with self._failures.attempt(f"Settling the agent {agent} ahead"):
                        if (ahead := self._settle_ahead(agent)) is not None:
                            self._go_through([each for each in due if each.agent == agent], done, ahead)
                if due := [each for each in due if each.id not in done]:
                    wait([settling], _LONGEST_SETTLE_SECONDS - _USUAL_SETTLE_SECONDS)
            self._go_through(due, done)

    def _go_through(self, due: list[Rollout], done: set[str], settled_ahead: Collection[int] = ()) -> None:
        """Evaluate or confirm these rollouts and add them to `done`. A newly started rollout ends the round early."""
        with self._store.connection() as connection:
            stamp, fingerprints = connection.now(), self._fingerprints.read(connection, {each.agent for each in due})
            steps = last_steps(connection, [each.id for each in due])
            may_lag = bool(self._stalled_since() or self._lag_before_settling) or is_anything_pending(connection)
        confirmed = []
        for rollout in due:
            if self._stopping():
                break
            question = self._question(rollout, settled_ahead)
            self._attempted[rollout.id] = self._clock()
            done.add(rollout.id)
            if (basis := self._bases.get(rollout.id)) and basis.step != steps.get(rollout.id):
                # Another process has evaluated it meanwhile.
                basis = None
            with self._attempt(rollout):
                if basis and self._holds(basis, rollout, question, fingerprints[rollout.agent], may_lag):
                    confirmed.append(rollout.id)
                    continue
                # If the evaluation fails, the former one must not be stored again.
                former = self._bases.pop(rollout.id, None)
                evaluate = partial(self._evaluate, rollout, question, fingerprints[rollout.agent], stamp, former)
                if self._is_large(rollout):
                    self._under_way[rollout.id] = self._large_thread.submit(self._in_second_thread, rollout, evaluate)
                else:
                    evaluate(is_large=False)
            self._attempted[rollout.id] = self._clock()
            if any(each.id not in self._attempted and each not in due for each in self._due()):
                break
        self._confirm(confirmed)

    def _in_second_thread(self, rollout: Rollout, evaluate: Callable[..., None]) -> None:
        with self._attempt(rollout):
            evaluate(is_large=True)
        self._attempted[rollout.id] = self._clock()

    def _attempt(self, rollout: Rollout) -> AbstractContextManager[None]:
        return self._failures.attempt(f"The evaluation of the rollout {rollout.name}")

    def _lag(self, now: datetime) -> timedelta:
        return now - (self._stalled_since() or now)

    def _due(self) -> list[Rollout]:
        """Return the rollouts that are due. Those never attempted come first, the newest of them ahead.

        Once one is due, so are those that nearly are. They then keep step, and share the work of a round.
        """
        with self._store.connection() as connection:
            sizes = table_sizes(connection, "rollout_actions")
            by_id = self._cache.get(sizes, lambda: {rollout.id: rollout for rollout in open_rollouts(connection)})
        self._under_way = {key: future for key, future in self._under_way.items() if not future.done()}
        for closed in self._attempted.keys() - by_id.keys() - self._under_way.keys():
            for known in (self._attempted, self._bases, self._seconds):
                known.pop(closed, None)
        now, interval = self._clock(), self._settings.evaluate_seconds
        new = [rollout for rollout in by_id.values() if rollout.id not in self._attempted]
        # A clock that was set back must not suspend evaluation.
        waits = {
            key: waited if (waited := (now - self._attempted[key]).total_seconds()) >= 0 else interval
            for key in by_id
            if key in self._attempted and key not in self._under_way
        }
        least = interval / 2 if max(waits.values(), default=0) >= interval else interval
        waiting = [by_id[key] for key, waited in waits.items() if waited >= least]
        return sorted(new, key=lambda rollout: rollout.created_at, reverse=True) + waiting

    def _question(self, rollout: Rollout, settled_ahead: Collection[int]) -> Question:
        now = self._clock()
        return Question(
            rollout.agent,
            rollout.control,
            rollout.canary,
            rollout.options(),
            [(declared.since, declared.share) for declared in rollout.shares],
            self._calibrated_judge(),
            # What was stored while settling ran is not settled, and no longer shows how long it had waited.
            stalled_since=now - lag if (lag := max(self._lag(now), self._lag_before_settling)) else None,
            settled_ahead=settled_ahead,
        )

    def _is_large(self, rollout: Rollout) -> bool:
        with self._store.connection() as connection:
            turns = count_stored(connection, rows_of(rollout, rollout.started_at), "turns")
        return max(turns) > self._settings.most_tested_rows

    def _holds(
        self, basis: Basis, rollout: Rollout, question: Question, fingerprint: Fingerprint, may_lag: bool
    ) -> bool:
        """Return whether the rollout's last evaluation can stand."""
        now = self._clock()
        if not basis.is_for(rollout, question.calibrated_judge, now):
            return False
        with self._store.connection() as connection:
            waits = (question.stalled_since, question.settled_ahead)
            if may_lag and measure_lag(connection, rollout.agent, now, maturity_of(rollout), *waits).is_backlog:
                return False
            return basis.holds(connection, self._settings, question, fingerprint, now)

    def _round_seconds(self, *, is_large: bool) -> float:
        """Return how long it takes to evaluate all the large rollouts, or all the others."""
        return sum(seconds for large, seconds in self._seconds.copy().values() if large == is_large)

    def _confirm(self, ids: list[str]) -> None:
        """Store the last evaluation of each of these rollouts that is still open again, as of now."""
        now, seconds = self._clock(), self._round_seconds(is_large=False)
        evaluations = {key: self._bases[key].repeat(now, seconds) for key in ids if key in self._bases}
        with self._store.connection() as connection:
            store_evaluations(connection, evaluations)
        for key, evaluation in evaluations.items():
            self._bases[key].step = evaluation.step

    def _evaluate(
        self,
        rollout: Rollout,
        question: Question,
        fingerprint: Fingerprint,
        stamp: datetime,
        former: Basis | None,
        *,
        is_large: bool,
    ) -> None:
        now = self._clock()
        with self._store.connection() as connection:
            previous = last_evaluation(connection, rollout)
        report = assess(self._store, self._settings, question, now)
        with self._store.connection() as connection:
            until = holds_until(connection, rollout, report, now)
            since = start_of_glances(connection, self._settings, question, now) if is_large else None
        self._seconds[rollout.id] = is_large, max(0, (self._clock() - now).total_seconds())
        round_seconds = self._round_seconds(is_large=is_large)
        step = previous.step + 1 if previous else 1
        if stored := self._rollouts.record(rollout, Evaluation(step, now, round_seconds, report)):
            basis = Basis(rollout, question.calibrated_judge, fingerprint, stamp, stored, step, until, since)
            self._bases[rollout.id] = replace(basis, last_glance=former.last_glance) if former else basis
