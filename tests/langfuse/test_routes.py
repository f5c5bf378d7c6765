"""Bodies that the installed SDK does not send: those of version 4, and bad ones."""

import gzip
import json
from itertools import product

import pytest

from tests.langfuse.sdk import sdk_for
from tests.limits.odd_values import ODD_VALUES
from tests.service.running import running_service
from tests.service.traffic import reply_to_overload, report_of, turns_in
from tests.traces.spans import START, post, request, span, trace_id

BUFFER_BYTES = 1_000_000
SCORES, EVENTS, TRACES = (f"/api/public/{route}" for route in ("scores", "ingestion", "otel/v1/traces"))


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with running_service(tmp_path_factory.mktemp("service"), buffer_bytes=BUFFER_BYTES) as running:
        yield running


def send_turns(service, agent, first):
    """Traces `first` and the next, on the control and the canary. Their session ids are their numbers."""
    spans = [
        span(
            first + n, 1, service=agent, version="ab"[n], session__id=f"{first + n}", langfuse__observation__type="span"
        )
        for n in range(2)
    ]
    assert post(service, spans).json() == {}


def score(trace, name="tone", value=1, **fields):
    return {"traceId": trace_id(trace), "name": name, "value": value} | fields


def canary(service, agent, name):
    return report_of(service, agent)["metrics"][name]["canary"]


def test_version_4_s_envelopes_are_answered_one_by_one(service):
    send_turns(service, "four", 0)
    bodies = [
        ("score-create", score(1, "user_feedback", 0), START + 2),
        ("score-create", score(1, "user_feedback", 1), START + 1),
        ("score-create", score(1, value="NaN"), START),
        ("trace-create", {"id": trace_id(1), "tags": ["vip"]}, START),
        ("generation-create", {"id": "1"}, START),
    ]
    batch = [{"id": f"e{n}", "type": kind, "body": body, "timestamp": at} for n, (kind, body, at) in enumerate(bodies)]
    reply = service.client.post(EVENTS, json={"batch": batch})
    assert reply.status_code == 207
    assert [each["id"] for each in reply.json()["successes"]] == ["e0", "e1", "e3"]
    assert [(each["id"], each["status"]) for each in reply.json()["errors"]] == [("e2", 400), ("e4", 400)]
    assert canary(service, "four", "thumbs_down") == 1


def test_one_score_alone_needs_no_id_and_may_be_gzipped(service):
    send_turns(service, "alone", 10)
    assert service.client.post(SCORES, content=gzip.compress(json.dumps(score(11)).encode())).status_code == 200
    assert service.client.post(SCORES, json=score(11, "")).status_code == 422
    assert canary(service, "alone", "score:tone") == 1


def test_a_batch_sent_again_changes_nothing(service):
    send_turns(service, "again", 20)
    batch = [score(21, value=value, id=f"again-{value}", timestamp=START + 20) for value in (0, 0.5)]
    for some in (batch, batch, batch[:1]):
        assert service.client.post(SCORES, json=some).status_code == 202
        assert canary(service, "again", "score:tone") == 0.25


@pytest.mark.parametrize("route", [SCORES, EVENTS])
@pytest.mark.parametrize(
    "body",
    [b"", b"{", b"null", b'{"batch": 1}', b"\xff\xfe", b"[" * 100_000, b"9" * 5000, gzip.compress(b"[]")[:-9]],
    ids=lambda body: repr(body[:2]),
)
def test_an_unreadable_body_is_told_why(service, route, body):
    reply = service.client.post(route, content=body)
    assert (reply.status_code, list(reply.json())) == (422, ["detail"])


@pytest.mark.slow
def test_no_value_of_any_field_fails_a_request_or_stops_the_reports(service):
    send_turns(service, "odd", 30)
    fields = ("id", "name", "value", "comment", "timestamp", "dataType", "environment", "datasetRunId")
    aims = ("traceId", "observationId", "sessionId")
    for value in ODD_VALUES:
        batch = [score(31, name) | {key: value} for name, key in product(("tone", "vote", "correction"), fields)]
        batch += [value, *({"name": "tone", "value": 1, key: value} for key in aims), score(31, "sound")]
        events = [{"type": "score-create", "body": each} for each in batch]
        events += [{"type": "score-create", "body": {}} | {key: value} for key in ("id", "type", "timestamp")]
        assert service.client.post(SCORES, content=json.dumps(batch)).status_code == 207, value
        assert service.client.post(EVENTS, content=json.dumps({"batch": events})).status_code == 207, value
    assert canary(service, "odd", "score:sound") == 1


def test_no_value_of_an_observation_s_attribute_fails_a_request_or_costs_its_turn(service):
    send_turns(service, "observed", 40)
    keys = ("input", "output", "usage_details", "cost_details", "level", "status_message", "metadata.scenario")
    spans = [
        span(
            100 + number, 1, service="observed", langfuse__observation__type=kind,
            **{f"langfuse.observation.{key}": value if isinstance(value, str) else json.dumps(value) for key in keys},
        )
        for number, (kind, value) in enumerate(product(("span", "generation", "tool"), ODD_VALUES))
    ]  # fmt: skip
    reply = service.client.post(TRACES, content=request(spans), headers={"Content-Type": "application/json"})
    assert (reply.status_code, reply.json()) == (200, {})
    assert turns_in(report_of(service, "observed")) == 2 + len(spans)


@pytest.mark.parametrize("key", ["id", "name", "sessionId"])
def test_a_label_that_is_too_long_is_refused_alone(service, key):
    batch = [{"sessionId": "s", "name": "tone", "value": 1} | {key: "长" * 100_000}, score(51)]
    reply = service.client.post(SCORES, content=json.dumps(batch, ensure_ascii=False))
    assert (reply.status_code, reply.json()["accepted"]) == (207, 1)
    assert f"Its {key} is over" in reply.json()["errors"][0]["message"]


def test_overload_has_a_status_that_the_sdk_retries(service):
    batch = [score(60)] * 10
    assert service.client.post(SCORES, content=b" " * 2 * BUFFER_BYTES).status_code == 413
    assert reply_to_overload(service, BUFFER_BYTES, lambda: service.client.post(SCORES, json=batch)).status_code == 503
    assert service.client.post(SCORES, json=batch).status_code == 202


def test_the_sdk_deletes_a_score_by_an_id_of_any_shape(service):
    send_turns(service, "cleared", 70)
    scores = [score(70, "user-feedback", 0), score(71, "user-feedback", 0, id="消息/71 vote")]
    assert service.client.post(SCORES, json=scores).status_code == 202
    assert canary(service, "cleared", "thumbs_down") == 1
    with sdk_for(service) as sdk:
        for score_id in ("消息/71 vote", "unknown"):
            sdk.api.scores.delete(score_id)
    assert canary(service, "cleared", "thumbs_down") == 0
    assert service.client.delete(f"{SCORES}/{'x' * 1001}").status_code == 422
