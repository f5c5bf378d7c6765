"""What applications may put on the topic, and what becomes of what they should not."""

import gzip
import json
import signal
import threading
from contextlib import closing
from datetime import timedelta
from random import Random

import pytest

from canaryloop.clock import utc_now
from canaryloop.store import events as stored_events
from canaryloop.streams.kafka import lag, storing
from canaryloop.streams.kafka.dead_letters import DeadLetters
from canaryloop.streams.kafka.lag import LagWatch
from canaryloop.streams.kafka.storing import Storer
from tests.kafka.records import letters_of, produce, sessions_in
from tests.service.in_process import local_service
from tests.service.running import wait_until
from tests.service.traffic import lines, report_of, turn, turns_in

pytestmark = pytest.mark.kafka


@pytest.fixture
def storer(cluster):
    with closing(Storer(cluster.store, cluster.settings, threading.Event())) as made:
        yield made


def test_applications_produce_plain_events_in_any_form_codec_and_key(cluster):
    front_end, _ = cluster.front_end(), cluster.worker()
    indented = json.dumps(turn(1, question="上个月的销售额?"), indent=2).encode()
    for codec, values in (
        (None, [json.dumps(turn(0)).encode(), indented, b"\xef\xbb\xbf" + lines([turn(2), turn(3)])]),
        ("gzip", [json.dumps([turn(4), turn(5)]).encode()]),
        ("lz4", [gzip.compress(lines([turn(6)]))]),
        ("zstd", [lines([turn(7)])]),
        ("snappy", [lines([turn(10)])]),
    ):
        with cluster.application(compression_type=codec) as producer:
            for value, key in zip(values, (b"\xff\x00 not JSON", None, "会话".encode()), strict=False):
                producer.send(cluster.topic, value, key, timestamp_ms=1).get(30)
    with cluster.application(transactional_id=cluster.topic) as producer:
        producer.init_transactions()
        for number in (8, 9):
            producer.begin_transaction()
            producer.send(cluster.topic, lines([turn(number)]), partition=0)
            producer.commit_transaction()
    with cluster.application(linger_ms=20) as producer:
        for number in range(11, 2_000):
            producer.send(cluster.topic, json.dumps(turn(number)).encode(), f"s{number}".encode())
    wait_until(lambda: turns_in(report_of(front_end)) == 2_000, 60, every=0.5)
    assert letters_of(cluster) == {}
    # The reader that measures the lag has codecs of its own.
    read = (cluster.reader.read(cluster.topic, number, 0, offsets.end) for number, offsets in cluster.offsets().items())
    assert sum(1 for records in read for _ in records) == 1_998


def test_a_report_waits_for_the_events_just_acknowledged(cluster, tmp_path, monkeypatch):
    """The wait is lengthened, so that a busy machine cannot outlast it."""
    monkeypatch.setattr(lag, "_CATCH_UP_SECONDS", 120)
    cluster.worker()
    with local_service(tmp_path / "front-end", **cluster.variables) as front_end:
        for count in (2, 4, 6):
            body = lines([turn(count), turn(count + 1), {"type": "tern"}])
            reply = front_end.client.post("/v1/events", content=body)
            assert (reply.json()["accepted"], reply.json()["rejected"][0]["index"]) == (2, 2)
            assert turns_in(report_of(front_end)) == count


def test_the_largest_event_gets_through_and_a_larger_one_is_refused_at_the_door(cluster):
    front_end, _ = cluster.front_end(), cluster.worker()
    cluster.wait_until_ready(front_end)
    noise = Random(0).randbytes(500_000).hex()
    reply = front_end.client.post("/v1/events", content=lines([turn(0, answer=noise, tools=[]), turn(1)])).json()
    (refusal,) = reply["rejected"]
    assert "kafka_event_bytes allows 1,000,000" in refusal["reason"]
    excess = int(refusal["reason"].split()[3].replace(",", "")) - 1_000_000
    reply = front_end.client.post("/v1/events", content=lines([turn(0, answer=noise[excess:], tools=[])]))
    assert reply.json()["accepted"] == 1
    cluster.wait_until_stored()
    assert turns_in(report_of(front_end)) == 2


