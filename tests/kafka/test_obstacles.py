"""What is done to the topics while workers run, and records that are costly to refuse."""

import signal
import threading
from contextlib import closing, contextmanager
from itertools import count
from random import Random
from types import SimpleNamespace

import pytest
from kafka import KafkaAdminClient
from kafka.producer.future import FutureRecordMetadata

from canaryloop.streams.kafka import producer as producing
from canaryloop.streams.kafka.dead_letters import DeadLetters
from canaryloop.streams.kafka.lag import LagWatch
from canaryloop.streams.kafka.storing import Storer
from tests.kafka.records import produce, sessions_in
from tests.service.running import wait_until
from tests.service.traffic import lines, turn

pytestmark = pytest.mark.kafka


class NotUtf8(str):
    def encode(self, *arguments):
        return b"\xff\xfe"


def administering(cluster):
    return closing(KafkaAdminClient(bootstrap_servers=cluster.broker.address()))


@contextmanager
def impatient_storer(cluster):
    """A storer that raises where a worker's would try again."""
    stopped = threading.Event()
    stopped.wait = lambda seconds: True
    with closing(Storer(cluster.store, cluster.settings, stopped)) as storer:
        yield storer


def test_a_flood_of_dead_letters_is_written_at_the_first_attempt(cluster, monkeypatch):
    """The producer's clock is made to show 10 ms for each letter, so that the flood takes several of its timeouts."""
    records, ticks, waits = produce(cluster, *[b"{}\n" * 100] * 400), count(step=0.01), []
    wait_for_record = FutureRecordMetadata.get
    monkeypatch.setattr(producing, "TIMEOUT_SECONDS", 100)
    monkeypatch.setattr(producing, "time", SimpleNamespace(monotonic=lambda: next(ticks)))
    monkeypatch.setattr(
        FutureRecordMetadata, "get", lambda sent, wait: waits.append(wait) or wait_for_record(sent, wait)
    )
    with impatient_storer(cluster) as storer:
        assert storer.store(records) == {0: 400}
    assert min(waits) > 50
    assert cluster.reader.offsets(f"{cluster.topic}-dead")[0].end == 40_000


def test_a_letter_is_cut_to_fit_a_topic_that_takes_less(cluster):
    topic = {"num_partitions": 1, "replication_factor": 1, "configs": {"max.message.bytes": "10000"}}
    with administering(cluster) as admin:
        admin.create_topics({f"{cluster.topic}-dead": topic})
    values = [Random(size).randbytes(size).hex().encode() for size in (100_000, 3_000, 3_001, 10)]
    with impatient_storer(cluster) as storer:
        assert storer.store(produce(cluster, *values)) == {0: 4}
    with closing(DeadLetters(cluster.settings)) as box:
        assert sorted(map(box.value, box.open())) == sorted(values)


def test_a_header_whose_name_is_not_utf8_stops_neither_the_lag_nor_the_worker(cluster):
    with cluster.application(linger_ms=200) as producer:
        for number, partition in enumerate((0, 0, 0, 1)):
            headers = [(NotUtf8("ab"), b"x")] if number % 2 else []
            producer.send(cluster.topic, lines([turn(number)]), partition=partition, headers=headers)
        producer.flush()
    with closing(LagWatch(cluster.settings)) as watch:
        assert watch.measure().records == {0: 3, 1: 1}
    worker = cluster.worker()
    cluster.wait_until_stored()
    assert sessions_in(cluster) == {"s0", "s1", "s2", "s3"}
    produce(cluster, lines([turn(4)]))
    cluster.wait_until_stored()
    assert ("s4" in sessions_in(cluster), worker.stop()) == (True, 0)


def test_a_topic_that_is_made_again_under_a_worker_loses_none_of_its_new_records(cluster):
    worker = cluster.worker()
    produce(cluster, *(lines([turn(number)]) for number in range(5)))
    cluster.wait_until_stored()
    worker.send_signal(signal.SIGSTOP)
    with administering(cluster) as admin:
        admin.delete_topics([cluster.topic])
        wait_until(lambda: cluster.topic not in admin.list_topics())
    produce(cluster, *(lines([turn(number)]) for number in range(5, 13)))
    worker.send_signal(signal.SIGCONT)
    worker.wait_for("was deleted and made again")
    assert worker.wait() == 2
    cluster.worker()
    cluster.wait_until_stored()
    assert sessions_in(cluster) == {f"s{number}" for number in range(13)}
