"""From stored observations and scores to events."""

import json
from datetime import timedelta
from itertools import permutations

import pytest

from canaryloop.clock import utc_now
from canaryloop.ingest.sdks.langfuse.scores import ScoreReader
from canaryloop.settings import Settings
from canaryloop.store.events import insert_rows
from tests.support import empty, rows
from tests.traces.assembling import HASTY, send, work
from tests.traces.spans import START, span, trace_id


def observation(number=1, parent=None, kind="span", **values):
    return span(0, number, parent, **{"service": None, "version": None} | values, langfuse__observation__type=kind)


def score_rows(value, arrival=0, **aim):
    score = {"id": "one", "name": "tone", "value": value, "timestamp": START + 20} | aim
    return (
        ScoreReader(Settings()).read_scores(json.dumps([score]).encode(), utc_now() + timedelta(minutes=arrival)).rows
    )


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({}, ("span", "r1")),
        ({"service": "unknown_service:python"}, ("span", "r1")),
        ({"service": "web", "langfuse__version": "v1"}, ("web", "v1")),
        ({"service": "web", "langfuse__trace__name": "chat"}, ("chat", "r1")),
        (
            {
                "langfuse__trace__name": "chat",
                "langfuse__version": "v1",
                "langfuse__trace__metadata__agent": '"导购"',
                "langfuse__trace__metadata__agent_version": '"1.10"',
            },
            ("导购", "1.10"),
        ),
    ],
)
def test_the_agent_and_the_version_are_found_in_the_manual_s_order(store, values, named):
    send(store, observation(langfuse__release="r1", **values))
    work(store)
    assert rows(store, "SELECT agent, version FROM turns FINAL") == [named]


def test_metadata_and_a_retriever_give_labels_and_evidence(store):
    labels = {"scenario": '"退款"', "user_role": '"vip"', "canaryloop.attributes.plan": '"pro"'}
    metadata = {f"langfuse.trace.metadata.{key}": value for key, value in labels.items()}
    found = json.dumps([{"page_content": "七天无理由"}])
    send(store, observation(langfuse__release="r1", langfuse__environment="production", **metadata))
    send(store, observation(2, 1, "retriever", langfuse__observation__output=found))
    work(store)
    assert rows(store, "SELECT scenario, user_role, attributes, evidence FROM events") == [
        ("退款", "vip", {"environment": "production", "plan": "pro"}, ["七天无理由"])
    ]


@pytest.mark.slow
def test_the_update_that_reached_a_front_end_last_stands_in_any_order_of_storing(store):
    updates = [score_rows(value, arrival, traceId=trace_id(0)) for arrival, value in enumerate((1, 0, 0.5))]
    for order in permutations(updates):
        empty(store)
        send(store, observation(langfuse__release="r1"))
        for update in order:
            insert_rows(store, update)
            work(store)
        assert rows(store, "SELECT scores.value FROM turns FINAL") == [([0.5],)]


def test_a_session_s_scores_follow_its_turn_to_the_agent_that_a_late_root_names(store):
    for arrival, value in enumerate((1, 0.5)):
        insert_rows(store, score_rows(value, arrival, sessionId="s"))
    send(store, observation(2, 1, "generation", service="early", session__id="s", langfuse__release="r1"))
    work(store, HASTY)
    assert rows(store, "SELECT agent, scores.value FROM turns FINAL") == [("early", [0.5])]
    send(store, observation(langfuse__trace__name="late", langfuse__release="r1"))
    work(store, HASTY)
    assert rows(store, "SELECT agent, scores.value FROM turns FINAL") == [("late", [0.5])]
    assert rows(store, "SELECT DISTINCT agent FROM events") == [("late",)]
