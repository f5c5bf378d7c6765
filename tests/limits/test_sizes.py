"""Each limit on size, at its edge and past it, with the default settings."""

import gzip
import json

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.adoption.browser_tokens import ORIGIN, UP, token
from tests.limits.capped import BROWSER, JSON, MIB, PROTOBUF, WAYS_IN, bomb, capped_service, cheaply, counted, findings
from tests.regression.made_runs import made_run
from tests.service.running import wait_until
from tests.service.traffic import lines, outcome, report_of, turn, turns_in
from tests.traces import spans

pytestmark = pytest.mark.slow

BUFFER = 64 * MIB
each_way_in = pytest.mark.parametrize(("path", "headers"), WAYS_IN.values(), ids=WAYS_IN)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with capped_service(tmp_path_factory.mktemp("service"), **BROWSER) as running:
        yield running


def assert_refused(service, path, body, limit, headers=JSON, **bounds):
    with cheaply(service, **bounds):
        reply = service.client.post(path, content=body, headers=headers)
    assert (reply.status_code, limit.encode() in reply.content) == (413, True), reply.content[:500]


def in_chunks(size):
    return (b" " * min(MIB, size - start) for start in range(0, size, MIB))


def nested(levels):
    return json.loads("[" * levels + "]" * levels)


@each_way_in
def test_a_gzip_bomb_is_unpacked_no_further_than_the_buffer(service, path, headers):
    assert_refused(service, path, bomb(), "buffer_bytes", headers | {"Content-Encoding": "gzip"})


@each_way_in
def test_a_bomb_within_gzip_is_not_unpacked(service, path, headers):
    with cheaply(service):
        reply = service.client.post(path, content=gzip.compress(bomb()), headers=headers)
    assert (reply.status_code in (400, 422), b"gzipped twice" in reply.content) == (True, True)


@pytest.mark.parametrize("path", ["/v1/browser/events", "/v1/rollouts", "/v1/flagger/a/start", "/cases-import"])
def test_other_routes_unpack_nothing(service, path):
    headers = JSON | {"Content-Encoding": "gzip", "Origin": ORIGIN if "browser" in path else service.url}
    with cheaply(service, mebibytes=50):
        reply = service.client.post(path, content=gzip.compress(bomb()), headers=headers)
    assert reply.status_code in (400, 422)


@each_way_in
def test_a_body_over_the_buffer_is_refused_whether_or_not_it_declares_its_length(service, path, headers):
    assert_refused(service, path, b" " * (BUFFER + 1), "67,108,864 bytes", headers, mebibytes=50)
    assert_refused(service, path, in_chunks(BUFFER + 1), "67,108,864 bytes", headers)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_body_as_large_as_the_buffer_is_taken(service, pack):
    body = lines([turn(2)]).ljust(BUFFER)
    assert service.client.post("/v1/events", content=pack(body)).json()["accepted"] == 1
    assert_refused(service, "/v1/events", pack(body + b" "), "buffer_bytes")


@each_way_in
def test_millions_of_tiny_values_are_not_parsed(service, path, headers):
    body = b"\x0a\x00" * 10 * MIB if headers == PROTOBUF else b"[" + b"{}," * 10 * MIB + b"{}]"
    assert_refused(service, path, gzip.compress(body), "values, and the setting buffer_bytes allows", headers)


