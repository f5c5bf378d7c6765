"""Wires the services of one running process together. A front end and a worker each have one Runtime."""

import threading
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import datetime
from functools import partial

from canaryloop.analysis.comparison.compare import assess
from canaryloop.analysis.comparison.options import Options
from canaryloop.analysis.comparison.question import find_question
from canaryloop.analysis.comparison.report import Report
from canaryloop.analysis.doctor.examine import examine, read_window
from canaryloop.analysis.doctor.models import Diagnosis
from canaryloop.analysis.explanation.cause import Cause
from canaryloop.analysis.explanation.rollouts import RolloutExplainer
from canaryloop.analysis.explanation.spans import Explanation, SpanQuestion, explain_span
from canaryloop.analysis.rollouts.evaluator import Evaluator
from canaryloop.analysis.rollouts.models import RolloutReport
from canaryloop.analysis.rollouts.service import Rollouts
from canaryloop.analysis.rollouts.timeline import Timelines
from canaryloop.analysis.sessions.backlog import waits_for_settling
from canaryloop.analysis.trends.job import TrendKeeper
from canaryloop.analysis.trends.models import TrendFilter
from canaryloop.analysis.trends.reading import Trends
from canaryloop.backup.operations import read_backup
from canaryloop.clock import Clock, utc_now
from canaryloop.errors import ConflictError
from canaryloop.ingest.events.batch import Batch
from canaryloop.ingest.one_agent import own_events
from canaryloop.ingest.redaction import redactor_for
from canaryloop.ingest.sdks.langfuse.scores import ScoreReader
from canaryloop.ingest.sdks.langsmith.reader import RunReader
from canaryloop.ingest.traces.reader import SpanReader
from canaryloop.jobs import Job
from canaryloop.monitoring.counters import count_refused_name, time_insert
from canaryloop.monitoring.overview import OverviewRefresher
from canaryloop.notifications.notifier import notification_jobs
from canaryloop.regression.checks.recorded import passes_recorded_turn
from canaryloop.regression.judge.judging import judges_live_calibrated
from canaryloop.retention.service import RetentionService
from canaryloop.review.cases.repository import Cases
from canaryloop.review.queue.job import QueueFiller
from canaryloop.review.service import ReviewService
from canaryloop.settings import Settings
from canaryloop.store.database import Store
from canaryloop.store.writer import Buffer
from canaryloop.streams.election import Election
from canaryloop.streams.intake.counters import IntakeCounters
from canaryloop.streams.intake.name_limiter import NameLimiter
from canaryloop.streams.intake.sink import EventSink
from canaryloop.streams.live_judge import LiveJudge
from canaryloop.streams.pipeline import Pipeline
from canaryloop.streams.scheduler import Scheduler, running_jobs

_DOCTOR_WAITS_SECONDS = 5


