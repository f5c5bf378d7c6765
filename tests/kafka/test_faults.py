"""Each fault strikes under a load of simulated events, and must leave what the embedded service has."""

import json
import random
import signal
import threading
import time
from collections import deque
from contextlib import closing
from datetime import UTC, datetime
from itertools import islice
from types import SimpleNamespace

import psutil
import pytest
from kafka import KafkaAdminClient, TopicPartition
from kafka.structs import OffsetAndMetadata

from canaryloop.analysis.sessions.backlog import NORMAL_WAIT
from canaryloop.simulation.releases import HARMFUL, HEALTHY
from canaryloop.simulation.traffic import Traffic, json_lines
from tests.kafka.cluster import Cluster, Load
from tests.retention.scene import SESSION, USER, WORD, tables_with
from tests.retention.served import HERS
from tests.service.in_process import local_service
from tests.service.running import wait_until
from tests.service.traffic import lines
from tests.store.relay import relay

pytestmark = [pytest.mark.kafka, pytest.mark.timeout(600)]

START = datetime(2026, 9, 1, tzinfo=UTC)
# Every distinct event, by a hash of all its fields.
EVENTS = "SELECT uniqExact(content), sumDistinct(content) FROM events"
# At this pace the load lasts a minute and a half, so that it outlasts any fault. Each test then hurries the rest.
PACE_SECONDS = 0.4


def bodies_of(release, events):
    lines = list(json_lines(islice(Traffic(release, 0, START).until(datetime.max.replace(tzinfo=UTC)), events)))
    return [b"".join(lines[first : first + 100]) for first in range(0, events, 100)]


def versions(release):
    return {"agent": release.agent, "control": release.control.name, "canary": release.canary.name}


def reports(service):
    return [service.client.get("/v1/compare", params=versions(release)).json() for release in (HARMFUL, HEALTHY)]


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """The load, and what the embedded service makes of it."""
    folder = tmp_path_factory.mktemp("embedded")
    harmful, healthy = bodies_of(HARMFUL, 12_000), bodies_of(HEALTHY, 9_000)
    bodies = random.Random(0).sample(harmful + healthy, len(harmful + healthy))
    with local_service(folder, clickhouse_url="") as service:
        with Load(bodies, service.url):
            pass
        expected = reports(service)
        with service.runtime.store.connection() as connection:
            events = connection.rows(EVENTS)
    assert events[0][0] > 20_000
    assert [report["verdict"] for report in expected] == ["rollback", "promote"]
    return SimpleNamespace(bodies=bodies, harmful=harmful, healthy=healthy, reports=expected, events=events)


def assert_as_embedded(cluster, front_end, world):
    cluster.wait_until_stored()
    # A front end that has not reconnected cannot know that the workers have caught up, and rightly holds its verdict.
    cluster.wait_until_ready(front_end)
    assert cluster.rows(EVENTS) == world.events
    assert reports(front_end) == world.reports


def test_a_worker_is_killed_in_mid_batch(cluster, world, clickhouse):
    front_end, worker = cluster.front_end(), cluster.worker()
    with Load(world.bodies, front_end.url, every=PACE_SECONDS) as load:
        wait_until(lambda: worker.consumed() > 0, 60, 0.1)
        # With ClickHouse frozen, the worker is certain to hold a batch that it has fetched and cannot finish.
        with clickhouse.frozen():
            sent = load.acknowledged
            wait_until(lambda: load.acknowledged >= sent + 300, 60)
            worker.stop(signal.SIGKILL)
        assert load.under_way
        assert any(offsets.unstored < offsets.end for offsets in cluster.offsets().values())
        successor = cluster.worker(joined=False)
        load.hurry()
    assert_as_embedded(cluster, front_end, world)
    successor.wait_for("The periodic jobs run in this process")


def test_a_second_worker_joins_and_leaves(cluster, world):
    front_end, first = cluster.front_end(), cluster.worker()
    with Load(world.bodies, front_end.url, every=PACE_SECONDS) as load:
        wait_until(lambda: first.consumed() > 0, 60, 0.1)
        second = cluster.worker()
        wait_until(lambda: second.consumed() > 0, 60, 0.1)
        assert load.under_way
        load.hurry()
        assert second.stop() == 0
    assert_as_embedded(cluster, front_end, world)
    assert first.process.poll() is None
    assert "The periodic jobs run in this process" not in second.log.read_text()


def test_a_front_end_is_killed(cluster, world):
    doomed, other, _ = cluster.front_end(), cluster.front_end(), cluster.worker()
    with Load(world.bodies, doomed.url, other.url, every=PACE_SECONDS) as load:
        load.hurry(but=20)
        wait_until(lambda: load.acknowledged > 3_000, 60, 0.005)
        doomed.stop(signal.SIGKILL)
        load.hurry()
    assert load.failures
    assert_as_embedded(cluster, other, world)


