"""A call of a model counts whether or not it succeeded, and whatever its span leaves out."""

import json
from random import Random

import pytest
from fastapi.testclient import TestClient

from tests.frameworks.receiver import application
from tests.traces.assembling import send
from tests.traces.spans import agent, chat, said, span, tool
from tests.traces.test_turns import fields, trace_of

SESSIONS = 300


@pytest.mark.parametrize(
    "values",
    [
        {"gen_ai.request.model": "gpt-4o"},
        {"gen_ai.request.model": "gpt-4o", "gen_ai.operation.name": "stream"},
        {"gen_ai.system": "openai"},
        {"llm.model_name": "gpt-4o"},
        {"app.model": "gpt-4o"},
    ],
)
def test_a_failed_call_with_no_known_operation_and_no_usage_is_a_failed_turn(values):
    options = {"of": "error", "otlp_names": {"model": ["app.model"]}}
    assert fields(span(0, 1, error="429", **values), **options) == ("429",)
    assert fields(span(0, 1), span(0, 2, 1, error__type="Timeout", **values), **options) == ("Timeout",)


def test_a_stream_with_no_operation_and_no_usage_is_a_turn_that_did_not_fail():
    assert fields(span(0, 1, gen_ai__system="openai", gen_ai__request__model="gpt-4o"), of="error") == ("",)


@pytest.mark.parametrize(
    "made",
    [
        span(0, 1, error="429", gen_ai__request__model="text-embedding-3-small"),
        span(0, 1, error="429", gen_ai__request__model="gpt-4o", gen_ai__operation__name="create_agent"),
        span(0, 1, gen_ai__request__model="gpt-4o"),
    ],
    ids=["embedding", "setup", "label"],
)
def test_other_spans_that_name_a_model_make_no_turn(made):
    assert trace_of(made) is None


def answering(number, text, **values):
    return chat(0, number, at=(number, number + 1), gen_ai__output__messages=said("assistant", text), **values)


def failing(number, parent=1):
    return chat(0, number, parent, (number, number + 0.5), tokens=(), error="429")


@pytest.mark.parametrize(
    ("spans", "error"),
    [
        ([agent(0), failing(2)], "429"),
        ([agent(0), agent(0, 2, 1, (1, 9), gen_ai__agent__name="triage", error="Too many turns")], "Too many turns"),
        ([agent(0, canaryloop__answer="Sorry."), answering(2, "refunds"), failing(3)], "429"),
        ([agent(0), failing(2), answering(3, "In Lyon.")], ""),
        ([agent(0, canaryloop__answer="In Lyon."), answering(2, "In Lyon.\n"), failing(3)], ""),
        ([agent(0), tool(0, 3, "summarise"), failing(4, parent=3)], ""),
        ([agent(0), answering(2, "refunds"), failing(3)], "429"),
        ([agent(0, canaryloop__answer="Sorry, no refunds for now."), answering(2, "refunds"), failing(3)], "429"),
        ([agent(0, canaryloop__answer="It is in Lyon. [1]"), answering(2, "It is in Lyon."), failing(3)], ""),
        ([agent(0, canaryloop__answer="在里昂。"), answering(2, json.dumps({"reply": "在里昂。"})), failing(3)], ""),
        ([agent(0), chat(0, 2), failing(11)], ""),
        ([span(0, 1), chat(0, 2), failing(11)], ""),
        ([span(0, 1), agent(0, 2, 1), chat(0, 3, 2), agent(0, 4, 1, (11, 13), error="429"), failing(12, 4)], ""),
        ([agent(0), answering(11, "refunds"), failing(13)], "429"),
        ([span(0, 1, gen_ai__system="openai", gen_ai__request__model="gpt-4o"), failing(2)], "429"),
    ],
    ids=[
        *("caught", "inner-agent", "apology", "retried", "title", "within-a-tool", "after-a-router"),
        *("apology-with-the-router-s-word", "title-after-a-citation", "title-after-json", "background-call"),
        *("background-call-of-a-server", "background-agent", "stream-that-outlives-its-root", "labelled-root"),
    ],
)
def test_a_turn_fails_with_its_last_call_of_a_model_unless_another_wrote_the_answer(spans, error):
    assert fields(*spans, of="error") == (error,)


def older_openllmetry_call(number, version, fails):
    values = {
        "llm.request.type": "chat",
        "gen_ai.system": "openai",
        "gen_ai.request.model": "gpt-4o-mini",
        "gen_ai.prompt.0.role": "user",
        "gen_ai.prompt.0.content": f"Where is parcel {number}?",
        "traceloop.association.properties.session_id": f"s{number}",
        "traceloop.association.properties.user_id": f"u{number}",
    }
    if not fails:
        usage = {"gen_ai.usage.prompt_tokens": 1000, "gen_ai.usage.completion_tokens": 40}
        values |= usage | {"gen_ai.completion.0.role": "assistant", "gen_ai.completion.0.content": "In Lyon."}
    return span(number, 1, at=(number, number + 1), version=version, error="429" if fails else None, **values)


@pytest.mark.parametrize(("failing_share", "is_rolled_back"), [(0.31, True), (0.01, False)])
def test_an_older_openllmetry_canary_is_rolled_back_if_its_calls_fail(store, failing_share, is_rolled_back):
    calls = []
    for version, share in (("a", 0.01), ("b", failing_share)):
        failed = Random(version).sample(range(SESSIONS), round(share * SESSIONS))
        calls += [older_openllmetry_call(2 * n + (version == "b"), version, n in failed) for n in range(SESSIONS)]
    send(store, *calls)
    with application(store) as app, TestClient(app, "http://127.0.0.1") as client:
        report = client.get("/v1/compare", params={"agent": "shop", "control": "a", "canary": "b"}).json()
    assert report["metrics"]["error"]["canary"] == pytest.approx(failing_share)
    assert (report["verdict"] == "rollback") is is_rolled_back
