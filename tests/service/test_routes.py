"""The routes of events, comparisons and probes, and the commands that use them."""

import gzip
import json
import re
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest
from prometheus_client.parser import text_string_to_metric_families

from canaryloop.analysis.comparison.options import Options
from tests.service.in_process import invoke, local_service
from tests.service.running import wait_until
from tests.service.traffic import lines, outcome, report_of, turn, turns_in, unfinished_post
from tests.support import ROOT

BUFFER_BYTES = 100_000


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with local_service(tmp_path_factory.mktemp("routes"), buffer_bytes=BUFFER_BYTES) as service:
        post(service, lines([turn(0), turn(1)]))
        yield service


@pytest.fixture(autouse=True)
def no_traceback_is_logged(caplog):
    yield
    assert [record for record in caplog.get_records("call") if record.exc_info] == []


def post(service, body, **headers):
    return service.client.post("/v1/events", content=body, headers=headers)


def counter(service, name, label):
    families = text_string_to_metric_families(service.client.get("/metrics").text)
    (value,) = (s.value for f in families for s in f.samples if s.name == name and label in s.labels.values())
    return value


@pytest.mark.parametrize("content_type", ["application/json", "application/x-www-form-urlencoded", "text/plain"])
@pytest.mark.parametrize(
    "body", [lines([turn(0)]), json.dumps([turn(0)], indent=2).encode(), gzip.compress(lines([turn(0)]), mtime=0)]
)
def test_a_body_is_read_whatever_its_content_type(service, body, content_type):
    reply = post(service, body, **{"Content-Type": content_type})
    assert (reply.status_code, reply.json()) == (200, {"accepted": 1, "rejected": [], "notes": []})


def test_a_bad_event_is_refused_alone_and_counted(service):
    def counts():
        return (
            counter(service, "canaryloop_events_accepted_total", "turn"),
            counter(service, "canaryloop_events_rejected_total", "invalid_value"),
        )

    accepted, rejected = counts()
    reply = post(service, lines([turn(2), turn(3, cost_usd=-1), turn(4, latncy_ms=3)]))
    receipt = reply.json()
    assert (reply.status_code, receipt["accepted"]) == (200, 2)
    assert [(each["index"], each["field"]) for each in receipt["rejected"]] == [(1, "cost_usd")]
    assert "cost_usd" in receipt["rejected"][0]["reason"]
    assert "latncy_ms" in receipt["notes"][0]
    assert counts() == (accepted + 2, rejected + 1)


def test_a_body_of_only_bad_events_gets_422_in_the_same_shape(service):
    reply = post(service, lines([turn(0, type="trun")]))
    assert (reply.status_code, reply.json()["accepted"], len(reply.json()["rejected"])) == (422, 0, 1)


@pytest.mark.parametrize(("body", "cause"), [(b"", "empty"), (b"[]", "no events"), (b"\x1f\x8bcut", "gzip")])
def test_a_body_with_nothing_to_read_gets_a_sentence(service, body, cause):
    reply = post(service, body)
    assert reply.status_code == 422
    assert cause in reply.json()["detail"]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_body_that_can_never_fit_gets_413(service, pack):
    reply = post(service, pack(lines(turn(number, answer="长" * 1000) for number in range(1000))))
    assert reply.status_code == 413
    assert "buffer_bytes" in reply.json()["detail"]


@pytest.mark.parametrize("finished", [True, False])
def test_a_body_still_arriving_fills_the_buffer_until_it_ends_or_is_dropped(service, finished):
    body = lines([turn(0, "full", answer="x" * 60_000)])
    padding = lines([turn(0, "full", answer="x" * 10_000)])
    with unfinished_post(service, lines([turn(1, "full", answer="x" * (BUFFER_BYTES - 5000))])) as finish:
        # One round trip, so that the service has read what was sent before it.
        service.client.get("/readyz")
        reply = post(service, padding)
        assert (reply.status_code, reply.headers["Retry-After"]) == (503, "1")
        assert "full" in reply.json()["detail"]
        assert post(service, body * 2).status_code == 413
        if finished:
            assert finish().startswith(b"HTTP/1.1 200")
    wait_until(lambda: post(service, body).status_code == 200)


def test_a_report_holds_what_was_just_accepted(service):
    with ThreadPoolExecutor(8) as callers:
        list(callers.map(lambda number: post(service, lines([turn(number, "fresh")])), range(40)))
    assert turns_in(report_of(service, "fresh")) == 40


