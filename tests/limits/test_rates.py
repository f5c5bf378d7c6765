"""The rates of requests: who is refused, who never is, and that senders come back."""

import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from canaryloop.service.cli.remote import reach_service
from canaryloop.service.http.access.rate_limit import RateLimiter
from canaryloop.settings import Settings
from canaryloop_client import Client
from tests.limits.capped import BROWSER, WAYS_IN, counted, findings
from tests.service.in_process import local_service
from tests.service.traffic import lines, report_of, turn, turns_in

REFUSED = 'request_duration_seconds_count{{method="POST",route="{}",status="429"}}'


def test_an_address_gets_a_burst_and_then_its_rate():
    now = 0
    limiter = RateLimiter(4, lambda: now)
    assert [limiter.take("a") for _ in range(42)] == [0] * 40 + [0.25, 0.25]
    assert limiter.take("b") == 0
    now = 0.5
    assert [limiter.take("a") for _ in range(3)] == [0, 0, 0.25]
    now = 1000
    assert [limiter.take("a") for _ in range(41)] == [0] * 40 + [0.25]


def test_a_rate_under_one_request_a_burst_still_admits_one():
    limiter = RateLimiter(0.01, lambda: 0)
    assert [limiter.take("a"), limiter.take("a")] == [0, 100]


def test_each_kind_is_refused_past_its_own_rate_and_probes_and_gates_never_are(tmp_path):
    # One request of each kind, and then none for the length of the test.
    rates = {f"{kind}_requests_per_second": 0.001 for kind in ("ingest", "browser", "other")}
    with local_service(tmp_path, **rates, **BROWSER) as service:
        before = counted(service, REFUSED.format("/v1/events"))
        rollout = {"name": "r", "agent": "bi", "control": "a", "canary": "b"}
        for kind, path, body, status in (
            ("ingest", "/v1/events", turn(0), 200),
            ("browser", "/v1/browser/events", {}, 403),
            ("other", "/v1/rollouts", rollout, 200),
        ):
            first, second = (service.client.post(path, json=body) for _ in range(2))
            assert (first.status_code, second.status_code) == (status, 429)
            assert f"setting {kind}_requests_per_second" in second.json()["detail"]
            assert 900 < int(second.headers["Retry-After"]) <= 1000
        for path, headers in WAYS_IN.values():
            reply = service.client.post(path, content=b"{}", headers=headers | {"X-Forwarded-For": "127.0.0.9"})
            assert (reply.status_code, b"_requests_per_second" in reply.content) == (429, True)
            assert ("protobuf" in reply.headers["Content-Type"]) == ("protobuf" in headers.get("Content-Type", ""))
        for _ in range(20):
            for path in ("/healthz", "/readyz", "/metrics", "/v1/rollouts/r/gate"):
                assert service.client.get(path).status_code == 200
            for hook in ("promote", "rollback"):
                assert service.client.post(f"/v1/flagger/r/{hook}", json={}).json()["verdict"] == "wait"
        assert counted(service, REFUSED.format("/v1/events")) == before + 2


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with local_service(tmp_path_factory.mktemp("service"), ingest_requests_per_second=0.25) as running:
        yield running


def by_client(service):
    clients = [Client("client", version=version, url=service.url) for version in "ab"]
    for client in clients:
        with client.turn(session_id=str(id(client)), question="Why?"):
            pass
    for client in clients:
        client.flush(40)
        client.close()


def by_import(service):
    with reach_service(Settings(url=service.url), lambda reason: None) as remote:
        for number in range(2):
            remote.send_events(lines([turn(number, "import")]))


def by_exporter(service):
    for version in "ab":
        provider = TracerProvider(resource=Resource({"service.name": "exporter", "service.version": version}))
        provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(f"{service.url}/v1/traces", timeout=30)))
        attributes = {"gen_ai.operation.name": "invoke_agent", "session.id": version}
        provider.get_tracer("test").start_span("turn", attributes=attributes).end()
        provider.shutdown()


@pytest.mark.slow
@pytest.mark.parametrize(("agent", "send"), [("client", by_client), ("import", by_import), ("exporter", by_exporter)])
def test_a_sender_that_is_too_fast_loses_nothing(service, agent, send):
    """Of its two requests at least one comes too early."""
    while service.client.post("/v1/logs").status_code != 429:
        pass
    series = REFUSED.format("/v1/traces" if agent == "exporter" else "/v1/events")
    before = counted(service, series)
    send(service)
    assert counted(service, series) > before
    assert turns_in(report_of(service, agent)) == 2
    assert {each["level"] for each in findings(service, "too_fast")} == {"warning"}
