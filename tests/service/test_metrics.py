"""What a scrape of /metrics gives."""

from collections import Counter
from operator import itemgetter

import pytest
from prometheus_client.parser import text_string_to_metric_families

from canaryloop.clock import utc_now
from canaryloop.monitoring.catalogue import CATALOGUE
from tests.analysis.given import sessions
from tests.clickhouse_server import running_clickhouse
from tests.service.in_process import local_service
from tests.service.running import running_service, wait_until
from tests.service.traffic import lines, outcome, turn

AGENT = '问数 "bi"\\\n{x="1"} 2'
ROLLOUT = {"name": "first", "agent": AGENT, "control": "a", "canary": "b", "started_at": "2020-01-01"}
QUICK = {"overview_seconds": 0.5, "evaluate_seconds": 1}


def scrape(service):
    families = text_string_to_metric_families(service.client.get("/metrics").raise_for_status().text)
    return [sample for family in families for sample in family.samples]


def values(samples, name, **labels):
    return [
        each.value for each in samples if each.name == f"canaryloop_{name}" and labels.items() <= each.labels.items()
    ]


def start(service, count):
    began = utc_now().timestamp() - 7200
    events = [each(number, AGENT) | {"time": began + number} for number in range(count) for each in (turn, outcome)]
    assert service.client.post("/v1/events", content=lines(events)).is_success
    assert service.client.post("/v1/rollouts", json=ROLLOUT).is_success


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with local_service(tmp_path_factory.mktemp("metrics")) as running:
        start(running, 600)
        running.tick()
        yield running


def test_every_series_is_in_the_catalogue_with_its_labels(service):
    for sample in scrape(service):
        if not sample.name.startswith("process_"):
            series = CATALOGUE.get(sample.name) or CATALOGUE[sample.name.rpartition("_")[0]]
            assert sample.labels.keys() - {"le"} == set(series.labels)


def test_a_rollouts_series_are_its_report_in_base_units(service):
    samples, report = scrape(service), service.client.get("/v1/rollouts/first/report").json()
    latency, completion = report["metrics"]["latency_p95"], report["metrics"]["completion"]
    assert values(samples, "rollout_verdict", agent=AGENT, verdict=report["verdict"]) == [1]
    assert sorted(values(samples, "rollout_verdict")) == [0, 0, 0, 1]
    assert values(samples, "rollout_users") == [300, 300]
    assert values(samples, "rollout_value", metric="latency_p95", unit="seconds", version="b") == [
        latency["canary"] / 1000
    ]
    assert values(samples, "rollout_interval", metric="completion") == completion["interval"]
    assert values(samples, "rollout_margin", metric="completion") == [-0.03]
    assert values(samples, "rollout_value", metric="handoff") == []
    assert values(samples, "rollout_status", metric="handoff") == []
    assert values(samples, "version_ratio", agent=AGENT, metric="completion", window="1d") == [2 / 3, 2 / 3]


def test_each_insert_is_timed(service):
    (before,) = values(scrape(service), "insert_duration_seconds_count")
    service.client.post("/v1/events", json=turn(0, "timed")).raise_for_status()
    assert values(scrape(service), "insert_duration_seconds_count") == [before + 1]


def test_no_caller_can_add_a_series_of_requests(service):
    def counts():
        timed = (each for each in scrape(service) if each.name == "canaryloop_request_duration_seconds_count")
        return Counter({itemgetter("method", "route", "status")(each.labels): each.value for each in timed})

    before = counts()
    for path in ("/v1/rollouts/one/report", "/v1/rollouts/two/report", "/nothing", "/else"):
        service.client.get(path)
    service.client.request("PURGE", "/nothing")
    assert counts() - before == {
        ("GET", "/metrics", "200"): 1,
        ("GET", "/v1/rollouts/{name}/report", "404"): 2,
        ("GET", "other", "404"): 2,
        ("other", "other", "404"): 1,
    }


def test_a_closed_rollout_drops_out(service):
    service.client.post("/v1/rollouts", json=ROLLOUT | {"name": "brief"})
    assert values(scrape(service), "rollout_info", rollout="brief") == [1]
    assert service.client.post("/v1/rollouts/brief/close", json={}).is_success
    assert [each for each in scrape(service) if each.labels.get("rollout") == "brief"] == []


def test_a_rollback_after_a_promotion_by_hand_shows_until_it_is_accepted(service):
    def decide(reason):
        decision = {"verdict": "promote", "reason": reason}
        service.client.post("/v1/rollouts/forced/decision", json=decision).raise_for_status()
        return values(scrape(service), "rollout_hidden_rollback", rollout="forced")

    service.client.post("/v1/rollouts", json=ROLLOUT | {"name": "forced", "agent": "late"}).raise_for_status()
    assert decide("In a hurry.") == [0]
    events = [each for version, share in (("a", 0.9), ("b", 0.2)) for each in sessions(version, 200, completed=share)]
    service.client.post("/v1/events", json=[each | {"agent": "late", "time": str(each["time"])} for each in events])
    service.tick(only="evaluate")
    assert values(scrape(service), "rollout_hidden_rollback", rollout="forced") == [1]
    assert values(scrape(service), "rollout_verdict", rollout="forced", verdict="promote") == [1]
    assert decide("That is intended.") == [0]


def test_watched_guards_and_missing_evidence_have_series(service):
    fields = {"cost_usd": 0.01, "error": False}
    events = [
        each | {"agent": "blind", "time": str(each["time"])} for name in "ab" for each in sessions(name, 50, **fields)
    ]
    service.client.post("/v1/events", json=events).raise_for_status()
    service.client.post("/v1/rollouts", json=ROLLOUT | {"name": "blind", "agent": "blind"}).raise_for_status()
    service.tick(only="evaluate")
    samples = scrape(service)
    assert values(samples, "rollout_lacks_evidence", rollout="blind") == [1]
    assert values(samples, "rollout_lacks_evidence", rollout="first") == [0]
    assert [values(samples, "rollout_watched", rollout="blind", metric=key) for key in ("error", "cost")] == [[1], []]


@pytest.mark.slow
def test_of_two_front_ends_one_gives_the_shared_series_and_neither_fails_without_clickhouse(tmp_path):
    with running_clickhouse(tmp_path / "clickhouse") as clickhouse:
        settings = QUICK | {"clickhouse_url": clickhouse.url()}
        with (
            running_service(tmp_path / "1", **settings) as first,
            running_service(tmp_path / "2", **settings) as second,
        ):
            start(second, 10)
            wait_until(lambda: values(scrape(first), "version_turns"), 60, 0.2)
            both = scrape(first) + scrape(second)
            assert sum(values(both, "version_turns", window="1d")) == 10
            assert sum(values(both, "events_accepted_total", type="turn")) == 10
            assert (values(both, "rollout_info"), values(both, "store_up")) == ([1], [1, 1])
            first.stop()
            wait_until(lambda: values(scrape(second), "rollout_info"), 10, 0.2)
            clickhouse.kill()
            samples = scrape(second)
            assert (values(samples, "store_up"), values(samples, "rollout_verdict")) == ([0], [])
            assert values(samples, "events_accepted_total", type="turn") == [10]
