"""Deleted scores, and ratings under a vote's name."""

import json
import random
from datetime import timedelta

import pytest

from canaryloop.clock import time_of, utc_now
from canaryloop.ingest.one_agent import marked
from canaryloop.ingest.sdks.langfuse.scores import ScoreReader
from canaryloop.ingest.traces.reader import SpanReader
from canaryloop.retention.expiry import expire_text
from canaryloop.settings import Settings
from canaryloop.store.events import insert_rows
from canaryloop.streams.assembly import assembler as traces
from tests.support import empty, rows
from tests.traces.assembling import work
from tests.traces.spans import START, evaluation, request, signal_of, span, trace_id

READER = ScoreReader(Settings())


def at(second):
    return time_of(round((START + second) * 1e6))


def exported(item):
    return SpanReader(Settings()).read(signal_of([item]), request([item]), utc_now(), is_json=True).rows


def turn(number, session=None, agent="shop"):
    values = {"session__id": session or f"s{number}", "langfuse__observation__type": "span"}
    return exported(span(number, 1 + number, service=agent, version="v1", **values))


def score(score_id, name, value, trace=0, second=20, **fields):
    aim = {} if trace is None else {"traceId": trace_id(trace)}
    sent = {"id": score_id, "name": name, "value": value, "timestamp": START + second} | aim | fields
    return READER.read_scores(json.dumps(sent).encode(), at(second + 1)).rows


def deletion(score_id, second=60):
    return READER.read_deletion(score_id, at(second)).rows


def deliver(store, *arrivals):
    for arrival in arrivals:
        insert_rows(store, arrival)
        work(store)


def sessions(store, columns):
    return rows(store, f"SELECT {columns} FROM sessions FINAL ORDER BY agent, session_id")


def results(store):
    signs = "agent, session_id, thumbs_up, thumbs_down, correction, handoff, outcome, completed, scores"
    return sessions(store, signs), rows(store, "SELECT DISTINCT agent, version, kind FROM seen ORDER BY ALL")


def test_deleted_scores_of_every_kind_and_target_leave_no_sign(store):
    deliver(store, turn(0))
    before = results(store)
    scores = [
        score("vote", "user-feedback", 0, comment="答非所问"),
        score("signal", "handoff", 1),
        score("outcome", "outcome", 0),
        score("text", "correction", "应该是 43", None, observationId=f"{1:016x}"),
        score("number", "tone", 0.5, None, sessionId="s0"),
    ]
    deliver(store, b"".join(scores))
    assert sessions(store, "thumbs_down, handoff, outcome, correction, scores") == [(1, 1, 0, 1, {"tone": 0.5})]
    deliver(store, b"".join(map(deletion, ("vote", "signal", "outcome", "text", "number"))))
    assert results(store) == before
    assert rows(store, "SELECT DISTINCT type FROM events") == [("turn",)]


def test_a_deletion_leaves_other_scores_even_if_they_are_the_same_but_for_their_ids(store):
    scores = [
        score("up", "vote", 1, second=10),
        score("down", "vote", 0),
        *(score(f"handoff-{n}", "handoff", 1) for n in range(2)),
        *(score(f"outcome-{n}", "outcome", 0, trace=n) for n in range(2)),
        *(score(f"tone-{value}", "tone", value) for value in (0.25, 0.75)),
    ]
    deliver(store, turn(0) + turn(1, "s0") + b"".join(scores))
    deliver(store, b"".join(map(deletion, ("down", "handoff-0", "outcome-0", "tone-0.25"))))
    assert sessions(store, "thumbs_up, thumbs_down, handoff, outcome, scores") == [(1, 0, 1, 0, {"tone": 0.75})]


def test_a_vote_that_is_given_again_under_a_deleted_id_counts(store):
    deliver(store, turn(0) + score("a", "vote", 0, second=90) + deletion("a") + score("a", "vote", 1))
    assert sessions(store, "thumbs_up, thumbs_down") == [(0, 1)]


def test_a_score_from_a_clock_that_is_ahead_can_be_deleted(store):
    deliver(store, turn(0) + score("a", "vote", 0, timestamp=START + 600) + deletion("a"))
    assert sessions(store, "thumbs_down") == [(0,)]


