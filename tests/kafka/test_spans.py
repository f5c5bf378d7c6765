"""Spans go through Kafka as events do."""

import pytest

from tests.service.running import wait_until
from tests.service.traffic import lines, report_of, turn, turns_in
from tests.traces.spans import agent, evaluation, post, whole_turn

pytestmark = pytest.mark.kafka


def test_traces_that_are_split_over_front_ends_become_turns(cluster):
    one, other = cluster.front_end(), cluster.front_end(kafka_event_bytes=10_000)
    spans = [each for number in range(20) for each in whole_turn(number)]
    long = agent(20, session__id="long", input__value="长" * 50_000)
    for front_end, items in (
        (one, [evaluation("tone", 0.5, response="r1")]),
        (one, spans[::2]),
        (other, [*spans[1::2], long]),
        (other, spans[:7]),
    ):
        reply = post(front_end, items)
        assert (reply.status_code, reply.json()) == (200, {})
    assert one.client.post("/v1/events", content=lines([turn(100, "shop")])).status_code == 200
    assert cluster.rows("SELECT count() FROM spans") == [(0,)]

    cluster.worker()
    cluster.wait_until_stored()
    wait_until(lambda: cluster.rows("SELECT count() FROM turns FINAL") == [(22,)], 60, every=0.2)
    report = report_of(other, "shop")
    assert (turns_in(report), report["metrics"]["steps"]["canary"]) == (22, 1)
    assert report["metrics"]["score:tone"]["canary"] == 0.5
    assert cluster.rows("SELECT DISTINCT right(question, 5) FROM events WHERE session_id = 'long'") == [("[cut]",)]
