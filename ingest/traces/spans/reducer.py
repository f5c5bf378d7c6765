"""Reduces one span or log record to rows. A row depends on nothing but its span and the settings."""

from typing import Any

from msgspec import structs
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1 import trace_pb2
from opentelemetry.proto.trace.v1.trace_pb2 import SpanFlags, Status

from canaryloop.clock import microseconds_of
from canaryloop.events import EARLIEST, as_text, read_error
from canaryloop.ingest.traces.conventions import Names
from canaryloop.ingest.traces.conventions.convention import SPAN_NAME, Attributes
from canaryloop.ingest.traces.conventions.gen_ai import kind_of_unnamed_call
from canaryloop.ingest.traces.conventions.langgraph import read_raised, read_resumption
from canaryloop.ingest.traces.conventions.own import OWN_ATTRIBUTES
from canaryloop.ingest.traces.environments import read_environment
from canaryloop.ingest.traces.evaluations import EVALUATION_EVENT, read_evaluation
from canaryloop.ingest.traces.messages.chat import read_input, read_output, read_passages, read_result
from canaryloop.ingest.traces.messages.parts import read_arguments
from canaryloop.ingest.traces.rows import BadSpan, Call, Span
from canaryloop.ingest.traces.spans.text_events import DETAILS_EVENT, TEXT_EVENTS, read_text_events
from canaryloop.ingest.traces.spans.tokens import fill_usage
from canaryloop.ingest.traces.wire import read_any_value, read_attributes
from canaryloop.settings.otlp import SpanField
from canaryloop.store.events import RESPONSE_KEY

_EARLIEST_US = microseconds_of(EARLIEST)
_LABELS: tuple[SpanField, ...] = (
    "agent", "service", "version", "service_version", "session_id", "user_id", "scenario", "user_role", "trace_url",
    "model", "response_id",
)  # fmt: skip
_WHERE_PARENT = SpanFlags.SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK | SpanFlags.SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK


