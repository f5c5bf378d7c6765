"""Each fault strikes under a load of over 100,000 simulated events, and must leave what the embedded service has."""

import json
import random
import signal
import time
from contextlib import closing
from datetime import UTC, datetime
from itertools import islice
from types import SimpleNamespace

import psutil
import pytest
from kafka import KafkaAdminClient, TopicPartition
from kafka.structs import OffsetAndMetadata

from canaryloop.settings import Settings
from canaryloop.simulation.releases import HARMFUL, HEALTHY
from canaryloop.simulation.traffic import Traffic, json_lines
from canaryloop.store.opening import open_store
from tests.clickhouse_front import running_clickhouse
from tests.kafka.cluster import Cluster, Load
from tests.service.running import running_service, wait_until

pytestmark = [pytest.mark.kafka, pytest.mark.timeout(600)]

START = datetime(2026, 9, 1, tzinfo=UTC)
# Every distinct event, by a hash of all its fields.
EVENTS = "SELECT uniqExact(content), sumDistinct(content) FROM events"


def bodies_of(release, events):
    lines = list(json_lines(islice(Traffic(release, 0, START).until(datetime.max.replace(tzinfo=UTC)), events)))
    return [b"".join(lines[first : first + 500]) for first in range(0, events, 500)]


def versions(release):
    return {"agent": release.agent, "control": release.control.name, "canary": release.canary.name}


def reports(service):
    return [service.client.get("/v1/compare", params=versions(release)).json() for release in (HARMFUL, HEALTHY)]


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """The load, and what the embedded service makes of it."""
    folder = tmp_path_factory.mktemp("embedded")
    harmful, healthy = bodies_of(HARMFUL, 60_000), bodies_of(HEALTHY, 45_000)
    bodies = random.Random(0).sample(harmful + healthy, len(harmful + healthy))
    with running_service(folder, clickhouse_url="") as service:
        with Load(bodies, service.url):
            pass
        expected = reports(service)
    with open_store(Settings(data_dir=folder / "data")) as store, store.connection() as connection:
        events = connection.rows(EVENTS)
    assert events[0][0] > 100_000
    assert [report["verdict"] for report in expected] == ["rollback", "promote"]
    return SimpleNamespace(bodies=bodies, harmful=harmful, healthy=healthy, reports=expected, events=events)


def assert_as_embedded(cluster, front_end, world):
    cluster.wait_until_stored()
    assert cluster.rows(EVENTS) == world.events
    assert reports(front_end) == world.reports


def test_a_worker_is_killed_in_mid_batch(cluster, world, clickhouse):
    front_end, worker = cluster.front_end(), cluster.worker()
    with Load(world.bodies, front_end.url, every=0.05) as load:
        wait_until(lambda: worker.consumed() > 10_000, 60)
        # With ClickHouse frozen, the worker is certain to hold a batch that it has fetched and cannot finish.
        clickhouse.process.send_signal(signal.SIGSTOP)
        try:
            time.sleep(1)
            worker.stop(signal.SIGKILL)
        finally:
            clickhouse.process.send_signal(signal.SIGCONT)
        assert load.under_way
        assert any(offsets.unstored < offsets.end for offsets in cluster.offsets().values())
        successor = cluster.worker()
    assert_as_embedded(cluster, front_end, world)
    successor.wait_for("The periodic jobs run in this process")


def test_a_second_worker_joins_and_leaves(cluster, world):
    front_end, first = cluster.front_end(), cluster.worker()
    with Load(world.bodies, front_end.url, every=0.12) as load:
        wait_until(lambda: first.consumed() > 0, 60)
        second = cluster.worker()
        wait_until(lambda: second.consumed() > 2_000, 60)
        assert second.stop() == 0
        assert load.under_way
    assert_as_embedded(cluster, front_end, world)
    assert first.process.poll() is None
    assert "The periodic jobs run in this process" not in second.log.read_text()


def test_a_front_end_is_killed(cluster, world):
    doomed, other, _ = cluster.front_end(), cluster.front_end(), cluster.worker()
    with Load(world.bodies, doomed.url, other.url) as load:
        wait_until(lambda: load.acknowledged > 30_000, 60)
        doomed.stop(signal.SIGKILL)
    assert load.failures
    assert_as_embedded(cluster, other, world)


def test_the_broker_is_killed_and_restarted(cluster, world, broker):
    front_end, worker = cluster.front_end(), cluster.worker()
    with Load(world.bodies, front_end.url, every=0.025) as load:
        wait_until(lambda: worker.consumed() > 20_000, 60)
        broker.kill()
        try:
            wait_until(lambda: len(load.failures) > 12, 30)
            ready = front_end.client.get("/readyz")
            assert ready.status_code == 503
            assert f"Kafka at {broker.address()} cannot be used" in ready.json()["detail"]
            assert front_end.client.get("/healthz").status_code == 200
        finally:
            broker.start()
    assert all(reply.headers["Retry-After"] and seconds < 10 for reply, seconds in load.failures)
    assert_as_embedded(cluster, front_end, world)
    wait_until(lambda: front_end.client.get("/readyz").status_code == worker.get("/readyz").status_code == 200)
    for log in (front_end.log.read_text(), worker.log.read_text()):
        assert "Traceback" not in log
        assert len(log.splitlines()) < 40