def test_a_token_deletes_only_its_own_agent_s_scores(store):
    votes = score("a", "vote", 0) + score("b", "vote", 0, trace=1)
    deliver(store, turn(0) + turn(1, agent="zoo") + votes, marked(deletion("a") + deletion("b"), "shop"))
    assert sessions(store, "agent, thumbs_down") == [("shop", 0), ("zoo", 1)]


def test_one_star_stops_being_a_thumbs_up_when_another_rating_shows_the_scale(store):
    ones = [
        score("a", "user_feedback", 1),
        score("b", "User-Feedback", "1", None, sessionId="s1"),
        exported(evaluation("user_feedback", 1, trace=2)),
        score("boolean", "user_feedback", 1, 3, dataType="BOOLEAN"),
        score("other-name", "like", 1, 4),
        score("other-agent", "user_feedback", 1, 5),
    ]
    deliver(store, b"".join([*map(turn, range(5)), turn(5, agent="zoo"), *ones]))
    assert sessions(store, "thumbs_up") == [(1,)] * 6
    deliver(store, turn(6) + score("five", "user_feedback", 5, 6))
    assert sessions(store, "thumbs_up, mapValues(scores)") == [*[(0, [1])] * 3, (1, []), (1, []), (0, [5]), (1, [])]


@pytest.mark.slow
def test_scores_whose_text_has_expired_are_still_withdrawn_and_read_again(store):
    scores = score("star", "vote", 1, comment="差") + score("handoff", "handoff", 1, comment="转人工")
    deliver(store, turn(0) + scores + score("of-session", "vote", 1, None, sessionId="s1") + turn(1))
    expire_text(store, Settings(), utc_now() + timedelta(days=1), utc_now())
    deliver(store, deletion("handoff") + turn(2) + score("three", "vote", 3, 2))
    assert sessions(store, "thumbs_up, handoff, scores") == [(0, 0, {"vote": value}) for value in (1, 1, 3)]


@pytest.mark.slow
def test_a_crash_before_earlier_ratings_are_read_again_loses_nothing(store, monkeypatch):
    deliver(store, turn(0) + score("a", "vote", 1))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(traces, "keys_on_scales", lambda *_: 1 / 0)
        deliver(store, turn(1) + score("b", "vote", 4, 1))
    work(store)
    assert sessions(store, "thumbs_up, scores") == [(0, {"vote": 1}), (0, {"vote": 4})]


def random_arrivals(chance):
    """Three turns in two sessions, with scores of every kind and target. Some share an id, and some are deleted."""
    arrivals = [turn(number, f"s{number % 2}") for number in range(3)]
    values = {"vote": (0, 1, 1, 4), "feedback": (0, 1), "outcome": (0, 1), "handoff": (1,), "tone": (0.25, 1)}
    for number in range(10):
        name, trace = chance.choice(list(values)), chance.randrange(3)
        aim = chance.choice(
            [
                {"trace": trace},
                {"trace": None, "sessionId": "s0"},
                {"trace": None, "observationId": f"{1 + trace:016x}"},
            ]
        )
        for second in chance.sample((20, 30, 90), chance.randint(1, 2)):
            arrivals.append(score(f"id{number}", name, chance.choice(values[name]), second=second, **aim))
        if chance.random() < 0.5:
            arrivals.append(deletion(f"id{number}"))
    return [
        *arrivals,
        exported(evaluation("vote", 1, trace=0)),
        exported(evaluation("feedback", chance.choice((1, 3)), trace=1)),
    ]


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 4))])
def test_the_order_of_arrival_and_retries_change_nothing(store, seed):
    chance = random.Random(seed)
    arrivals = random_arrivals(chance)
    deliver(store, b"".join(arrivals))
    expected = results(store)
    empty(store)
    arrivals += chance.sample(arrivals, 5)
    chance.shuffle(arrivals)
    deliver(store, *(b"".join(arrivals[start : start + 5]) for start in range(0, len(arrivals), 5)))
    assert results(store) == expected