class SpanReducer:
    def __init__(self, names: Names) -> None:
        self._names = names

    def of_span(
        self, resource: Attributes, sent: trace_pb2.Span, latest_us: int, flaws: list[BadSpan]
    ) -> tuple[list[Span], bool]:
        """Return a span's rows, and whether it may concern an agent. Any root gives a row, to end the trace's wait.

        Bad usage or a bad evaluation is left out and added to `flaws`, since without the whole span its turn would look
        cheaper or be lost.
        """
        values = {each.key: each for each in sent.attributes}
        events = list(sent.events)
        evaluations = [event for event in events if event.name == EVALUATION_EVENT]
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
            own = {key: read_any_value(values[key].value) for key in self._names.environments if key in values}
            span.attributes = read_environment(self._names, {}, own)
            return [span], False
        attributes = {key: read_any_value(each.value) for key, each in values.items()}
        if texts := [
            (event.name, read_attributes(event.attributes), None) for event in events if event.name in TEXT_EVENTS
        ]:
            attributes = read_text_events(texts, of_tool=self._names.kind(attributes) == "tool") | attributes
        attributes[SPAN_NAME] = sent.name
        self._names.prepare(attributes)
        span.kind = self._names.kind(attributes) or ""
        if not span.kind:
            fields = self._names.fields(attributes)
            failed = span.failed or bool(read_error(fields.get("error", "")))
            span.kind = kind_of_unnamed_call(attributes, fields, failed) or ""
        self._fill(span, resource | attributes, sent.name, flaws)
        span.attributes |= read_environment(self._names, resource, attributes)
        exception = _exception(sent)
        if span.failed:
            span.error = sent.status.message or exception or span.error
        for finish in self._names.finishers:
            finish(span, attributes, exception)
        if raised := span.error or next(filter(None, map(attributes.get, self._names.raised)), exception):
            read_raised(span, as_text(raised))
        rows = [span]
        for event in evaluations:
            time = event.time_unix_nano // 1000 or span.end_us
            try:
                judged = self._evaluation(
                    Span(span.trace_id, span.span_id, time, time), read_attributes(event.attributes)
                )
                check_times(judged[0], latest_us)
                rows += judged
            except BadSpan as flaw:
                flaws.append(flaw)
        return rows, True

    def of_log(self, resource: Attributes, record: LogRecord, place: int = 0) -> tuple[list[Span], bool]:
        """Return a log record's rows, and whether it is used. Its `place` in the request breaks ties of time."""
        name = record.event_name or next((a.value.string_value for a in record.attributes if a.key == "event.name"), "")
        if name != EVALUATION_EVENT and name not in TEXT_EVENTS:
            return [], False
        time = (record.time_unix_nano or record.observed_time_unix_nano) // 1000
        trace_id = _id(record.trace_id, 16, "trace") if any(record.trace_id) else ""
        row, attributes = Span(trace_id, record.span_id.hex(), time, time), read_attributes(record.attributes)
        if name == EVALUATION_EVENT:
            return self._evaluation(row, attributes), True
        if not trace_id:
            return [], False
        attributes = read_text_events([(name, attributes, read_any_value(record.body))])
        self._names.prepare(attributes)
        row.kind = "tool" if self._names.kind(attributes) == "tool" else "details"
        self._fill(row, attributes, "", [])
        row.kind = "details"
        if name == DETAILS_EVENT:
            return [row], True
        row.value = place
        return ([row], True) if row.question or row.answer or row.calls else ([], False)

    def _evaluation(self, row: Span, attributes: Attributes) -> list[Span]:
        fields = self._names.fields(attributes)
        row.response_id, row.user_id = _label(fields.get("response_id")), _label(fields.get("user_id"))
        if not (row.trace_id or row.response_id):
            reason = "An evaluation needs the trace id of what it judges, or gen_ai.response.id."
            raise BadSpan(reason, "trace_id", "missing_field")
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
        span.as_root = "as_root" in fields and bool(read_error(fields["as_root"]))
        span.attributes = {
            key.removeprefix(OWN_ATTRIBUTES): as_text(value)
            for key, value in attributes.items()
            if key.startswith(OWN_ATTRIBUTES) and value is not None
        }
        span.offline = "offline" in fields and bool(read_error(fields["offline"]))
        # A server's span has error.type for a 404 too, which its status does not count as a failure.
        if "error" in fields and (span.kind or span.failed) and (error := read_error(fields["error"])):
            span.failed, span.error = True, error
        span.sql = as_text(fields.get("sql", ""))
        span.evidence = read_passages(fields["evidence"]) if "evidence" in fields else []
        if not span.kind:
            return
        fill_usage(span, fields, flaws)
        if span.kind == "tool":
            _fill_tool(span, fields, span_name)
        elif span.kind not in ("embedding", "retrieval"):
            span.question, results = read_input(fields.get("input"))
            span.answer, requests = read_output(fields.get("output"))
            if span.kind in ("model", "details"):
                span.calls = results + requests
            elif not span.question and "input" in fields:
                read_resumption(span, fields["input"])


def _fill_tool(span: Span, fields: dict[SpanField, Any], span_name: str) -> None:
    name = _label(fields.get("tool_name")) or span_name.removeprefix("execute_tool ").strip() or "tool"
    result, call_id, failed = read_result(fields.get("tool_result"))
    arguments = read_arguments(fields.get("tool_args"))
    span.calls = [Call(_label(fields.get("tool_call_id")) or call_id, name, arguments, result)]
    span.sql = span.sql or as_text(fields.get("tool_sql", ""))
    if failed:
        span.failed, span.error = True, span.error or result


def _exception(sent: trace_pb2.Span) -> str:
    raised = [read_attributes(event.attributes) for event in sent.events if event.name == "exception"]
    parts = [raised[-1].get(key) for key in ("exception.type", "exception.message")] if raised else []
    return ": ".join(as_text(part) for part in parts if part)


def _id(value: bytes, size: int, noun: str) -> str:
    if len(value) != size or not any(value):
        raise BadSpan(f"Its {noun} id should be {size} bytes, not all of them zero.", f"{noun}_id")
    return value.hex()


def check_times(row: Span, latest_us: int) -> None:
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