def test_clickhouse_is_away_for_thirty_seconds(tmp_path, broker, world):
    with (
        running_clickhouse(tmp_path / "clickhouse") as clickhouse,
        Cluster(tmp_path, broker, clickhouse.url()) as cluster,
    ):
        front_end, worker = cluster.front_end(), cluster.worker()

        def report(name):
            reply = front_end.client.get(f"/v1/rollouts/{name}/report")
            assert reply.status_code in (200, 503)
            return reply.json()

        # The healthy canary has all its events, and the harmful one too few to be judged.
        with Load([*world.healthy, b"".join(world.harmful[0].splitlines(keepends=True)[:20])], front_end.url):
            pass
        cluster.wait_until_stored()
        for release in (HARMFUL, HEALTHY):
            rollout = {"name": release.agent, "started_at": START.isoformat()} | versions(release)
            assert front_end.client.post("/v1/rollouts", json=rollout).is_success
        wait_until(lambda: report("support")["verdict"] == "promote" and report("bi")["evaluated_at"], 60, every=0.5)
        assert report("bi")["verdict"] == "wait"

        clickhouse.kill()
        back_at, memory = time.monotonic() + 30, psutil.Process(worker.process.pid).memory_info
        with Load(world.bodies, front_end.url) as load:
            pass
        time.sleep(2)
        before = memory().rss
        # Another 150 MB, which a worker that went on fetching would have to hold.
        with Load(world.bodies * 4, front_end.url) as more:
            pass
        assert load.failures == more.failures == []
        assert front_end.client.get("/readyz").status_code == 200
        assert "ClickHouse" in worker.get("/readyz").json()["detail"]
        assert "ClickHouse" in report("support")["detail"]
        time.sleep(max(0, back_at - time.monotonic()))
        assert memory().rss - before < 20e6
        clickhouse.start()

        seen = []

        def caught_up():
            seen.append((report("bi"), report("support")))
            return seen[-1][0].get("verdict") == "rollback"

        wait_until(caught_up, 180, every=0.3)
        assert {support["verdict"] for _, support in seen if "verdict" in support} == {"promote"}
        history = front_end.client.get("/v1/rollouts/bi/history").json()["evaluations"]
        proof = next(point for point in history if point["verdict"] == "rollback")
        assert (proof["time"], "backlog" in proof["warnings"]) == (seen[-1][0]["rollback_at"], False)
        # Both processes may evaluate for a moment. If the other then meets a backlog, the proven rollback stands.
        behind = [
            bi
            for bi, _ in seen
            if any(each["code"] == "backlog" for each in bi.get("warnings", ()))
            and datetime.fromisoformat(bi["evaluated_at"]) <= datetime.fromisoformat(proof["time"])
        ]
        assert {bi["verdict"] for bi in behind} == {"wait"}
        assert_as_embedded(cluster, front_end, world)


def test_garbage_empty_and_oversized_records_block_nothing(cluster, world):
    front_end, _ = cluster.front_end(), cluster.worker()
    oversized = json.loads(world.harmful[0].splitlines()[0]) | {"answer": "长" * 3_000_000}
    bad = [random.Random(0).randbytes(5000), b"", None, b"{]", json.dumps(oversized).encode(), b"x\n" * 200_000]
    application = cluster.application(compression_type="gzip", max_request_size=50_000_000)
    with application as producer, Load(world.bodies, front_end.url, every=0.025) as load:
        wait_until(lambda: load.acknowledged > 10_000, 60)
        sent = [producer.send(cluster.topic, value, b"\xff", partition=number % 3) for number, value in enumerate(bad)]
        origins = {(place.partition, place.offset) for place in (future.get(30) for future in sent)}
        assert load.under_way
    assert_as_embedded(cluster, front_end, world)
    letters = json.loads(cluster.command("dead-letters", "list", "--json").stdout)["letters"]
    assert {(letter["partition"], letter["offset"]) for letter in letters} == origins
    assert {letter["code"] for letter in letters} == {"unreadable", "too_large"}


def test_the_whole_topic_is_replayed_from_its_start(cluster, world, broker):
    front_end, first = cluster.front_end(), cluster.worker()
    with Load(world.bodies, front_end.url) as load:
        pass
    assert_as_embedded(cluster, front_end, world)
    assert first.stop() == 0
    beginning = {TopicPartition(cluster.topic, number): OffsetAndMetadata(0, "", -1) for number in cluster.offsets()}
    with closing(KafkaAdminClient(bootstrap_servers=broker.address())) as admin:
        admin.alter_group_offsets(cluster.settings.kafka_group, beginning)
    second = cluster.worker()
    assert_as_embedded(cluster, front_end, world)
    assert second.consumed() >= load.acknowledged
