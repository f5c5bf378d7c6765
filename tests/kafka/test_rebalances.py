"""A worker outlives any change of its group, and no event is lost to one."""

import asyncio
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from faust.types import TP
from kafka import KafkaConsumer
from kafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor

from canaryloop.streams.kafka.worker import _create_app
from tests.kafka.cluster import Cluster, Load
from tests.kafka.records import produce, sessions_in
from tests.service.running import wait_until
from tests.service.traffic import lines, turn
from tests.store.relay import relay

pytestmark = pytest.mark.kafka

JOINS = int(os.environ.get("KAFKA_JOINS", "3"))
TURNS_A_REQUEST = 20


@pytest.fixture
def one_partition(tmp_path, broker, clickhouse):
    with Cluster(tmp_path, broker, clickhouse.url("test_one_partition"), kafka_partitions=1) as cluster:
        cluster.offsets()
        yield cluster


@contextmanager
def rival(cluster):
    """Hold the only partition during the block, as a member that commits nothing. Its name sorts before a worker's."""
    consumer = KafkaConsumer(
        cluster.topic,
        bootstrap_servers=cluster.broker.address(),
        group_id=cluster.settings.kafka_group,
        client_id="a-rival",
        partition_assignment_strategy=[RoundRobinPartitionAssignor],
        enable_auto_commit=False,
        heartbeat_interval_ms=200,
        # The topic is brand new. A member that joins before it shows would otherwise look again only after minutes.
        metadata_max_age_ms=1000,
    )
    holding, done = threading.Event(), threading.Event()

    def poll():
        while not done.is_set():
            consumer.poll(100)
            if consumer.assignment():
                holding.set()

    with closing(consumer), ThreadPoolExecutor(1) as pool:
        polling = pool.submit(poll)
        try:
            assert holding.wait(90), polling.exception() if polling.done() else "The rival got no partition."
            yield
        finally:
            done.set()
        polling.result()


def test_a_worker_loses_the_partition_of_the_batch_that_it_is_storing(one_partition, clickhouse):
    cluster, inserting, rebalanced = one_partition, threading.Event(), threading.Event()

    def hold_insert(data):
        if b"held-up" in data:
            inserting.set()
            rebalanced.wait(100)

    with relay(clickhouse.port, on_request=hold_insert) as port:
        worker = cluster.worker(clickhouse_url=clickhouse.url("test_one_partition", port=port))
        produce(cluster, lines([turn(0, session_id="held-up")]))
        assert inserting.wait(90)
        with rival(cluster):
            rebalanced.set()
            wait_until(lambda: worker.consumed() == 1, 60, 0.1)
            produce(cluster, lines([turn(1)]))
        wait_until(lambda: worker.process.poll() is not None or cluster.offsets()[0].committed == 2, 120, 0.2)
        assert worker.stop() == 0, worker.log.read_text()
    assert sessions_in(cluster) == {"held-up", "s1"}


def test_no_step_of_faust_s_fails_on_a_partition_that_has_gone(one_partition, tmp_path):
    """Faust decides on each of these steps in one thread, while the other may be changing the assignment."""
    cluster = one_partition
    gone = TP(cluster.topic, 0)

    async def take_steps():
        app, joined = _create_app(cluster.settings, str(tmp_path)), asyncio.Event()

        @app.agent(app.topic(cluster.topic), name="ignore")
        async def ignore(stream):
            async for _ in stream:
                pass

        @app.on_rebalance_complete.connect
        async def announce(*arguments, **keywords):
            joined.set()

        await app.start()
        try:
            await joined.wait()
            assert app.consumer.assignment() == set()
            assert not await app.consumer.commit_offsets({gone: 1})
            await app.consumer.perform_seek()
            app.consumer.highwater(gone)
            app.consumer.verify_event_path(time.monotonic(), gone)
            assert app.crash_reason is None
        finally:
            await app.stop()

    with rival(cluster):
        asyncio.run(take_steps())


@pytest.mark.timeout(300 + 60 * JOINS)
def test_workers_join_and_leave_again_and_again_under_load(cluster):
    """No turn is sent twice, so that a copy cannot make up for a lost one."""
    front_end, first = cluster.front_end(), cluster.worker()
    done = threading.Event()

    def send():
        sent = 0
        while not done.is_set():
            starts = range(sent, sent + 10 * TURNS_A_REQUEST, TURNS_A_REQUEST)
            bodies = [lines(turn(at + each) for each in range(TURNS_A_REQUEST)) for at in starts]
            with Load(bodies, front_end.url, every=0.03):
                sent = starts.stop
        return sent

    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(send)
        try:
            for number in range(JOINS):
                second = cluster.worker()
                # Every other one leaves at once, while the first may still be taking up its new partitions.
                if number % 2 == 0:
                    wait_until(second.consumed, 120, 0.1)
                assert second.stop() == 0, second.log.read_text()
                assert first.process.poll() is None, first.log.read_text()
        finally:
            done.set()
    cluster.wait_until_stored()
    assert sessions_in(cluster) == {f"s{number}" for number in range(sending.result())}
    assert first.stop() == 0
    assert "Traceback" not in first.log.read_text()
    assert "Starting..." not in first.log.read_text(), "Faust's own notices are in the log"