def test_dead_letters_are_listed_shown_replayed_and_cleared(cluster):
    worker = cluster.worker()
    large, misspelt = lines([turn(3, answer="长" * 500_000)]), lines([turn(2, type="tern\x1b[2J")])
    with cluster.application(compression_type="gzip", max_request_size=10_000_000) as producer:
        for value in (lines([turn(1)]) + misspelt + large, b"\xff\xfe\x00\x01", b""):
            producer.send(cluster.topic, value, partition=4).get(30)
    cluster.wait_until_stored()
    assert sessions_in(cluster) == {"s1"}
    letters = letters_of(cluster)
    codes = {"4:0:1": "unknown_type", "4:0:2": "too_large", "4:1": "unreadable", "4:2": "unreadable"}
    assert {name: letter["code"] for name, letter in letters.items()} == codes
    assert 'The nearest is "turn"' in letters["4:0:1"]["reason"]
    assert letters["4:0:1"]["topic"] == cluster.topic
    assert 'canaryloop_dead_letters_total{reason="unreadable"} 2.0' in worker.client.get("/metrics").text
    listed = cluster.command("dead-letters", "list").stdout
    assert "4:0:2" in listed
    assert "\x1b" not in listed
    for name, value in (("4:0:2", large), ("4:1", b"\xff\xfe\x00\x01")):
        assert cluster.command("dead-letters", "show", name).stdout.encode(errors="surrogateescape") == value

    assert worker.stop() == 0
    cluster.worker(kafka_event_bytes=2_000_000)
    replayed = cluster.command("dead-letters", "replay", kafka_event_bytes=2_000_000)
    assert (replayed.returncode, replayed.stdout) == (1, "Replayed 1 letter. Still refused: 3.\n")
    cluster.wait_until_stored()
    assert sessions_in(cluster) == {"s1", "s3"}
    assert "No open dead letter has the id '4:0:2'" in cluster.command("dead-letters", "clear", "4:0:2").stderr
    assert cluster.command("dead-letters", "clear", "--all").stdout == "Cleared 3 letters.\n"
    assert letters_of(cluster) == {}


def test_a_replay_lets_in_no_version_past_the_workers_limit(cluster):
    worker = cluster.worker(max_versions=1)
    flood = [{"type": "nope"}, *(turn(number, version=f"req-{number}") for number in range(100, 250))]
    with cluster.application() as producer:
        for events in ([turn(1, version="v1"), turn(2, version="v2")], flood):
            producer.send(cluster.topic, lines(events), partition=0).get(30)
    cluster.wait_until_stored()
    codes = {name: letter["code"] for name, letter in letters_of(cluster).items()}
    assert codes == {"0:0:1": "too_many", "0:1": "unknown_type"}

    assert cluster.command("dead-letters", "replay").stdout == "Replayed 1 letter. Still refused: 1.\n"
    cluster.wait_until_stored()
    assert sessions_in(cluster) == {"s1"}
    (again,) = [name for name, letter in letters_of(cluster).items() if '"v2"' in letter["reason"]]

    assert worker.stop() == 0
    cluster.worker(max_versions=2)
    assert cluster.command("dead-letters", "replay", again).returncode == 0
    cluster.wait_until_stored()
    assert sessions_in(cluster) == {"s1", "s2"}


def test_records_that_were_not_delivered_are_fetched_before_their_offsets_are_passed(cluster, storer):
    records = produce(cluster, *(lines([turn(number)]) for number in range(6)))
    assert storer.store([records[1]]) == {0: 2}
    assert sessions_in(cluster) == {"s0", "s1"}
    assert storer.store([records[4]]) == {0: 5}
    assert sessions_in(cluster) == {"s0", "s1", "s2", "s3", "s4"}


def test_a_row_that_clickhouse_refuses_costs_only_itself(cluster, storer, monkeypatch):
    """No valid event is known that ClickHouse refuses, so one is spoilt on its way there."""
    monkeypatch.setattr(
        storing, "insert_rows", lambda store, rows: stored_events.insert_rows(store, rows.replace(b'"s2"', b"]"))
    )
    records = produce(cluster, lines([turn(0)]), lines([turn(1), turn(2), turn(3)]), lines([turn(4)]))
    for _ in range(2):
        assert storer.store(records) == {0: 3}
    assert sessions_in(cluster) == {"s0", "s1", "s3", "s4"}
    with closing(DeadLetters(cluster.settings)) as box:
        assert [(letter.label.id, letter.label.code) for letter in box.open()] == [("0:1", "unstorable")]


def test_with_no_worker_the_lag_is_a_backlog_and_a_front_end_runs_the_jobs(cluster):
    front_end, worker = cluster.front_end(evaluate_seconds=1), cluster.worker()
    wait_until(lambda: front_end.client.post("/v1/events", content=lines([turn(0), turn(1)])).is_success, 60)
    cluster.wait_until_stored()
    cluster.wait_until_ready(front_end)
    assert [each["code"] for each in report_of(front_end)["warnings"] if each["code"] == "backlog"] == []
    worker.stop(signal.SIGKILL)
    # Kafka's clock counts whole milliseconds.
    sending = utc_now() - timedelta(milliseconds=1)
    front_end.client.post("/v1/events", content=lines([turn(2)])).raise_for_status()
    sent = utc_now()
    rollout = {"name": "bi", "agent": "bi", "control": "a", "canary": "b"}
    assert front_end.client.post("/v1/rollouts", json=rollout).is_success

    def warnings():
        return [each["code"] for each in front_end.client.get("/v1/rollouts/bi/report").json()["warnings"]]

    wait_until(lambda: "backlog" in warnings(), 60, every=0.2)
    assert "backlog" in [each["code"] for each in report_of(front_end)["warnings"]]
    with closing(LagWatch(cluster.settings)) as watch:
        measured = watch.measure()
    assert list(measured.records.values()) == [1]
    assert sending <= measured.stored_until <= sent
    cluster.worker()
    wait_until(lambda: "backlog" not in warnings(), 60, every=0.2)
    assert turns_in(report_of(front_end)) == 3
