"""`where` as users give it: in flags, queries, bodies and Flagger's metadata. The traffic is simulated."""

import json

import pytest

from tests.analysis.given import CANARY, CONTROL, sessions
from tests.service.in_process import invoke, local_service

CITIES = ("上海 a=b", "Austin, TX", "Oslo")
VERSIONS = {"control": CONTROL, "canary": CANARY}


def attributes(number):
    return {"city": CITIES[number % 3], "environment": "qa" if number < 30 else "production"}


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    events = [each for version in VERSIONS.values() for each in sessions(version, 330, attributes=attributes)]
    path = tmp_path_factory.mktemp("where") / "events.jsonl"
    path.write_text("\n".join(json.dumps(event, default=str) for event in events))
    return path


@pytest.fixture(scope="module")
def service(file):
    with local_service(file.parent) as service:
        service.client.post("/v1/events", content=file.read_bytes()).raise_for_status()
        yield service


def counted(report):
    return report["arms"]["canary"]["sessions"], report["excluded"]["canary"]["sessions"]


def test_compare_takes_the_flag_several_times(file):
    where = ("--where", "city=上海 a=b", "--where", '{"attributes.city": "Austin, TX"}')
    done = invoke("compare", file, "--control", CONTROL, "--canary", CANARY, *where, "--json")
    report = json.loads(done.stdout)
    assert (report["where"], counted(report)) == ({"city": ["Austin, TX", "上海 a=b"]}, (200, 20))


@pytest.mark.parametrize(
    "where", ["city=上海 a=b,city=Oslo", ["city=Oslo", "city=上海 a=b"], json.dumps({"city": CITIES[:2]})]
)
def test_the_route_takes_a_string_a_repeated_parameter_or_json(service, where):
    assert counted(service.client.get("/v1/compare", params=VERSIONS | {"where": where}).json()) == (200, 20)


def test_a_wrong_filter_is_refused_by_name(service):
    reply = service.client.get("/v1/compare", params=VERSIONS | {"where": "Oslo"})
    assert reply.is_client_error
    assert "'where'" in reply.text
    assert "FIELD=VALUE" in reply.text


def test_a_rollout_gets_its_filter_from_a_flag_a_body_or_flaggers_metadata(service):
    asked = {"agent": "bi", "canary": CANARY, "started_at": "2026-09-14"}
    flags = [word for name, value in asked.items() for word in (f"--{name.replace('_', '-')}", value)]
    assert invoke("rollout", "start", "flag", *flags, "--where", "city=Oslo", url=service.url).returncode == 0
    service.client.post("/v1/rollouts", json=asked | {"name": "body", "where": {"city": "Austin, TX"}})
    service.client.post("/v1/flagger/hook/start", json={"metadata": asked | {"where": "city=上海 a=b"}})
    service.tick(only="evaluate")
    for name, city in zip(("hook", "body", "flag"), CITIES, strict=True):
        report = service.client.get(f"/v1/rollouts/{name}/report").json()
        assert (report["where"], report["control"], counted(report)) == ({"city": [city]}, CONTROL, (100, 10))


def test_a_plan_on_the_service_takes_the_flag_and_needs_an_agent_for_it(service):
    asked = ("plan", "--where", "city=Oslo", "--where", "city=上海 a=b", "--baseline", "completion=70%")
    done = invoke(*asked, "--agent", "bi", "--json", url=service.url)
    assert "where city is 'Oslo' or '上海 a=b'" in done.stdout
    assert "--where says what to measure" in invoke(*asked, "--users-per-day", "100").stderr
