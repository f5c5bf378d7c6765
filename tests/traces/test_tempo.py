"""Tempo's and Grafana's exports of a trace give the same rows as the request that sent it."""

import json

import pytest
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from canaryloop.ingest.files.load import send_files
from canaryloop.ingest.files.mapping import FieldMap
from canaryloop.ingest.traces.reader import SpanReader
from canaryloop.settings import Settings
from tests.ingest.samples import NOW, write
from tests.traces.spans import agent, protobuf, request, whole_turn

SPANS = [*whole_turn(0), agent(1, error="Timed out")]
# Tempo writes protobuf's own JSON, with ids in Base64 and the names of enums.
GROUPS = MessageToDict(ExportTraceServiceRequest.FromString(protobuf(SPANS)))["resourceSpans"]


def as_grafana_downloads(group):
    spans = [span for scope in group["scopeSpans"] for span in scope["spans"]]
    for span in spans:
        span |= {key: int(span[key]) for key in ("startTimeUnixNano", "endTimeUnixNano")}
        span["parentSpanId"] = span["parentSpanId"] or "0" * 16
    return {"resource": group["resource"], "instrumentationLibrarySpans": [{"spans": spans}]}


EXPORTS = {
    "first API": {"batches": GROUPS},
    "second API": {"trace": {"resourceSpans": GROUPS}, "metrics": {"inspectedBytes": "1024"}},
    "Grafana": {"batches": [as_grafana_downloads(group) for group in json.loads(request(SPANS))["resourceSpans"]]},
}


@pytest.mark.parametrize("name", EXPORTS)
@pytest.mark.parametrize("layout", [{}, {"indent": 2}, {"indent": 2, "sort_keys": True}], ids=range(3))
def test_an_exported_trace_is_read_as_it_was_sent(tmp_path, name, layout):
    reader, rows = SpanReader(Settings()), []

    def take(signal, body):
        export = reader.read(signal, body, NOW, is_json=True)
        rows.append(export.rows)
        return export.fates["refused"], " ".join(export.reasons)

    path = write(tmp_path, "trace.json", json.dumps(EXPORTS[name], **layout))
    assert send_files(pytest.fail, [path], FieldMap(), NOW, take_export=take).messages() == []
    assert rows == [reader.read("traces", protobuf(SPANS), NOW, is_json=False).rows]
    assert rows[0].count(b"\n") >= len(SPANS)
