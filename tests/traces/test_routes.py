"""OTLP on a running service, and the Collector's files."""

import gzip
import json
import signal

import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from canaryloop.errors import InputError
from canaryloop.ingest.files.mapping import FieldMap
from canaryloop.ingest.files.sources import open_files
from tests.service.running import run_command, running_service
from tests.service.traffic import reply_to_overload, report_of, turns_in
from tests.traces.spans import agent, evaluation, post, protobuf, request, span, whole_turn

PROTOBUF = {"Content-Type": "application/x-protobuf"}
BUFFER_BYTES = 100_000


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with running_service(tmp_path_factory.mktemp("service"), buffer_bytes=BUFFER_BYTES) as running:
        yield running


def named(name, spans):
    return [each | {"resource": each["resource"] | {"service.name": name}} for each in spans]


def test_both_encodings_are_answered_in_kind_and_show_in_the_next_report(service):
    bad, unrelated = agent(9) | {"spanId": ""}, span(8, 2, 1)
    packed = gzip.compress(protobuf([*whole_turn(0), bad, unrelated]))
    reply = service.client.post("/v1/traces", content=packed, headers=PROTOBUF | {"Content-Encoding": "gzip"})
    assert (reply.status_code, reply.headers["Content-Type"]) == (200, PROTOBUF["Content-Type"])
    assert ExportTraceServiceResponse.FromString(reply.content).partial_success.rejected_spans == 1
    reply = post(service, [evaluation("tone", 0.25, response="r1"), evaluation("tone", 1)])
    assert reply.json()["partialSuccess"]["rejectedLogRecords"] == "1"
    assert post(service, whole_turn(1)).json() == {}
    report = report_of(service, "shop")
    assert (turns_in(report), report["metrics"]["score:tone"]["canary"]) == (2, 0.25)
    assert report["metrics"]["cost"]["control"] == pytest.approx(0.0035)
    scraped = service.client.get("/metrics").text
    for fate, count in (("stored", 6), ("dropped", 1), ("refused", 1)):
        assert f'canaryloop_otlp_items_total{{fate="{fate}",signal="traces"}} {count}.0' in scraped


@pytest.mark.parametrize(
    ("body", "headers", "status", "words"),
    [
        (b"", {}, 200, ""),
        (request([agent(0)]), {}, 400, "application/json"),
        (gzip.compress(b"x" * 100)[:-9], {}, 400, "cut off"),
        (b"x", {"Content-Encoding": "zstd"}, 400, "Use gzip"),
        (b"x" * 2 * BUFFER_BYTES, {}, 413, "buffer_bytes"),
    ],
    ids=["empty", "json", "cut", "zstd", "large"],
)
def test_an_unreadable_body_is_told_why(service, body, headers, status, words):
    reply = service.client.post("/v1/traces", content=body, headers=PROTOBUF | headers)
    assert (reply.status_code, words in Status.FromString(reply.content).message) == (status, True)


@pytest.mark.parametrize("body", [b"{", b"[]", b'{"resourceSpans": 1}', request([evaluation("x", 1, trace=0)])])
def test_json_that_is_not_otlp_is_refused(service, body):
    reply = service.client.post("/v1/traces", content=body, headers={"Content-Type": "application/json"})
    assert (reply.status_code, list(reply.json())) == (400, ["message"])


def test_overload_has_a_status_that_exporters_retry_soon(service):
    spans = named("busy", whole_turn(20))
    reply = reply_to_overload(service, BUFFER_BYTES, lambda: post(service, spans))
    assert (reply.status_code, reply.headers["Retry-After"]) == (503, "1")
    assert post(service, spans).status_code == 200


@pytest.mark.slow
def test_acknowledged_halves_of_a_trace_meet_across_a_kill(tmp_path):
    spans = [whole_turn(0), whole_turn(1)]
    with running_service(tmp_path) as first:
        assert post(first, [each for turn in spans for each in turn[:-1]]).status_code == 200
        first.stop(signal.SIGKILL)
    with running_service(tmp_path) as second:
        post(second, [turn[-1] for turn in spans])
        before = report_of(second, "shop")
        assert (turns_in(before), before["metrics"]["steps"]["canary"]) == (2, 1)
        assert second.client.post("/v1/rebuild").status_code == 200
        assert report_of(second, "shop")["metrics"] == before["metrics"]


@pytest.mark.slow
def test_compare_and_import_read_the_collectors_file(service, tmp_path):
    spans = named(
        "filed", [each for number in range(30, 36) for each in whole_turn(number)] + [agent(40, version=None)]
    )
    requests = [request(spans[::2]), b'{"resourceMetrics":[]}', request([evaluation("tone", 1, response="r31")])]
    (tmp_path / "1.json").write_bytes(b"\n".join(requests))
    (tmp_path / "2.json.gz").write_bytes(gzip.compress(request(spans[1::2]) + b"\n" + requests[0][:90]))
    files = sorted(tmp_path.iterdir())
    compared = run_command("compare", *files, "--control", "a", "--canary", "b", "--json")
    report = json.loads(compared.stdout)
    assert (turns_in(report), report["metrics"]["score:tone"]["canary"]) == (6, 1)
    assert "name no version: 1." in compared.stderr
    imported = run_command("import", *files, url=service.url)
    assert (imported.returncode, imported.stdout) == (1, "Imported 0 events and 3 OTLP requests, refused 1.\n")
    assert "2.json.gz:2: The request is not valid JSON" in imported.stderr
    assert report_of(service, "filed")["metrics"] == report["metrics"]


def test_the_collectors_binary_export_is_named(tmp_path):
    body = protobuf(whole_turn(0))
    (tmp_path / "traces").write_bytes(len(body).to_bytes(4) + body)
    with pytest.raises(InputError, match="format: json"), open_files([tmp_path / "traces"], FieldMap()):
        pass


@pytest.mark.slow
def test_compare_and_import_name_agents_of_traces_that_differ_only_in_case(service, tmp_path):
    spans = named("cased", whole_turn(50) + whole_turn(51)) + named("Cased", whole_turn(52))
    (path := tmp_path / "traces.json").write_bytes(request(spans))
    compared = run_command("compare", path, "--control", "a", "--canary", "b")
    for ran in (compared, run_command("import", path, url=service.url)):
        assert 'The agents "Cased" and "cased" differ only in letter case or width' in ran.stderr