class Runtime:
    """The services that the routes and the periodic jobs of one process share.

    `running_since` is for a process that evaluated rollouts before this object was made, so that those evaluations do
    not count as stale.
    """

    def __init__(
        self,
        store: Store,
        settings: Settings,
        sink: EventSink,
        running_since: datetime | None = None,
        clock: Clock = utc_now,
    ) -> None:
        self.store, self.settings, self.sink, self.clock = store, settings, sink, clock
        self.stopping = threading.Event()
        self.redactor = redactor_for(settings)
        self.buffer = Buffer(settings.buffer_bytes)
        self.span_reader = SpanReader(settings, self.redactor)
        self.score_reader = ScoreReader(settings, self.redactor)
        self.run_reader = RunReader(settings, self.redactor)
        self.intake_counters = IntakeCounters(store, clock)
        self.name_limiter = NameLimiter(store, settings, clock)
        self.pipeline = Pipeline(store, settings, self.name_limiter, self.stopping.is_set, clock)
        self.rollouts = Rollouts(store, settings, clock=clock, settle=self.pipeline.settle, running_since=running_since)
        self.timelines = Timelines(store, settings, clock)
        self.review_service = ReviewService(store, settings, clock, passes_recorded_turn)
        self.cases = Cases(store, settings, clock)
        self.retention = RetentionService(store, settings, self.pipeline.settle)
        self._evaluator = Evaluator(
            self.rollouts,
            self.pipeline.settle,
            sink.stalled_since,
            self.stopping.is_set,
            self.calibrated_judge,
            self.pipeline.settle_ahead,
        )
        self._explainer = RolloutExplainer(self.rollouts)
        self._backing_up = threading.Lock()
        self._election: Election | None = None
        store.around_insert, self.name_limiter.on_refusal = time_insert, count_refused_name

    @property
    def exports_shared_metrics(self) -> bool:
        """Whether this process is the one that gives Prometheus the metrics that all processes share."""
        return self._election is None or self._election.exports_shared_metrics

    @contextmanager
    def running(
        self, extra_jobs: Sequence[Job] = (), *, is_worker: bool = False, scheduler: Scheduler = running_jobs
    ) -> Iterator[None]:
        """Run the periodic jobs during the block. Jobs on the shared data run only in the elected process."""
        with ExitStack() as stack:
            stack.callback(self._evaluator.close)
            stack.callback(self.timelines.close)
            stack.callback(self._explainer.close)
            jobs = self._shared_jobs()
            if self.store.shared:
                self._election = Election(self.store, is_worker=is_worker)
                stack.callback(self._election.resign)
                jobs = self._election.jobs(jobs)
            else:
                self.name_limiter.try_sharing()
            stack.callback(self.intake_counters.close)
            stack.callback(self.name_limiter.close)
            own_jobs = [
                self.intake_counters.job,
                self.name_limiter.job,
                self.pipeline.repairer.own_job,
                *self.sink.jobs,
            ]
            stack.enter_context(scheduler([*jobs, *own_jobs, *extra_jobs]))
            stack.callback(self.stopping.set)
            yield

    def _shared_jobs(self) -> list[Job]:
        settle, stalled_since, stopping = self.pipeline.settle, self.sink.stalled_since, self.stopping.is_set
        return [
            *self.pipeline.repairer.shared_jobs(),
            *self.pipeline.jobs(QueueFiller(self.review_service, stopping)),
            *self._evaluator.jobs(),
            *OverviewRefresher(self.review_service, stalled_since).jobs(),
            *self.retention.jobs(),
            *TrendKeeper(self.store, self.settings, stopping, self.clock).jobs(),
            *LiveJudge(self.store, self.settings, settle, stalled_since, stopping, self.clock, self.redactor).jobs(),
            *notification_jobs(self.rollouts, self.review_service, self._explainer.top_cause),
        ]

    def calibrated_judge(self) -> bool:
        """Return whether a calibrated judge scores live sessions, which makes its score a default guard."""
        return judges_live_calibrated(self.settings)

    def read(self, body: bytes, only_agent: str | None = None) -> Batch:
        """Check a body of events, against the limits on agents and versions too. Any thread may call it."""
        return self.name_limiter.admit(own_events(self.sink.read(body), only_agent))

    def compare(self, agent: str | None, control: str, canary: str, options: Options) -> Report:
        """Compare two versions on all that has been accepted.

        If settling is behind or failing, the caller waits or gets an error, and never a verdict on old numbers.
        """
        self.sink.catch_up()
        stalled_since = self.sink.stalled_since()
        ahead = self.pipeline.settle_for(agent)
        question = find_question(self.store, agent, control, canary, options)
        question = replace(
            question, calibrated_judge=self.calibrated_judge(), stalled_since=stalled_since, settled_ahead=ahead
        )
        return assess(self.store, self.settings, question, self.clock())

    def catch_up(self, agent: str | None, *, session_id: str | None = None, user_id: str | None = None) -> None:
        """Settle what has been accepted, so that a program reads what it sent. Others' events cause no wait."""
        self.sink.catch_up()
        with self.store.connection() as connection:
            is_behind = waits_for_settling(connection, agent, session_id, user_id)
        if is_behind:
            self.pipeline.settle_for(agent)

    def explain(self, question: SpanQuestion) -> Explanation:
        """Explain a metric in a span of time, on all that has been accepted."""
        self.catch_up(question.agent)
        return explain_span(self.store, self.settings, question, self.clock())

    def explain_rollout(self, report: RolloutReport) -> list[Cause] | None:
        """Return a rollout's causes within two seconds, or None if the search for them has yet to end."""
        return self._explainer.causes(report)

    def diagnose(self, agent: str, last: str, *, alone: bool = False) -> Diagnosis:
        """Examine what agents send, including what this process has only just accepted or refused."""
        window = read_window(last)
        self.sink.catch_up()
        self.intake_counters.flush(renew=True)
        asked = partial(examine, agent=agent.strip(), alone=alone, window=window, patience=_DOCTOR_WAITS_SECONDS)
        return asked(self.store, self.settings, utc_now(), calibrated_judge=self.calibrated_judge())

    def trends(self, chosen: TrendFilter) -> Trends:
        """Return an agent's trends, on all that has been accepted."""
        self.catch_up(chosen.agent)
        return Trends(self.store, self.settings, chosen, self.clock())

    def backup(self) -> Generator[bytes, None, None]:
        """Yield the bytes of a backup. A second backup at the same time is refused."""
        if not self._backing_up.acquire(blocking=False):
            raise ConflictError("A backup is already under way. Wait for it to end.")
        try:
            yield from read_backup(self.store, self.settings)
        finally:
            self._backing_up.release()
