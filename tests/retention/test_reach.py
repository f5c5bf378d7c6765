"""A removal takes all that is its own, and nothing of another agent or user."""

import json
from datetime import timedelta

import pytest

from canaryloop.clock import utc_now
from canaryloop.ingest.one_agent import marked
from canaryloop.ingest.sdks.langfuse.scores import ScoreReader
from canaryloop.ingest.traces.reader import SpanReader
from canaryloop.notifications.outbox import read_pending
from canaryloop.retention import sweep
from canaryloop.retention.expiry import expire_numbers
from canaryloop.retention.service import RetentionService
from canaryloop.settings import Settings
from canaryloop.store.events import insert_rows
from canaryloop.store.tombstones import sieve_of
from tests.analysis.given import NOW, START, feedback, signal, turn
from tests.retention.expiring import DAY, expire
from tests.retention.scene import SESSION, USER, WORD, retention, set_scene, tables_with, time_to_last_sweep
from tests.support import rows
from tests.traces import spans
from tests.traces.assembling import send, work

HERS = {"session__id": SESSION, "user__id": USER}


@pytest.fixture(autouse=True)
def no_tombstones_remembered(store):
    sieve_of(store).look_again()


def erase(office, subject="user"):
    retention(office).erase(subject, {"user": USER, "session": SESSION}[subject], "bi", "dpo")


def send_for(store, token, *items):
    export = SpanReader(Settings()).read(spans.signal_of(items), spans.request(items), utc_now(), is_json=True)
    insert_rows(store, marked(export.rows, token))


def score_session(store, words, token=None):
    named = {"id": words, "name": words.replace(WORD, "hers"), "comment": words}
    score = named | {"value": 0.5, "sessionId": SESSION, "timestamp": START.isoformat()}
    insert_rows(store, marked(ScoreReader(Settings()).read_scores(json.dumps(score).encode(), NOW).rows, token))


def judged(name, user, words, value=0.5, **aim):
    record = spans.evaluation(name, value, **aim)
    record["attributes"] += spans.attributes({"user.id": user, "gen_ai.evaluation.explanation": words})
    return record


def scores(store):
    return rows(store, "SELECT agent, arraySort(mapKeys(scores)) FROM sessions FINAL ORDER BY agent")


def test_another_agent_keeps_its_scores_of_a_session_with_the_same_id(office):
    store = office.store
    send(store, spans.agent(0, service="bi", **HERS), spans.agent(1, **HERS))
    for name, token in ((WORD, "bi"), ("own", "shop"), ("shared", None)):
        score_session(store, name, token)
    erase(office, "session")
    for name, token in ((WORD, "bi"), ("own later", "shop"), ("shared later", None)):
        score_session(store, name, token)
    work(store)
    assert scores(store) == [("shop", ["own", "own later", "shared", "shared later"])]
    assert rows(store, "SELECT uniqExact(name) FROM spans WHERE kind = 'evaluation'") == [(4,)]
    assert tables_with(store, [WORD]) == set()
    retention(office).erase("session", SESSION, "shop", "dpo")
    score_session(store, "last")
    assert tables_with(store, [SESSION]) == set()


def test_a_score_may_come_before_the_other_agent_s_trace_and_an_erased_one_stays_out(office):
    store = office.store
    send(store, spans.agent(0, service="bi", **HERS), spans.agent(1, session__id="other"))
    score_session(store, WORD)
    erase(office, "session")
    score_session(store, WORD)
    score_session(store, "early")
    send(store, spans.agent(2, **HERS))
    work(store)
    assert sorted(scores(store)) == [("shop", []), ("shop", ["early"])]
    assert tables_with(store, [WORD]) == set()


@pytest.mark.parametrize("subject", ["user", "session"])
def test_a_trace_whose_agent_is_not_known_yet_is_left_until_it_is(office, subject):
    store = office.store
    send(store, spans.span(0, 2, 1, service="web", **HERS), spans.chat(1, 2, service="bi", **HERS))
    send(store, spans.chat(2, 2, service="bi", **HERS))
    work(store)
    send(store, spans.agent(3, **HERS))
    RetentionService(store, Settings(), lambda: None).erase(
        subject, USER if subject == "user" else SESSION, "bi", "dpo"
    )
    send(store, *(spans.agent(trace, gen_ai__agent__name=name) for trace, name in enumerate(["shop", "shop", "bi"])))
    work(store)
    retention(office).finish_erasures()
    kept = [spans.trace_id(number) for number in (0, 1, 3)]
    assert rows(store, "SELECT agent, turn_id FROM turns FINAL ORDER BY 2") == [("shop", each) for each in kept]
    assert tables_with(store, [spans.trace_id(2)]) == set()


