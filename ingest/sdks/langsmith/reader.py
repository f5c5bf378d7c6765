"""Reads a request of the LangSmith SDK, and says what became of each run and each piece of feedback."""

from datetime import datetime
from functools import partial

from canaryloop.ingest.events.limits import within_request_limit
from canaryloop.ingest.redaction import VERBATIM, Redactor
from canaryloop.ingest.sdks.langsmith.bodies import Sent
from canaryloop.ingest.sdks.langsmith.feedback import feedback_rows
from canaryloop.ingest.sdks.langsmith.runs import reduce_run
from canaryloop.ingest.traces.conventions import Names
from canaryloop.ingest.traces.reader import Export
from canaryloop.ingest.traces.rows import LARGEST_ROW_BYTES, BadSpan, write_spans
from canaryloop.ingest.traces.scores.reducer import ScoreReducer, Scores
from canaryloop.ingest.traces.spans.reducer import SpanReducer
from canaryloop.settings import Settings


class RunReader:
    """Reduces LangSmith's runs and feedback to redacted rows. It is thread-safe."""

    def __init__(self, settings: Settings, redactor: Redactor = VERBATIM) -> None:
        self._redactor = redactor
        self._reducer, self._scores = SpanReducer(Names(settings)), ScoreReducer(settings, redactor)
        self._largest_bytes = min(settings.kafka_event_bytes, LARGEST_ROW_BYTES)

    def read(self, sent: Sent, now: datetime) -> Export:
        """Read each run and each piece of feedback by itself, so that a bad one is refused alone."""
        export, rows = Export(), bytearray()
        runs = [*((run, False) for run in sent.posts), *((run, True) for run in sent.patches)]
        for index, (run, is_patch) in enumerate(within_request_limit(runs, "runs")):
            flaws: list[BadSpan] = []
            try:
                if not isinstance(run, dict):
                    raise BadSpan("It is not a JSON object.", "", "unreadable")
                row = reduce_run(self._reducer, run, now, flaws, is_patch=is_patch)
                line, too_large = write_spans([row], self._largest_bytes, self._redactor)
                if too_large:
                    raise BadSpan(f"It is over {self._largest_bytes:,} bytes without its text.", "", "too_large")
                rows += line
                export.agents |= {row.agent or row.service} - {""}
                if flaws:
                    raise flaws[0]
            except ValueError as fault:
                code, field = (fault.code, fault.field) if isinstance(fault, BadSpan) else ("invalid_value", "")
                export.refuse(f"Run {index}: {fault}", (code, "", field))
            else:
                export.fates["stored"] += 1
        scores = self.read_feedback(sent.feedback, now)
        for receipt in scores.receipts:
            if receipt.reason:
                export.refuse(receipt.reason, ("bad_score", "", ""))
            else:
                export.fates[receipt.fate] += 1
        export.rows = bytes(rows) + scores.rows
        return export

    def read_feedback(self, feedback: list[object], now: datetime) -> Scores:
        return self._scores.reduce(feedback, now, partial(feedback_rows, self._scores.meanings))
