"""Only the events of committed transactions count."""

import threading
from contextlib import closing, contextmanager
from uuid import uuid4

import pytest

from canaryloop.clock import utc_now
from canaryloop.streams.kafka.lag import LagWatch
from canaryloop.streams.kafka.storing import Storer
from tests.kafka.records import letters_of, produce, sessions_in
from tests.service.running import wait_until
from tests.service.traffic import lines, turn

pytestmark = pytest.mark.kafka


@contextmanager
def transaction(cluster, *values, commit):
    """Write values to partition 0 in a transaction that is open during the block, and wait for its marker."""
    with cluster.application(transactional_id=uuid4().hex) as producer:
        producer.init_transactions()
        producer.begin_transaction()
        for value in values:
            producer.send(cluster.topic, value, partition=0).get(60)
        yield
        end = cluster.offsets()[0].end
        producer.commit_transaction() if commit else producer.abort_transaction()
    wait_until(lambda: cluster.offsets()[0].stable > end, 60, 0.05)


def write(cluster, *numbers, commit):
    with transaction(cluster, *(lines([turn(number)]) for number in numbers), commit=commit):
        pass


@pytest.fixture
def storer(cluster):
    with closing(Storer(cluster.store, cluster.settings, threading.Event())) as made:
        yield made


@pytest.fixture
def watch(cluster):
    with closing(LagWatch(cluster.settings)) as made:
        yield made


def test_a_worker_stores_no_aborted_event_and_commits_past_it(cluster):
    worker = cluster.worker()
    write(cluster, 0, 1, commit=False)
    write(cluster, 2, commit=True)
    with transaction(cluster, lines([turn(3)]), b"no event", commit=False):
        with cluster.application() as producer:
            producer.send(cluster.topic, lines([turn(4)]), partition=0).get(60)
            # The worker is at work while the transaction is open.
            producer.send(cluster.topic, lines([turn(5)]), partition=1).get(60)
        wait_until(lambda: "s5" in sessions_in(cluster), 60, 0.1)
    write(cluster, 6, commit=False)
    cluster.wait_until_stored()
    assert (sessions_in(cluster), letters_of(cluster)) == ({"s2", "s4", "s5"}, {})
    assert worker.stop() == 0


def test_the_records_that_faust_skipped_are_fetched_without_the_aborted_ones(cluster, storer):
    for number in range(6):
        write(cluster, number, commit=number % 2 == 0)
    records = list(cluster.reader.read(cluster.topic, 0, 0, 12))
    assert [record.offset for record in records] == [0, 4, 8]
    assert storer.store(records[1:]) == {0: 9}
    assert cluster.rows("SELECT session_id FROM events ORDER BY 1") == [("s0",), ("s2",), ("s4",)]


def test_catching_up_passes_aborted_records_and_stops_at_an_open_transaction(cluster, storer):
    write(cluster, 0, commit=True)
    write(cluster, 1, commit=False)
    with transaction(cluster, lines([turn(2)]), commit=True):
        assert (storer.catch_up(0), sessions_in(cluster)) == ({0: 4}, {"s0"})
    assert (storer.catch_up(0), sessions_in(cluster)) == ({0: 6}, {"s0", "s2"})


def test_markers_and_aborted_records_are_no_lag(cluster, watch):
    write(cluster, 0, 1, commit=False)
    lag = watch.measure()
    assert (lag.records, lag.stored_until, lag.readable, lag.uncommitted) == ({}, lag.measured, set(), {0})
    (record,) = produce(cluster, lines([turn(2)]))
    assert watch.measure().stored_until == record.time


def test_an_open_transaction_is_lag_until_it_is_aborted(cluster, watch):
    with transaction(cluster, lines([turn(0)]), commit=False):
        opened = utc_now()
        lag = watch.measure()
        assert lag.stored_until < opened
        # A worker can do nothing about it, so it must not take itself for stuck.
        assert (lag.records, lag.readable, lag.uncommitted) == ({0: 1}, set(), set())
    lag = watch.measure()
    assert (lag.records, lag.stored_until) == ({}, lag.measured)
