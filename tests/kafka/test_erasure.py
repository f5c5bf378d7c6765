"""An erasure through a front end, beside workers that then read the topic again."""

import pytest

from tests.kafka.records import letters_of, sessions_in
from tests.retention.scene import SESSION, USER, WORD, tables_with
from tests.retention.served import HERS, OTHERS, her_item, send
from tests.service.running import wait_until
from tests.service.traffic import lines, turn

pytestmark = pytest.mark.kafka


def test_neither_a_new_group_nor_a_direct_record_brings_an_erased_user_back(cluster):
    front_end, worker = cluster.front_end(), cluster.worker()
    cluster.wait_until_ready(front_end)
    send(front_end, OTHERS + HERS)
    her_item(front_end)
    assert front_end.client.delete(f"/v1/users/{USER}", timeout=300).json()["sessions"] == 1
    with cluster.application() as producer:
        producer.send(cluster.topic, lines(HERS), partition=0).get(30)
    cluster.wait_until_stored()
    worker.stop()
    assert tables_with(cluster.store, [USER, WORD, SESSION]) == set()
    with cluster.store.connection() as connection:
        connection.execute("TRUNCATE TABLE events")
    cluster.worker(kafka_group=f"{cluster.settings.kafka_group}-again")
    wait_until(lambda: cluster.rows("SELECT uniqExact(content) FROM events")[0][0] >= len(OTHERS), 120, 0.2)
    assert tables_with(cluster.store, [USER, WORD, SESSION]) == set()


def test_a_replay_of_dead_letters_brings_no_erased_session_back(cluster):
    worker = cluster.worker()
    too_large = [event | {"answer": "长" * 500_000} for event in (HERS[0], turn(1))]
    with cluster.application(compression_type="gzip", max_request_size=10_000_000) as producer:
        for event in too_large:
            producer.send(cluster.topic, lines([event]), partition=0).get(30)
    cluster.wait_until_stored()
    assert [letter["code"] for letter in letters_of(cluster).values()] == ["too_large"] * 2
    assert worker.stop() == 0
    erased = cluster.command("erase", "--session", SESSION, "--agent", "bi")
    assert erased.returncode == 0, erased.stderr

    cluster.worker(kafka_event_bytes=2_000_000)
    replayed = cluster.command("dead-letters", "replay", kafka_event_bytes=2_000_000)
    assert replayed.returncode == 0, replayed.stdout + replayed.stderr
    cluster.wait_until_stored()
    assert (sessions_in(cluster), letters_of(cluster)) == ({"s1"}, {})
    assert tables_with(cluster.store, [USER, WORD, SESSION]) == set()