def test_spans_that_no_agent_claims_go_once_the_wait_is_over(office, monkeypatch):
    store = office.store
    monkeypatch.setattr(sweep, "_REPEAT_AFTER", (timedelta(0),))
    send(store, spans.span(0, 2, 1, service="web", **HERS), judged("tone", USER, WORD, trace=5))
    send_for(store, "shop", spans.span(1, 2, 1, service="web", **HERS))
    score_session(store, WORD)
    erase(office)
    erase(office, "session")
    assert len(rows(store, "SELECT DISTINCT trace_id FROM spans")) > 1
    RetentionService(store, Settings(otlp_wait_seconds=time_to_last_sweep(store).total_seconds())).finish_erasures()
    assert rows(store, "SELECT DISTINCT trace_id FROM spans") == [(spans.trace_id(1),)]


def test_of_a_trace_that_two_agents_share_only_the_one_s_part_goes(office):
    store = office.store
    hers = spans.agent(0, service="bi", gen_ai__input__messages=spans.said("user", WORD), **HERS)
    send_for(store, "bi", hers)
    send_for(store, "shop", spans.agent(0, 2, 1, flags=spans.REMOTE, **HERS))
    erase(office)
    send_for(store, "bi", hers)
    send_for(store, "shop", spans.tool(0, 3, "find", parent=2))
    work(store)
    assert rows(store, "SELECT agent, steps FROM sessions FINAL") == [("shop", 1)]
    assert rows(store, "SELECT DISTINCT agent FROM traces") == [("shop",)]
    assert tables_with(store, [WORD]) == set()


def test_the_user_s_scores_of_another_s_trace_go_and_other_people_s_stay(office):
    store, values = office.store, [USER, WORD]
    hers = [judged("tone", USER, WORD, trace=0), judged("style", USER, WORD, response="reply-1", at=21)]
    send(store, spans.agent(0, service="bi"), spans.chat(0, 2, service="bi", gen_ai__response__id="reply-1"))
    send(store, *hers, judged("tone", "other", "curt", trace=0), judged("facts", "other", "", response="reply-1"))
    erase(office)
    assert tables_with(store, values) == set()
    send(store, *hers)
    assert tables_with(store, values) == set()
    send(store, judged("late", USER, WORD, trace=0, at=22), judged("more", "other", "", response="reply-1"))
    work(store)
    retention(office).finish_erasures()
    work(store)
    assert tables_with(store, values) == set()
    assert scores(store) == [("bi", ["facts", "more", "tone"])]
    assert tables_with(store, ["curt"]) == {"events", "spans"}


def test_the_user_s_evaluation_takes_neither_a_trace_still_to_come_nor_one_for_another_agent(office):
    store = office.store
    send(store, spans.agent(0, service="bi"), spans.agent(1))
    send(store, *(judged("vote", USER, "", 1, trace=trace, at=at) for trace, at in enumerate([20, 20, 21])))
    erase(office)
    send(store, spans.agent(2, service="bi"))
    work(store)
    retention(office).finish_erasures()
    work(store)
    votes = rows(store, "SELECT agent, thumbs_up FROM turns FINAL ORDER BY turn_id")
    assert votes == [("bi", False), ("shop", True), ("bi", False)]
    assert rows(store, "SELECT trace_id FROM spans WHERE kind = 'evaluation'") == [(spans.trace_id(1),)]


@pytest.mark.parametrize("cause", ["erasure", "numbers"])
def test_a_manual_query_goes_without_the_feedback_of_the_same_instant(office, cause):
    office.send(
        [
            turn(SESSION, user_id=USER),
            turn("stays", "first"),
            turn("stays", "last", 2 * DAY),
            signal("manual_query", minute=1, user_id=USER),
            feedback("thumbs_up", "stays", "first", 1, user_id=USER),
            feedback("correction", None, "first", 1, user_id=USER, text="43"),
        ]
    )
    erase(office, "session") if cause == "erasure" else expire(office, expire_numbers)
    left = rows(office.store, "SELECT DISTINCT kind FROM events WHERE type != 'turn' ORDER BY kind")
    assert left == [("correction",), ("thumbs_up",)]


def test_an_old_manual_query_stays_with_its_session_when_one_of_the_same_instant_belongs_to_none(office):
    queries = [signal("manual_query", minute=1, user_id=USER, text=f"SELECT 1 FROM {each}") for each in ("a", "b")]
    office.send([turn("long", "first", user_id=USER, sql="SELECT 2 FROM a"), turn("long", "last", 2 * DAY), *queries])
    expire(office, expire_numbers)
    assert rows(office.store, "SELECT count() FROM events FINAL WHERE text = 'SELECT 1 FROM a'") == [(1,)]


def test_a_digest_is_still_sent_after_numbers_have_expired(office):
    set_scene(office)
    expire(office, expire_numbers)
    with office.store.connection() as connection:
        assert [each.subject for each in read_pending(connection, "team")] == ["digest 2026-W38 "]
