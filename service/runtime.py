"""What the routes of a running service share."""

from datetime import datetime

from starlette.requests import Request

from canaryloop.analysis.comparison.compare import compare
from canaryloop.analysis.comparison.options import Options
from canaryloop.analysis.comparison.report import Report
from canaryloop.clock import Clock, utc_now
from canaryloop.ingest.events.batch import Batch
from canaryloop.ingest.events.one_agent import own_events
from canaryloop.ingest.sdks.langfuse.scores import ScoreReader
from canaryloop.ingest.sdks.langsmith.reader import RunReader
from canaryloop.ingest.traces.reader import SpanReader
from canaryloop.review.cases.repository import Cases
from canaryloop.service.upkeep import Upkeep
from canaryloop.settings import Settings
from canaryloop.store.database import Store
from canaryloop.store.writer import Buffer
from canaryloop.streams.intake.sink import EventSink


class Runtime(Upkeep):
    def __init__(
        self,
        store: Store,
        settings: Settings,
        sink: EventSink,
        running_since: datetime | None = None,
        clock: Clock = utc_now,
    ) -> None:
        super().__init__(store, settings, sink.stalled_since, running_since, clock)
        self.clock = clock
        self.sink = sink
        self.buffer = Buffer(settings.buffer_bytes)
        self.span_reader = SpanReader(settings, self.redactor)
        self.score_reader = ScoreReader(settings, self.redactor)
        self.run_reader = RunReader(settings, self.redactor)
        self.cases = Cases(store, settings, clock)

    def read(self, body: bytes, only_agent: str | None = None) -> Batch:
        """Check a body of events, against the limits on agents and versions too. Any thread may."""
        return self.name_limiter.admit(own_events(self.sink.read(body), only_agent))

    def compare(self, agent: str | None, control: str, canary: str, options: Options) -> Report:
        """If settling is behind or failing, the caller waits or gets an error, and never a verdict on old numbers."""
        self.sink.catch_up()
        stalled_since = self.stalled_since()
        self.settle()
        return compare(
            self.store,
            self.settings,
            agent=agent,
            control=control,
            canary=canary,
            options=options,
            now=self.clock(),
            stalled_since=stalled_since,
            calibrated_judge=self.calibrated_judge(),
        )


def runtime_of(request: Request) -> Runtime:
    service: Runtime = request.app.state.service
    return service
