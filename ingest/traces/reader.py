"""Reads a request of spans or log records, and says what became of each."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import get_args

from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1 import trace_pb2

from canaryloop.clock import microseconds_of
from canaryloop.ingest.events.batch import FURTHEST_AHEAD
from canaryloop.ingest.redaction import VERBATIM, Redactor
from canaryloop.ingest.traces.conventions import Names
from canaryloop.ingest.traces.conventions.convention import Attributes
from canaryloop.ingest.traces.exports import Signal
from canaryloop.ingest.traces.rows import LARGEST_ROW_BYTES, BadSpan, Fate, write_spans
from canaryloop.ingest.traces.spans.reducer import SpanReducer, check_times
from canaryloop.ingest.traces.unread import Unread, UnreadFinder, sender_in
from canaryloop.ingest.traces.wire import Group, read_attributes, read_json, read_protobuf
from canaryloop.settings import Settings

FATES: tuple[Fate, ...] = get_args(Fate)

_MOST_REASONS = 3


@dataclass
class Export:
    """What became of a request's spans. `rows` is JSON Lines for `insert_rows`."""

    rows: bytes = b""
    fates: Counter[Fate] = field(default_factory=Counter)
    reasons: list[str] = field(default_factory=list)
    """The reasons for the first few refusals."""
    refused: Counter[tuple[str, str, str]] = field(default_factory=Counter)
    """The number of refusals by code, agent and field."""
    agents: set[str] = field(default_factory=set)
    """The agents that the rows name, or else their services."""
    unread: set[Unread] = field(default_factory=set)

    def refuse(self, reason: str, kind: tuple[str, str, str], count: int = 1) -> None:
        self.refused[kind] += count
        self.fates["refused"] += count
        if len(self.reasons) < _MOST_REASONS:
            self.reasons.append(reason)


class SpanReader:
    """Reduces requests of OTLP to redacted rows. It is thread-safe."""

    def __init__(self, settings: Settings, redactor: Redactor = VERBATIM) -> None:
        self._redactor = redactor
        self._names = Names(settings)
        self._reducer = SpanReducer(self._names)
        self._unread = UnreadFinder(self._names, redactor)
        self._largest_bytes = min(settings.kafka_event_bytes, LARGEST_ROW_BYTES)

    def read(self, signal: Signal, body: bytes, now: datetime, *, is_json: bool) -> Export:
        """Read a request, in which a bad span is refused alone. Raise InputError if the body cannot be read."""
        groups = read_json(signal, body) if is_json else read_protobuf(signal, body)
        return self._reduce(groups, "Span" if signal == "traces" else "Log record", now)

    def _reduce(self, groups: Iterable[Group], noun: str, now: datetime) -> Export:
        export, spans = Export(), []
        latest_us = microseconds_of(now + FURTHEST_AHEAD)
        examined = self._unread.allowance()
        items = ((resource, item) for resource, group in groups for item in group)
        for index, (resource, item) in enumerate(items):
            flaws: list[BadSpan] = []
            try:
                if isinstance(item, str):
                    raise ValueError(item)
                if isinstance(item, LogRecord):
                    rows, used = self._reducer.of_log(resource, item, index)
                else:
                    rows, used = self._reducer.of_span(resource, item, latest_us, flaws)
                    if index < examined:
                        export.unread.update(self._unread.find(resource, item, rows[0] if rows else None))
                for row in rows:
                    check_times(row, latest_us)
                spans += rows
                if flaws:
                    raise flaws[0]
            except ValueError as fault:
                export.refuse(f"{noun} {index}: {fault}", self._kind_of_refusal(fault, resource, item))
            else:
                export.fates["stored" if used else "dropped"] += 1
        export.agents = {span.agent or span.service for span in spans} - {""}
        export.rows, too_large = write_spans(spans, self._largest_bytes, self._redactor)
        if too_large:
            export.fates["stored"] = max(0, export.fates["stored"] - too_large)
            reason = f"{noun}s: {too_large} are over {self._largest_bytes:,} bytes without their text."
            export.refuse(reason, ("too_large", "", ""), too_large)
        return export

    def _kind_of_refusal(
        self, fault: ValueError, resource: Attributes, item: trace_pb2.Span | LogRecord | str
    ) -> tuple[str, str, str]:
        agent = sender_in(
            self._names, resource if isinstance(item, str) else resource | read_attributes(item.attributes)
        )
        if isinstance(fault, BadSpan):
            return fault.code, agent, fault.field
        return "unreadable" if isinstance(item, str) else "invalid_value", agent, ""