def test_the_broker_is_killed_and_restarted(cluster, world, broker):
    front_end, worker = cluster.front_end(), cluster.worker()
    with Load(world.bodies, front_end.url, every=PACE_SECONDS) as load:
        wait_until(lambda: worker.consumed() > 0, 60, 0.1)
        load.hurry(but=20)
        broker.kill()
        try:
            load.hurry()
            wait_until(lambda: len(load.failures) > 12, 60)
            ready = front_end.client.get("/readyz")
            assert ready.status_code == 503
            assert f"Kafka at {broker.address()} cannot be used" in ready.json()["detail"]
            assert front_end.client.get("/healthz").status_code == 200
        finally:
            broker.start()
    assert all(reply.headers["Retry-After"] and seconds < 10 for reply, seconds in load.failures)
    assert_as_embedded(cluster, front_end, world)
    cluster.wait_until_ready(worker)
    for log in (front_end.log.read_text(), worker.log.read_text()):
        assert "Traceback" not in log
        assert len(log.splitlines()) < 40


def steady_memory(program):
    """Return the program's resident bytes, once they have hardly changed for a second."""
    samples = deque(maxlen=10)

    def is_steady():
        samples.append(psutil.Process(program.process.pid).memory_info().rss)
        return len(samples) == samples.maxlen and max(samples) - min(samples) < 1e6

    wait_until(is_steady, 60, 0.1)
    return samples[-1]


def produce_megabytes(cluster, body, megabytes):
    """Send one event again and again, padded, which costs a worker much to hold and little to store."""
    with cluster.application() as producer:
        for _ in range(5 * megabytes):
            producer.send(cluster.topic, body.splitlines()[0].ljust(200_000))
        producer.flush()


def test_clickhouse_is_away_until_there_is_a_backlog(tmp_path, broker, clickhouse, world):
    reachable, url = threading.Event(), clickhouse.url("test_away")
    reachable.set()
    with relay(clickhouse.port, is_open=reachable.is_set) as port, Cluster(tmp_path, broker, url) as cluster:
        front_end = cluster.front_end(evaluate_seconds=1)
        worker = cluster.worker(evaluate_seconds=1, clickhouse_url=clickhouse.url("test_away", port=port))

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
        wait_until(lambda: report("support")["verdict"] == "promote" and report("bi")["evaluated_at"], 60, every=0.2)
        assert report("bi")["verdict"] == "wait"

        reachable.clear()
        clickhouse.kill()
        try:
            away_since = time.monotonic()
            with Load(world.bodies, front_end.url) as load:
                pass
            assert load.failures == []
            produce_megabytes(cluster, world.healthy[0], 50)
            before = steady_memory(worker)
            # A worker that went on fetching would have to hold these.
            produce_megabytes(cluster, world.healthy[0], 150)
            assert front_end.client.get("/readyz").status_code == 200
            assert "ClickHouse" in worker.client.get("/readyz").json()["detail"]
            assert "ClickHouse" in report("support")["detail"]
            wait_until(lambda: time.monotonic() - away_since > NORMAL_WAIT.total_seconds())
            assert steady_memory(worker) - before < 20e6
        finally:
            clickhouse.start()

        seen = []

        def caught_up():
            seen.append((report("bi"), report("support")))
            # The worker gets through to ClickHouse only once the front end has evaluated with a backlog.
            if any(each["code"] == "backlog" for each in seen[-1][0].get("warnings", ())):
                reachable.set()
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
    with application as producer, Load(world.bodies, front_end.url, every=PACE_SECONDS) as load:
        wait_until(lambda: load.acknowledged > 0, 60)
        sent = [producer.send(cluster.topic, value, b"\xff", partition=number % 3) for number, value in enumerate(bad)]
        origins = {(place.partition, place.offset) for place in (future.get(30) for future in sent)}
        assert load.under_way
        load.hurry()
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
        group = cluster.settings.kafka_group
        wait_until(lambda: not admin.describe_groups([group])[group]["members"], 60, 0.1)
        admin.alter_group_offsets(group, beginning)
    second = cluster.worker()
    assert_as_embedded(cluster, front_end, world)
    assert second.consumed() >= load.acknowledged


def test_a_backup_is_restored_and_a_new_group_brings_back_the_later_events(cluster, world, clickhouse, tmp_path):
    """The steps are the manual's. A user who was erased before the backup is still in the topic."""
    front_end, worker, file = cluster.front_end(), cluster.worker(), tmp_path / "backup.zip"
    with Load([lines(HERS), *world.bodies[:100]], front_end.url):
        pass
    cluster.wait_until_stored()
    assert front_end.client.delete(f"/v1/users/{USER}", timeout=300).json()["sessions"] == 1
    assert front_end.client.post("/v1/rollouts", json={"name": "kept"} | versions(HARMFUL)).is_success
    backed_up = cluster.command("backup", file)
    assert backed_up.returncode == 0, backed_up.stderr
    with Load(world.bodies[100:], front_end.url):
        pass
    cluster.wait_until_stored()
    assert (worker.stop(), front_end.stop()) == (0, 0)

    names = {"kafka_topic": cluster.topic, "kafka_group": f"{cluster.topic}-restored"}
    with Cluster(tmp_path / "restored", cluster.broker, clickhouse.url("test_restored"), **names) as restored:
        done = restored.command("restore", file)
        assert done.returncode == 0, done.stderr
        assert 0 < restored.rows(EVENTS)[0][0] < world.events[0][0]
        front_end, _ = restored.front_end(), restored.worker()
        assert_as_embedded(restored, front_end, world)
        assert front_end.client.get("/v1/rollouts/kept").is_success
        assert tables_with(restored.store, [USER, WORD, SESSION]) == set()
