"""What the Langfuse SDK sends goes through Kafka as events do."""

from uuid import UUID

import pytest

from tests.langfuse.sdk import sdk_for, send_turn
from tests.langsmith.runs import halves, uuid
from tests.service.running import wait_until
from tests.service.traffic import report_of, turns_in

pytestmark = pytest.mark.kafka


def test_traces_and_scores_that_reach_different_front_ends_are_joined(cluster):
    one, other = cluster.front_end(), cluster.front_end(kafka_event_bytes=10_000)
    with sdk_for(other) as sdk:
        trace_id = sdk.create_trace_id()
        for value in (1, 0):
            sdk.create_score(trace_id=trace_id, name="user_feedback", value=value, comment="长" * 50_000)
        sdk.create_score(session_id="会话", name="quality", value=0.5)
    with sdk_for(one) as sdk:
        send_turn(sdk, "shop", "a")
        send_turn(sdk, "shop", "b", "会话", trace_id)
    assert cluster.rows("SELECT count() FROM spans") == [(0,)]

    cluster.worker()
    cluster.wait_until_stored()
    wait_until(lambda: cluster.rows("SELECT uniqExact(content) FROM events WHERE type != 'turn'") == [(3,)], 60, 0.2)
    wait_until(lambda: cluster.rows("SELECT count(), sum(reactions) FROM turns FINAL") == [(2, 3)], 60, 0.2)
    report = report_of(one, "shop", maturity_minutes=0)
    assert turns_in(report) == 2
    assert [report["metrics"][name]["canary"] for name in ("thumbs_up", "thumbs_down", "score:quality")] == [0, 1, 0.5]


def test_a_deletion_and_langsmith_s_runs_and_updates_go_through_kafka_too(cluster):
    one, other = cluster.front_end(), cluster.front_end()
    (post, patch), vote = halves(1), {"id": uuid(9), "run_id": uuid(1), "key": "vote", "score": 0}
    handoff = {"id": "mistake", "traceId": UUID(int=1).hex, "name": "handoff", "value": 1}
    one.client.post("/runs/batch", json={"patch": [patch]}).raise_for_status()
    other.client.post("/runs/batch", json={"post": [post]}).raise_for_status()
    one.client.post("/feedback", json=vote).raise_for_status()
    one.client.post("/api/public/scores", json=handoff).raise_for_status()
    cluster.worker()
    signs = "SELECT thumbs_up, thumbs_down, handoff FROM turns FINAL"
    wait_until(lambda: cluster.rows(signs) == [(0, 1, 1)], 60, 0.2)

    other.client.patch(f"/feedback/{uuid(9)}", json={"score": 1}).raise_for_status()
    with sdk_for(other) as sdk:
        sdk.api.scores.delete("mistake")
    wait_until(lambda: cluster.rows(signs) == [(1, 0, 0)], 60, 0.2)
