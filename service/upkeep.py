"""What turns stored events into sessions, verdicts and the queue, in a front end and in a worker alike."""

import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from datetime import datetime

from canaryloop.analysis.rollouts.evaluator import Evaluator
from canaryloop.analysis.rollouts.service import Rollouts
from canaryloop.analysis.sessions.backlog import NORMAL_WAIT
from canaryloop.analysis.sessions.settling.settle import rebuild, settle
from canaryloop.backup.operations import read_backup
from canaryloop.clock import Clock, utc_now
from canaryloop.errors import ConflictError, UnavailableError
from canaryloop.ingest.redaction import redactor_for
from canaryloop.jobs import Job
from canaryloop.monitoring.overview import OverviewRefresher
from canaryloop.notifications.notifier import notification_jobs
from canaryloop.regression.judge.judging import judges_live_calibrated
from canaryloop.retention.service import RetentionService
from canaryloop.review.queue.job import QueueFiller
from canaryloop.review.service import ReviewService
from canaryloop.settings import Settings
from canaryloop.store.database import Store
from canaryloop.streams.assembly.assembler import assemble
from canaryloop.streams.election import Election
from canaryloop.streams.intake.counters import IntakeCounters
from canaryloop.streams.intake.name_limiter import NameLimiter
from canaryloop.streams.live_judge import LiveJudge
from canaryloop.streams.pacing import Pacing
from canaryloop.streams.scheduler import Scheduler, running_jobs

_SETTLE_EVERY_SECONDS = 0.5
_ASSEMBLE_EVERY_SECONDS = 1
_QUEUE_EVERY_SECONDS = 1
_LOOK_FOR_DUE_ROLLOUTS_SECONDS = 0.25
_LOOK_FOR_DUE_OVERVIEW_SECONDS = 0.5


class Upkeep:
    """`stalled_since` says since when accepted events have waited to be stored, if they have.

    `running_since` is for a process that has evaluated rollouts before now, so that those are not stale.
    """

    def __init__(
        self,
        store: Store,
        settings: Settings,
        stalled_since: Callable[[], datetime | None],
        running_since: datetime | None = None,
        clock: Clock = utc_now,
    ) -> None:
        self.store, self.settings, self.stalled_since = store, settings, stalled_since
        self.stopping = threading.Event()
        self.redactor = redactor_for(settings)
        self.rollouts = Rollouts(store, settings, clock=clock, settle=self.settle, running_since=running_since)
        self.review_service = ReviewService(store, settings, clock)
        self.retention = RetentionService(store, settings, self.settle)
        self.intake_counters, self.name_limiter = IntakeCounters(store, clock), NameLimiter(store, settings, clock)
        self._assembling, self._settling, self._rebuilding = threading.Lock(), threading.Lock(), threading.Lock()
        self._backing_up = threading.Lock()
        self._election: Election | None = None

    @property
    def speaks(self) -> bool:
        return self._election is None or self._election.speaks

    @contextmanager
    def running(
        self, other_jobs: Sequence[Job] = (), *, is_worker: bool = False, scheduler: Scheduler = running_jobs
    ) -> Iterator[None]:
        """Run `other_jobs` during the block, and the periodic jobs whenever this process is their owner."""
        aside = ThreadPoolExecutor(1, "settle-first")

        def settle_first() -> None:
            """What takes longer than this shows as a backlog, which holds a verdict. Waiting on would make it stale."""
            wait([aside.submit(self.settle)], NORMAL_WAIT.total_seconds() + 1)

        evaluator = Evaluator(
            self.rollouts, settle_first, self.stalled_since, self.stopping.is_set, self.calibrated_judge
        )
        pacing, filler = Pacing(self.store), QueueFiller(self.review_service, self.stopping.is_set)
        judge = LiveJudge(
            self.store, self.settings, self.settle, self.stalled_since, self.stopping.is_set, redactor=self.redactor
        )
        jobs = [
            Job("assemble", _ASSEMBLE_EVERY_SECONDS, self._assemble),
            Job("settle", _SETTLE_EVERY_SECONDS, lambda: self._settle_events() if pacing.settling_is_due() else None),
            Job("evaluate", _LOOK_FOR_DUE_ROLLOUTS_SECONDS, evaluator.evaluate_due),
            Job("queue", _QUEUE_EVERY_SECONDS, lambda: filler.fill() if pacing.queue_is_due() else None),
            Job(
                "overview",
                _LOOK_FOR_DUE_OVERVIEW_SECONDS,
                OverviewRefresher(self.review_service, self.stalled_since).refresh_if_due,
            ),
            *self.retention.jobs(),
            *judge.jobs(),
            *notification_jobs(self.rollouts, self.review_service),
        ]
        with ExitStack() as stack:
            stack.callback(aside.shutdown, cancel_futures=True)
            if self.store.shared:
                election = self._election = Election(self.store, is_worker=is_worker)
                stack.callback(election.resign)
                jobs = election.jobs(jobs)
            else:
                self.name_limiter.try_sharing()
            stack.callback(self.intake_counters.close)
            stack.callback(self.name_limiter.close)
            stack.enter_context(scheduler([*jobs, self.intake_counters.job, self.name_limiter.job, *other_jobs]))
            stack.callback(self.stopping.set)
            yield

    def calibrated_judge(self) -> bool:
        """Whether a calibrated judge scores live sessions, which makes its score a default guard."""
        return judges_live_calibrated(self.settings)

    def settle(self) -> None:
        """Settle what is pending, spans included. Callers take turns, since two at once would do the same work."""
        self._assemble()
        self._settle_events()

    def _assemble(self) -> None:
        with self._assembling:
            assemble(self.store, self.settings, self._give_way, name_limiter=self.name_limiter)

    def _settle_events(self) -> None:
        with self._settling:
            settle(self.store, self.settings, self._give_way)

    def rebuild(self) -> int:
        if not self._rebuilding.acquire(blocking=False):
            raise ConflictError("A rebuild is already under way. Wait for it to end.")
        try:
            with self._assembling:
                assemble(self.store, self.settings, self._give_way, again=True, name_limiter=self.name_limiter)
            return rebuild(self.store, self.settings, self._give_way)
        finally:
            self._rebuilding.release()

    def backup(self) -> Generator[bytes, None, None]:
        if not self._backing_up.acquire(blocking=False):
            raise ConflictError("A backup is already under way. Wait for it to end.")
        try:
            yield from read_backup(self.store, self.settings)
        finally:
            self._backing_up.release()

    def _give_way(self, done: int, total: int) -> None:
        """Long work ends between two of its steps, so that it does not hold up a shutdown."""
        if self.stopping.is_set() and 0 < done < total:
            raise UnavailableError(f"The service is stopping, with {done:,} of {total:,} events settled.")
