"""Nothing that we write to Kafka holds a personal value. What applications write there is theirs."""

import gzip
from contextlib import closing

import pytest

from canaryloop.streams.kafka.dead_letters import DeadLetters
from tests.planted import ROUTES, SETTINGS, TEXT, VALUES, WORD, all_tables, found_in, full_turn, send_by_every_route
from tests.service.running import wait_until
from tests.service.traffic import lines

pytestmark = pytest.mark.kafka


def text_of(cluster, topic):
    spans = cluster.reader.offsets(topic).items()
    records = [each for number, span in spans for each in cluster.reader.read(topic, number, 0, span.end)]
    return repr([(each.key, each.value, each.headers) for each in records])


def test_no_value_is_in_a_topic_a_table_or_a_log(cluster, tmp_path):
    front_end, worker = cluster.front_end(**SETTINGS), cluster.worker(**SETTINGS)
    cluster.wait_until_ready(front_end)
    send_by_every_route(front_end, tmp_path)
    written = {"topic": text_of(cluster, cluster.topic)}
    in_gbk = lines([full_turn("gbk")]).decode().encode("gbk")
    with cluster.application() as producer:
        for value in (
            lines([full_turn("refused", latency_ms=TEXT), full_turn("direct")]),
            gzip.compress(lines([full_turn("misspelt", type="tern")])),
            TEXT.encode(),
            in_gbk,
        ):
            producer.send(cluster.topic, value, partition=0).get(30)
    cluster.wait_until_stored()
    wait_until(lambda: cluster.rows("SELECT count() FROM turns FINAL") == [(len(ROUTES) + 1,)], 90, every=0.2)
    written |= all_tables(cluster.store) | {"letters": text_of(cluster, f"{cluster.topic}-dead")}
    written |= {"front end": front_end.log.read_text(), "worker": worker.log.read_text()}
    assert found_in(written) == set()
    assert {"topic", "letters", "events", "spans", "worker"} <= {place for place, _ in found_in(written, [WORD])}
    assert cluster.rows("SELECT uniqExact(question) FROM events WHERE type = 'turn'") == [(1,)]
    with closing(DeadLetters(cluster.settings)) as box:
        values = [box.value(letter) for letter in box.open()]
    # What could not be redacted is read from its origin.
    assert [value.strip() for value in values if VALUES[0].encode() in value] == [in_gbk.strip()]