def test_values_are_taken_up_to_their_limit(service):
    event = lines([turn(3)])
    body = event + b"\n" * (BUFFER // 32 - sum(map(event.count, b",{\n")))
    assert service.client.post("/v1/events", content=body).json()["accepted"] == 1
    assert_refused(service, "/v1/events", body + b"\n", "allows 2,097,152")


@pytest.mark.parametrize(
    ("path", "body", "size"),
    [
        ("/v1/rollouts", {"name": "r", "agent": "bi", "control": "a", "canary": "b"}, MIB),
        ("/v1/cases", {"agent": "bi", "question": "Why?", "by": "me"}, MIB),
        ("/v1/flagger/r/close", {}, MIB),
        ("/v1/browser/events", {"token": token(exp=None), "events": [UP]}, 64 * 1024),
    ],
)
def test_a_small_route_takes_a_body_up_to_its_limit(service, path, body, size):
    headers = JSON | ({"Origin": ORIGIN} if "token" in body else {})
    body = json.dumps(body | ({"token": token()} if "token" in body else {})).encode().ljust(size)
    assert service.client.post(path, content=body, headers=headers).status_code == 200
    assert_refused(service, path, body + b" ", f"at most {size:,} bytes", headers)
    assert_refused(service, path, in_chunks(200 * MIB), f"at most {size:,} bytes", headers, mebibytes=50)


def test_the_page_takes_a_file_of_cases_up_to_its_limit(service):
    case = b'{"agent": "bi", "question": "Uploaded?"}'
    reply = service.client.post(
        "/cases-import", data={"by": "me"}, files={"file": ("a.jsonl", case.ljust(16 * MIB - 1000))}
    )
    assert (reply.status_code < 400, "Uploaded?" in service.client.get("/v1/case-list").text) == (True, True)
    with cheaply(service):
        reply = service.client.post(
            "/cases-import", data={"by": "me"}, files={"file": ("a.jsonl", case.ljust(16 * MIB))}
        )
    assert (reply.status_code, "16,777,216 bytes" in reply.text) == (413, True)


def crowded_trace(count, resource_bytes=0):
    """Spans that concern no agent, which are counted and then dropped."""
    group = (request := ExportTraceServiceRequest()).resource_spans.add()
    if resource_bytes:
        group.resource.attributes.add(key="k").value.string_value = "x" * resource_bytes
    scope = group.scope_spans.add()
    for _ in range(count):
        scope.spans.add(parent_span_id=b"12345678")
    return request.SerializeToString()


_IGNORED_SCORE = {"datasetRunId": "1"}
CROWDS = {
    "lines": ("/v1/events", JSON, lambda count: lines([outcome(0)]) * count),
    "array": ("/v1/events", JSON, lambda count: json.dumps([outcome(0)] * count)),
    "spans": ("/v1/traces", PROTOBUF, crowded_trace),
    "logs": ("/v1/logs", JSON, lambda n: json.dumps({"resourceLogs": [{"scopeLogs": [{"logRecords": [{}] * n}]}]})),
    "scores": ("/api/public/scores", JSON, lambda count: json.dumps([_IGNORED_SCORE] * count)),
    "score events": (
        "/api/public/ingestion",
        JSON,
        lambda count: json.dumps({"batch": [{"type": "score-create", "body": _IGNORED_SCORE}] * count}),
    ),
}


@pytest.mark.parametrize(("path", "headers", "make"), CROWDS.values(), ids=CROWDS)
def test_a_request_holds_50_000_events(service, path, headers, make):
    assert_refused(service, path, make(50_001), "at most 50,000", headers)
    assert service.client.post(path, content=make(50_000), headers=headers).is_success
    report_of(service)


def test_a_resource_counts_once_for_each_of_its_spans(service):
    assert service.client.post("/v1/traces", content=crowded_trace(255, MIB), headers=PROTOBUF).status_code == 200
    assert_refused(service, "/v1/traces", crowded_trace(256, MIB), "limit of 256 MiB", PROTOBUF)


def test_a_run_plans_up_to_half_a_million_attempts(service):
    def planning(wordings):
        return made_run("planned", {"a": {"trials": "P", "wordings": ["w"] * wordings}}, repeats=1000).model_dump_json()

    assert_refused(service, "/v1/runs", planning(501), "limit is 500,000")
    endless = planning(1).replace('"repeats":1000', f'"repeats":{2**62}')
    assert service.client.post("/v1/runs", content=endless, headers=JSON).status_code == 422
    with cheaply(service):
        assert service.client.post("/v1/runs", content=planning(500), headers=JSON).status_code == 200


_NAMES = ("agent", "version", "session_id", "turn_id", "user_id", "model", "scenario", "user_role")
EDGES = {
    **{name: (1000, lambda size, name=name: turn(4, **{name: "长" * size})) for name in _NAMES},
    "name": (1000, lambda size: outcome(4) | {"type": "score", "name": "n" * size, "value": 1}),
    "score_id": (1000, lambda size: outcome(4) | {"type": "score", "name": "n", "value": 1, "score_id": "n" * size}),
    "a field's name": (1000, lambda size: turn(4) | {"x" * size: 1}),
    **{name: (10**6, lambda size, name=name: turn(4, **{name: "长" * size})) for name in ("question", "answer", "sql")},
    "a passage": (10**6, lambda size: turn(4, evidence=["x" * size])),
    "a tool's arguments": (10**6, lambda size: turn(4, tools=[{"name": "t", "args": "x" * size}])),
    "an attribute": (10**6, lambda size: turn(4, attributes={"a": "x" * size})),
    "attributes": (4096, lambda count: turn(4, attributes=dict.fromkeys(map(str, range(count)), "x"))),
    "nested answer": (100, lambda levels: turn(4, answer=nested(levels))),
    "nested arguments": (100, lambda levels: turn(4, tools=[{"name": "t", "args": nested(levels)}])),
    "nested attribute": (100, lambda levels: turn(4, attributes={"a": nested(levels)})),
}


@pytest.mark.parametrize(("most", "make"), EDGES.values(), ids=EDGES)
def test_an_event_past_a_limit_is_refused_alone(service, most, make):
    assert_refused(service, "/v1/events", lines([make(most + 1)]), f" {most:,}")
    reply = service.client.post("/v1/events", content=lines([make(most + 1), make(most)]))
    assert (reply.status_code, reply.json()["accepted"]) == (200, 1)
    assert [each["index"] for each in reply.json()["rejected"]] == [0]
    report_of(service)


@pytest.mark.parametrize("levels", [1000, 200_000])
@pytest.mark.parametrize("opening", [b"[", b'{"a":'])
def test_no_depth_overflows_a_stack(service, opening, levels):
    deep = opening * levels + b"1" + (b"]" if opening == b"[" else b"}") * levels
    assert_refused(service, "/v1/events", lines([turn(5, answer="@")]).replace(b'"@"', deep), "100 levels")
    run = made_run("deep", {"a": {"trials": "P", "reply": {"answer": "@"}}}).model_dump_json().encode()
    bodies = {path: deep for path, _ in WAYS_IN.values() if path != "/v1/events"} | {
        "/v1/runs": run.replace(b'"@"', deep),
        **dict.fromkeys(
            ("/v1/cases", "/v1/case-imports?by=me", "/v1/rollouts"),
            b'{"by": "me", "agent": "bi", "question": "q", "recorded_tools": [{"name": "t", "args": %s}]}' % deep,
        ),
    }
    for path, body in bodies.items():
        with cheaply(service):
            assert service.client.post(path, content=body, headers=JSON).status_code in (207, 400, 413, 422), path


def test_a_trace_with_too_much_is_cut_and_counts_unless_an_id_is_too_long(service):
    much = {f"canaryloop__attributes__{number}": "x" for number in range(4097)} | {"canaryloop__scenario": "x" * 1001}
    sent = [
        spans.agent(0, service="cut", session__id="s" * 1000, **much),
        spans.agent(1, service="cut", session__id="s", version="b"),
        spans.agent(2, service="cut", session__id="s" * 1001),
    ]
    assert spans.post(service, sent).json() == {}
    assert turns_in(report_of(service, "cut")) == 2
    assert [(each["agent"], each["count"]) for each in findings(service, "refused")] == [("cut", 1)]


def test_the_doctor_and_the_metrics_count_what_was_too_large(service):
    series = 'request_duration_seconds_count{method="POST",route="/v1/events",status="413"}'
    events, requests = counted(service, 'events_rejected_total{reason="too_large"}'), counted(service, series)
    assert_refused(service, "/v1/events", lines([turn(6, "wordy", user_role="x" * 1001)]), "1,000")
    assert_refused(service, "/v1/events", bomb(), "buffer_bytes")
    assert counted(service, 'events_rejected_total{reason="too_large"}') == events + 1
    assert counted(service, series) == requests + 2
    wait_until(lambda: any(each["agent"] == "wordy" for each in findings(service, "too_large:user_role")), every=0.5)
    assert findings(service, "large_body")
