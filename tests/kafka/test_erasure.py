"""An erasure through a front end, beside workers that then read the topic again."""

import pytest

from canaryloop.store.opening import open_store
from tests.retention.scene import SESSION, USER, WORD, tables_with
from tests.retention.test_service import HERS, OTHERS, her_item, send
from tests.service.running import wait_until
from tests.service.traffic import lines

pytestmark = pytest.mark.kafka


def test_neither_a_new_group_nor_a_direct_record_brings_an_erased_user_back(cluster):
    front_end, worker = cluster.front_end(), cluster.worker()
    wait_until(lambda: front_end.client.get("/readyz").status_code == 200, 60)
    send(front_end, OTHERS + HERS)
    her_item(front_end)
    assert front_end.client.delete(f"/v1/users/{USER}", timeout=300).json()["sessions"] == 1
    with cluster.application() as producer:
        producer.send(cluster.topic, lines(HERS), partition=0).get(30)
    cluster.wait_until_stored()
    worker.stop()
    with open_store(cluster.settings) as store:
        assert tables_with(store, [USER, WORD, SESSION]) == set()
        with store.connection() as connection:
            connection.execute("TRUNCATE TABLE events")
        cluster.worker(kafka_group=f"{cluster.settings.kafka_group}-again")
        wait_until(lambda: cluster.rows("SELECT uniqExact(content) FROM events")[0][0] >= len(OTHERS), 120, 0.5)
        assert tables_with(store, [USER, WORD, SESSION]) == set()
