"""Reaching the brokers: credentials, topics, and what happens when they are not there."""

import gc
import logging
import signal
import socket
import threading
import time
from contextlib import closing

import httpx2
import psutil
import pytest
from kafka import KafkaAdminClient
from kafka.admin import ConfigResource

from canaryloop.errors import UnavailableError
from canaryloop.settings import Settings
from canaryloop.streams.kafka.producer import Producer
from canaryloop.streams.kafka.reader import Reader
from tests.access.tokens import SETTING, bearer
from tests.kafka.broker import PASSWORD, USER
from tests.service.running import wait_until
from tests.service.traffic import lines, report_of, turn, turns_in

pytestmark = pytest.mark.kafka


def signed_in(broker, mechanism):
    address = {"kafka_servers": broker.address("SASL"), "kafka_tls": True, "kafka_ca_file": broker.ca_file}
    return address | {"kafka_sasl_mechanism": mechanism, "kafka_username": USER, "kafka_password": PASSWORD}


def certified(broker):
    address = {"kafka_servers": broker.address("MUTUAL"), "kafka_tls": True, "kafka_ca_file": broker.ca_file}
    return address | {"kafka_cert_file": broker.client_file, "kafka_key_file": broker.client_file.with_suffix(".key")}


@pytest.fixture
def nowhere():
    """A port of our own that refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


@pytest.mark.parametrize("way", ["PLAIN", "SCRAM-SHA-512", "certificate"])
def test_front_end_and_worker_sign_in_over_tls(cluster, broker, way):
    settings = certified(broker) if way == "certificate" else signed_in(broker, way)
    front_end, _ = cluster.front_end(**settings), cluster.worker(**settings)
    wait_until(lambda: front_end.client.post("/v1/events", content=lines([turn(0), turn(1)])).is_success, 60)
    cluster.wait_until_stored()
    assert turns_in(report_of(front_end)) == 2


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"kafka_password": "wrong-pass"}, "Authentication failed"),
        ({"kafka_ca_file": None}, "certificate verify failed"),
    ],
)
def test_a_refusal_names_its_cause_and_not_the_password(broker, wrong, cause):
    settings = Settings(**signed_in(broker, "SCRAM-SHA-512") | wrong)
    with closing(Reader(settings)) as reader, pytest.raises(UnavailableError, match=cause) as refusal:
        reader.offsets(settings.kafka_topic)
    assert "-pass" not in str(refusal.value)


def test_topics_are_created_as_set_and_then_left_alone(cluster, broker):
    for partitions, hours in ((3, 5), (4, 6)):
        settings = Settings(**cluster.variables, kafka_partitions=partitions, kafka_retention_hours=hours)
        with closing(Reader(settings)) as reader:
            assert list(reader.offsets(cluster.topic)) == [0, 1, 2]
    names = (cluster.topic, f"{cluster.topic}-dead")
    with closing(KafkaAdminClient(bootstrap_servers=broker.address())) as admin:
        configs = admin.describe_configs([ConfigResource("TOPIC", name) for name in names])["topic"]
    assert [int(configs[name]["retention.ms"]["value"]) / 3_600_000 for name in names] == [5, 720]


def test_processes_start_without_kafka_say_why_and_stop_cleanly(cluster, nowhere):
    front_end, worker = cluster.front_end(kafka_servers=nowhere), cluster.worker(joined=False, kafka_servers=nowhere)
    began = time.monotonic()
    reply = front_end.client.post("/v1/events", content=lines([turn(0)]))
    assert (reply.status_code, reply.headers["Retry-After"]) == (503, "1")
    assert time.monotonic() - began < 8
    assert f"Kafka at {nowhere} cannot be used" in reply.json()["detail"]
    wait_until(lambda: nowhere in front_end.client.get("/readyz").text and nowhere in worker.client.get("/readyz").text)
    assert worker.client.get("/healthz").status_code == 200
    assert (front_end.stop(), worker.stop()) == (0, 0)


def test_a_worker_guards_its_routes_as_a_front_end_does(cluster, nowhere):
    given = {"kafka_servers": nowhere, "tokens": SETTING}
    front_end, worker = cluster.front_end(**given), cluster.worker(joined=False, **given)
    for process in (front_end, worker):
        with httpx2.Client(base_url=process.url, trust_env=False, timeout=30) as client:
            wait_until(lambda: nowhere in client.get("/readyz", headers=bearer("read")).text)
            stranger = client.get("/readyz")
            assert (stranger.status_code, nowhere in stranger.text) == (503, False)
            assert client.get("/healthz").status_code == 200
            assert (client.get("/metrics").status_code, client.get("/nothing").status_code) == (401, 401)
            expected = {"unknown": 401, "ingest": 403, "admin-ours": 403, "read": 200}
            assert {name: client.get("/metrics", headers=bearer(name)).status_code for name in expected} == expected
            for path in ("/healthz", "/readyz", "/metrics"):
                assert client.get(path, headers=bearer("admin") | {"Host": "a.example"}).status_code == 403
        assert "hush-" not in process.log.read_text()


def test_a_broker_that_hangs_gives_503_within_seconds(cluster, broker):
    front_end, body = cluster.front_end(), lines([turn(0)])
    wait_until(lambda: front_end.client.post("/v1/events", content=body).is_success)
    broker.process.send_signal(signal.SIGSTOP)
    try:
        for _ in range(3):
            began = time.monotonic()
            assert front_end.client.post("/v1/events", content=body).status_code == 503
            assert time.monotonic() - began < 7
        assert front_end.client.get("/readyz").status_code == 503
    finally:
        broker.process.send_signal(signal.SIGCONT)
    wait_until(lambda: front_end.client.post("/v1/events", content=body).is_success, 40)
    assert front_end.stop() == 0
    assert "Traceback" not in front_end.log.read_text()


def test_failed_connections_leave_no_thread_or_socket_behind(nowhere, monkeypatch):
    # pytest would keep each logged error, and with it the socket.
    monkeypatch.setattr(logging.getLogger("kafka"), "handlers", [logging.NullHandler()])
    settings = Settings(kafka_servers=nowhere)
    before = threading.active_count(), psutil.Process().num_fds()
    with pytest.raises(UnavailableError):
        Reader(settings).offsets(settings.kafka_topic)
    with pytest.raises(UnavailableError):
        Producer(settings).send_events(b"{}")
    gc.collect()
    assert threading.active_count() <= before[0]
    assert psutil.Process().num_fds() <= before[1]