def test_imported_files_give_the_report_of_the_compare_command(service, tmp_path):
    """The file is several times the buffer, so it is sent in parts."""
    file = tmp_path / "events.jsonl"
    file.write_bytes(lines(make(number, "同款") for number in range(1000) for make in (turn, outcome)))
    imported = invoke("import", file, "--url", service.url, "--json")
    assert (imported.returncode, json.loads(imported.stdout)["accepted"]) == (0, 2000)
    compared = invoke("compare", file, "--control", "a", "--canary", "b", "--before-after", "--json")
    assert json.loads(compared.stdout) == report_of(service, "同款", before_after=True)


def test_the_route_and_the_command_take_the_same_options(service, tmp_path):
    example = tmp_path / "events.jsonl"
    example.write_bytes((ROOT / "examples" / "simulated-events.jsonl").read_bytes().replace(b'"bi"', b'"options"'))
    assert invoke("import", example, "--url", service.url).returncode == 0
    options = [("margins", "handoff=5pt"), ("margins", "reask=1pt"), ("guards", "cost"), ("alpha", "1%")]
    options += [("by", "channel"), ("share", "10%"), ("since", "2026-09-01"), ("until", "2026-10-01T08:00:00+08:00")]
    served = service.client.get(
        "/v1/compare", params=[("agent", "options"), ("control", "v2.2"), ("canary", "v2.3"), *options]
    ).json()
    flags = [f"--{name.removesuffix('s')}={value}" for name, value in options]
    printed = invoke("compare", example, "--control=v2.2", "--canary=v2.3", "--json", *flags, cwd=tmp_path).stdout
    assert json.loads(printed) == served
    assert [key for key, metric in served["metrics"].items() if metric["guard"]] == ["handoff", "cost", "reask"]


def test_import_names_the_lines_that_were_refused_and_fails(service, tmp_path):
    file = tmp_path / "events.jsonl"
    file.write_bytes(lines([turn(0), turn(1, cost_usd=-1), turn(2), turn(3, answer="x" * BUFFER_BYTES), turn(4)]))
    done = invoke("import", file, "--set", "agent=refused", url=service.url)
    assert (done.returncode, done.stdout) == (1, "Imported 3 events, refused 2.\n")
    assert re.findall(r"events\.jsonl:(\d)", done.stderr) == ["2", "4"]


@pytest.mark.parametrize(
    ("query", "status", "words"),
    [
        ("agent=bi&control=a&canary=c", 404, "'a', 'b'"),
        ("agent=bi&control=a", 422, "'canary'"),
        ("agent=bi&control=a&canary=b&maturity=1", 422, "'maturity': there is none of that name"),
        ("agent=bi&control=a&canary=b&maturity_minutes=nan", 422, "'maturity_minutes'"),
    ],
)
def test_a_wrong_comparison_gets_a_sentence(service, query, status, words):
    reply = service.client.get(f"/v1/compare?{query}")
    assert reply.status_code == status
    assert words in reply.json()["detail"]


def test_the_probes_pass(service):
    assert [service.client.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 200]


def test_openapi_describes_the_events_and_the_options(service):
    document = service.client.get("/openapi.json").json()
    body = document["paths"]["/v1/events"]["post"]["requestBody"]["content"]["application/json"]
    assert post(service, json.dumps(body["example"])).status_code == 200
    published = service.client.get("/v1/events/schema").json()
    for schema in (body["schema"] | {"components": document["components"]}, published):
        validator = jsonschema.Draft202012Validator(schema)
        assert validator.is_valid(body["example"])
        assert not validator.is_valid({"type": "turn"})
    parameters = {each["name"] for each in document["paths"]["/v1/compare"]["get"]["parameters"]}
    assert parameters == {"agent", "control", "canary", "explain", "period", *Options.model_fields}


def test_the_docs_page_needs_no_other_host(service):
    assets = re.findall(r'(?:src|href)="([^"]+)"', service.client.get("/docs").text)
    assert assets
    assert all(asset.startswith("/docs/") for asset in assets)
    assert {service.client.get(asset).status_code for asset in assets} == {200}


def test_a_port_in_use_is_a_clear_error(service, tmp_path):
    done = invoke("serve", "--data-dir", tmp_path, "--port", service.client.base_url.port)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "is in use" in done.stderr
