"""What the routes of a running service share."""

from datetime import datetime

from starlette.requests import Request

from canaryloop.analysis.compare import compare
from canaryloop.analysis.options import Options
from canaryloop.analysis.report import Report
from canaryloop.clock import utc_now
from canaryloop.ingest.batch import Batch
from canaryloop.ingest.langfuse.scores import ScoreReader
from canaryloop.ingest.langsmith.reader import RunReader
from canaryloop.ingest.one_agent import own_events
from canaryloop.ingest.otlp.reader import SpanReader
from canaryloop.review.cases.book import Cases
from canaryloop.settings import Settings
from canaryloop.store.database import Store
from canaryloop.store.writer import Buffer
from canaryloop.streams.entrance import Entrance
from canaryloop.streams.upkeep import Upkeep


class Service(Upkeep):
    def __init__(self, store: Store, settings: Settings, entrance: Entrance, running_since: datetime | None) -> None:
        super().__init__(store, settings, entrance.stalled_since, running_since)
        self.entrance = entrance
        self.buffer = Buffer(settings.buffer_bytes)
        self.span_reader = SpanReader(settings, self.redactor)
        self.score_reader = ScoreReader(settings, self.redactor)
        self.run_reader = RunReader(settings, self.redactor)
        self.cases = Cases(store, settings)

    def read(self, body: bytes, only_agent: str | None = None) -> Batch:
        """Check a body of events, against the limits on agents and versions too. Any thread may."""
        return self.roster.admit(own_events(self.entrance.read(body), only_agent))

    def compare(self, agent: str | None, control: str, canary: str, options: Options) -> Report:
        """If settling is behind or failing, the caller waits or gets an error, and never a verdict on old numbers."""
        self.entrance.catch_up()
        stalled_since = self.stalled_since()
        self.settle()
        return compare(
            self.store,
            self.settings,
            agent=agent,
            control=control,
            canary=canary,
            options=options,
            now=utc_now(),
            stalled_since=stalled_since,
            calibrated_judge=self.calibrated_judge(),
        )


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service
