"""Reduces the spans and log records of a request to rows. A row depends on nothing but its span and the settings."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, get_args

from msgspec import structs
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1 import trace_pb2
from opentelemetry.proto.trace.v1.trace_pb2 import SpanFlags, Status

from canaryloop.clock import microseconds_of
from canaryloop.events import EARLIEST, LARGEST_NUMBER, as_text, read_error
from canaryloop.ingest.batch import FURTHEST_AHEAD
from canaryloop.ingest.langfuse import observations
from canaryloop.ingest.names import quote
from canaryloop.ingest.otlp import messages
from canaryloop.ingest.otlp.conventions import OWN_ATTRIBUTES, Attributes, Names
from canaryloop.ingest.otlp.environments import read_environment
from canaryloop.ingest.otlp.evaluations import EVALUATION_EVENT, read_evaluation
from canaryloop.ingest.otlp.exports import Signal
from canaryloop.ingest.otlp.rows import LARGEST_ROW_BYTES, MOST_TOKENS, Call, Span, write_spans
from canaryloop.ingest.otlp.wire import Group, plain, read_json, read_protobuf, unwrapped
from canaryloop.ingest.redaction import VERBATIM, Redactor
from canaryloop.ingest.refusals import BadSpan
from canaryloop.settings import Settings
from canaryloop.settings.otlp import SpanField
from canaryloop.store.events import RESPONSE_KEY

Fate = Literal["stored", "dropped", "refused"]
FATES: tuple[Fate, ...] = get_args(Fate)

_DETAILS_EVENT = "gen_ai.client.inference.operation.details"
_EARLIEST_US = microseconds_of(EARLIEST)
_LABELS: tuple[SpanField, ...] = (
    "agent", "service", "version", "service_version", "session_id", "user_id", "scenario", "user_role", "trace_url",
    "model", "response_id",
)  # fmt: skip
_TOKENS: tuple[SpanField, ...] = ("input_tokens", "cached_input_tokens", "output_tokens")
_WHERE_PARENT = SpanFlags.SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK | SpanFlags.SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK
_MOST_REASONS = 3


@dataclass
class Export:
    """What became of a request. `rows` is JSON Lines for `insert_rows`."""

    rows: bytes = b""
    fates: Counter[Fate] = field(default_factory=Counter)
    reasons: list[str] = field(default_factory=list)
    """Those of the first refusals."""
    refused: Counter[tuple[str, str, str]] = field(default_factory=Counter)
    """By code, agent and field."""
    agents: set[str] = field(default_factory=set)
    """Those that its rows name, or else their services."""

    def refuse(self, reason: str, kind: tuple[str, str, str], count: int = 1) -> None:
        self.refused[kind] += count
        self.fates["refused"] += count
        if len(self.reasons) < _MOST_REASONS:
            self.reasons.append(reason)


class SpanReader:
    """Any thread may use it."""

    def __init__(self, settings: Settings, redactor: Redactor = VERBATIM) -> None:
        self._redactor = redactor
        self._names = Names(settings)
        self._largest_bytes = min(settings.kafka_event_bytes, LARGEST_ROW_BYTES)

    def read(self, signal: Signal, body: bytes, now: datetime, *, is_json: bool) -> Export:
        """InputError if the body cannot be read at all."""
        groups = read_json(signal, body) if is_json else read_protobuf(signal, body)
        return self._reduce(groups, "Span" if signal == "traces" else "Log record", now)

    def _reduce(self, groups: Iterable[Group], noun: str, now: datetime) -> Export:
        export, spans = Export(), []
        latest_us = microseconds_of(now + FURTHEST_AHEAD)
        items = ((resource, item) for resource, group in groups for item in group)
        for index, (resource, item) in enumerate(items):
            flaws: list[BadSpan] = []
            try:
                if isinstance(item, str):
                    raise ValueError(item)
                if isinstance(item, LogRecord):
                    rows, used = self._log(resource, item)
                else:
                    rows, used = self._span(resource, item, latest_us, flaws)
                for row in rows:
                    _check_times(row, latest_us)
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
        fields = self._names.fields(resource if isinstance(item, str) else resource | plain(item.attributes))
        name = fields.get("agent") or fields.get("service")
        agent = name.strip() if isinstance(name, str) and not name.startswith("unknown_service") else ""
        if isinstance(fault, BadSpan):
            return fault.code, agent, fault.field
        return "unreadable" if isinstance(item, str) else "invalid_value", agent, ""

    def _span(
        self, resource: Attributes, sent: trace_pb2.Span, latest_us: int, flaws: list[BadSpan]
    ) -> tuple[list[Span], bool]:
        """Its rows, and whether it may have to do with an agent. Any root gives a row, since that ends a wait.

        Bad usage or a bad evaluation is left out and added to `flaws`. Without the whole span, its turn would look
        cheaper or be lost.
        """
        values = {each.key: each for each in sent.attributes}
        evaluations = [event for event in sent.events if event.name == EVALUATION_EVENT]
        used = bool(evaluations) or not self._names.worth_reading.isdisjoint(values)
        has_parent = any(sent.parent_span_id)
        if not used and has_parent:
            return [], False
        span = Span(
            _id(sent.trace_id, 16, "trace"),
            _id(sent.span_id, 8, "span"),
            sent.start_time_unix_nano // 1000,
            sent.end_time_unix_nano // 1000,
            _id(sent.parent_span_id, 8, "parent") if has_parent else "",
            sent.flags & _WHERE_PARENT == SpanFlags.SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK,
            failed=sent.status.code == Status.STATUS_CODE_ERROR,
        )
        if not used:
            own = {key: unwrapped(values[key].value) for key in self._names.environments if key in values}
            span.attributes = read_environment(self._names, {}, own) if own else {}
            return [span], False
        attributes = {key: unwrapped(each.value) for key, each in values.items()}
        self._names.prepare(attributes)
        span.kind = self._names.kind(attributes) or ""
        self._fill(span, resource | attributes, sent.name, flaws)
        span.attributes |= read_environment(self._names, resource, attributes)
        if span.failed:
            span.error = sent.status.message or _exception(sent) or span.error
        rows = [span]
        for event in evaluations:
            time = event.time_unix_nano // 1000 or span.end_us
            try:
                judged = self._evaluation(Span(span.trace_id, span.span_id, time, time), plain(event.attributes))
                _check_times(judged[0], latest_us)
                rows += judged
            except BadSpan as flaw:
                flaws.append(flaw)
        return rows, True

    def _log(self, resource: Attributes, record: LogRecord) -> tuple[list[Span], bool]:
        name = record.event_name or next((a.value.string_value for a in record.attributes if a.key == "event.name"), "")
        if name not in (EVALUATION_EVENT, _DETAILS_EVENT):
            return [], False
        time = (record.time_unix_nano or record.observed_time_unix_nano) // 1000
        trace_id = _id(record.trace_id, 16, "trace") if any(record.trace_id) else ""
        row, attributes = Span(trace_id, record.span_id.hex(), time, time), plain(record.attributes)
        if name == EVALUATION_EVENT:
            return self._evaluation(row, attributes), True
        if not trace_id:
            return [], False
        row.kind = "details"
        self._fill(row, attributes, "", [])
        return [row], True

    def _evaluation(self, row: Span, attributes: Attributes) -> list[Span]:
        fields = self._names.fields(attributes)
        row.response_id, row.user_id = _label(fields.get("response_id")), _label(fields.get("user_id"))
        if not (row.trace_id or row.response_id):
            raise BadSpan(
                "An evaluation needs the trace id of what it judges, or gen_ai.response.id.",
                "trace_id",
                "missing_field",
            )
        read_evaluation(row, attributes)
        keys = (row.trace_id, row.response_id and RESPONSE_KEY + row.response_id)
        return [structs.replace(row, trace_id=key) for key in keys if key]

    def _fill(self, span: Span, attributes: Attributes, span_name: str, flaws: list[BadSpan]) -> None:
        fields = self._names.fields(attributes)
        for name in _LABELS:
            if name in fields:
                setattr(span, name, _label(fields[name]))
        if span.service.startswith("unknown_service"):
            span.service = ""
        span.as_root = bool(read_error(fields.get("as_root", "")))
        if not span.service and observations.TYPE in attributes and (span.as_root or not span.parent_id):
            span.service = span_name.strip()  # As Langfuse names a trace, and its SDK names no service.
        span.attributes = {
            key.removeprefix(OWN_ATTRIBUTES): as_text(value)
            for key, value in attributes.items()
            if key.startswith(OWN_ATTRIBUTES) and value is not None
        }
        span.offline = bool(read_error(fields.get("offline", "")))
        # A server's span has error.type for a 404 too, which its status does not count as a failure.
        if (span.kind or span.failed) and (error := read_error(fields.get("error", ""))):
            span.failed, span.error = True, error
        span.sql = as_text(fields.get("sql", ""))
        span.evidence = messages.read_passages(fields["evidence"]) if "evidence" in fields else []
        if not span.kind:
            return
        _fill_usage(span, fields, flaws)
        if span.kind == "tool":
            _fill_tool(span, fields, span_name)
        elif span.kind not in ("embedding", "retrieval"):
            span.question, results = messages.read_input(fields.get("input"))
            span.answer, requests = messages.read_output(fields.get("output"))
            if span.kind in ("model", "details"):
                span.calls = results + requests


def _fill_usage(span: Span, fields: dict[SpanField, Any], flaws: list[BadSpan]) -> None:
    """With one bad count of tokens, the others would give a wrong price."""
    try:
        counts = {name: int(_amount(name, fields[name], MOST_TOKENS)) for name in _TOKENS if name in fields}
        for name, count in counts.items():
            setattr(span, name, count)
    except BadSpan as flaw:
        flaws.append(flaw)
    try:
        if "cost_usd" in fields:
            span.cost_usd = _amount("cost_usd", fields["cost_usd"], LARGEST_NUMBER)
    except BadSpan as flaw:
        flaws.append(flaw)


def _fill_tool(span: Span, fields: dict[SpanField, Any], span_name: str) -> None:
    name = _label(fields.get("tool_name")) or span_name.removeprefix("execute_tool ").strip() or "tool"
    result, call_id, failed = messages.read_result(fields.get("tool_result"))
    arguments = messages.read_arguments(fields.get("tool_args"))
    span.calls = [Call(_label(fields.get("tool_call_id")) or call_id, name, arguments, result)]
    span.sql = span.sql or as_text(fields.get("tool_sql", ""))
    if failed:
        span.failed, span.error = True, span.error or result


def _exception(sent: trace_pb2.Span) -> str:
    raised = [plain(event.attributes) for event in sent.events if event.name == "exception"]
    parts = [raised[-1].get(key) for key in ("exception.type", "exception.message")] if raised else []
    return ": ".join(as_text(part) for part in parts if part)


def _id(value: bytes, size: int, noun: str) -> str:
    if len(value) != size or not any(value):
        raise BadSpan(f"Its {noun} id should be {size} bytes, not all of them zero.", f"{noun}_id")
    return value.hex()


def _check_times(row: Span, latest_us: int) -> None:
    if row.start_us < _EARLIEST_US:
        raise BadSpan("Its time should be in nanoseconds since 1970, and in the year 2000 or later.", "time")
    if row.end_us < row.start_us:
        raise BadSpan("It ends before it starts.", "time")
    if row.end_us > latest_us:
        raise BadSpan("Its time should be at most a day ahead.", "time", "future_time")


def _label(value: object) -> str:
    if isinstance(value, list):
        return ",".join(sorted(map(_label, value)))
    return "" if value is None else as_text(value).strip()


def _amount(name: str, value: Any, most: float) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not 0 <= number <= most:
        raise BadSpan(f"Its {name} is {quote(value)}, but should be a number from 0 to {most:,}.", name)
    return number
