"""Reduces the start or the end of a run to a row, by way of the span that LangSmith's OpenTelemetry mode would send."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any
from uuid import UUID

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2

from canaryloop.clock import microseconds_of
from canaryloop.events import as_text
from canaryloop.ingest.events.batch import FURTHEST_AHEAD
from canaryloop.ingest.sdks.langsmith.halves import BY_PARENT, END, START
from canaryloop.ingest.sdks.langsmith.ids import read_uuid, span_id_of
from canaryloop.ingest.traces.conventions import langsmith
from canaryloop.ingest.traces.rows import BadSpan, Span
from canaryloop.ingest.traces.scores.reducer import read_time_us
from canaryloop.ingest.traces.spans.reducer import SpanReducer
from canaryloop.store.events import OBSERVATION_KEY

_ADDRESS = re.compile(r"lrn:agents/([^/]+)/environments/([^/]+)")


def reduce_run(
    reducer: SpanReducer, run: dict[str, Any], now: datetime, flaws: list[BadSpan], *, is_patch: bool
) -> Span:
    """Return the row of a run as it was posted or patched. ValueError refuses it, and bad usage is added to `flaws`."""
    if not (run_id := read_uuid(run, "id")):
        raise BadSpan("It needs an id.", "span_id", "missing_field")
    parent_id, trace_id = read_uuid(run, "parent_run_id"), _trace_id(run)
    end_us = read_time_us(run, "end_time", now)
    start_us = read_time_us(run, "start_time", now) or end_us or microseconds_of(now)
    span = trace_pb2.Span(
        trace_id=(trace_id or parent_id or run_id).bytes,
        span_id=span_id_of(run_id),
        parent_span_id=span_id_of(parent_id) if parent_id else b"",
        name=as_text(run.get("name") or ""),
        start_time_unix_nano=start_us * 1000,
        # The JavaScript SDK gives an end in milliseconds, and a start in microseconds.
        end_time_unix_nano=max(start_us, end_us) * 1000,
        attributes=[KeyValue(key=key, value=AnyValue(string_value=text)) for key, text in _attributes(run)],
    )
    if error := _error(run):
        span.status.code, span.status.message = trace_pb2.Status.STATUS_CODE_ERROR, error

    def read_as(kind: object) -> Span:
        span.attributes.add(key=langsmith.KIND, value=AnyValue(string_value=as_text(kind)))
        return reducer.of_span({}, span, microseconds_of(now + FURTHEST_AHEAD), flaws)[0][0]

    if is_patch and not (run.get("run_type") and trace_id):
        row, result = read_as("llm"), read_as("tool").calls[0].result
        row.kind, row.text = "details", result
        row.trace_id = row.trace_id if trace_id else OBSERVATION_KEY + row.span_id
    else:
        row = read_as(run.get("run_type") or "chain")
        row.name = BY_PARENT if parent_id and not trace_id else row.name
        row.service = row.service or ("" if parent_id else span.name.strip())
    row.label = END if end_us else START
    return row


def _trace_id(run: dict[str, Any]) -> UUID | None:
    """Return the id of the root. A `dotted_order` lists the time and the id of each run from the root down."""
    root = str(run.get("dotted_order") or "").partition(".")[0].partition("Z")[2]
    return read_uuid(run, "trace_id") or read_uuid({"dotted_order": root}, "dotted_order")


def _error(run: dict[str, Any]) -> str:
    """Return what the run raised, without the traceback."""
    error = as_text(run.get("error") or "")
    if run.get("status") == "interrupted" and "Interrupt" not in error:
        return ""
    return langsmith.without_traceback(error)


def _attributes(run: dict[str, Any]) -> Iterator[tuple[str, str]]:
    extra = _object(run.get("extra"))
    parameters, address = _object(extra.get("invocation_params")), _ADDRESS.fullmatch(str(run.get("address")))
    metadata = {
        "ls_model_name": parameters.get("model") or parameters.get("model_name"),
        "tool_call_id": extra.get("tool_call_id"),
        "environment": address and address[2],
    } | _object(extra.get("metadata"))
    values = {
        langsmith.NAME: run.get("name"),
        langsmith.PROJECT: address[1] if address else run.get("session_name"),
        langsmith.EXAMPLE: run.get("reference_example_id"),
        langsmith.INPUTS: run.get("inputs") or None,
        langsmith.OUTPUTS: run.get("outputs") or None,
        **{langsmith.METADATA + key: value for key, value in metadata.items()},
    }
    return ((key, as_text(value)) for key, value in values.items() if value is not None)


def _object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
