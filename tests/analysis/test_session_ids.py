"""Placeholder session ids, and ids that many conversations share. The traffic is simulated."""

import json
import random

import pytest

from canaryloop.analysis.sessions.settling.settle import settle
from canaryloop.clock import utc_now
from canaryloop.errors import NotFoundError
from canaryloop.ingest.events.batch import check_events
from canaryloop.ingest.events.body import read_body
from canaryloop.ingest.events.browser import read_submission
from canaryloop.ingest.redaction import passing_redactor
from canaryloop.ingest.sdks.langfuse.scores import ScoreReader
from canaryloop.retention.service import RetentionService
from canaryloop.session_ids import SessionIds
from canaryloop.settings import Settings
from canaryloop.store.events import insert_events, insert_rows
from canaryloop.store.tombstones import sieve_of
from tests.adoption.browser_tokens import SECRET, token
from tests.analysis.given import (
    AGENT,
    CANARY,
    CONTROL,
    NOW,
    SETTINGS,
    add,
    feedback,
    outcome,
    read_report,
    report_on,
    sessions,
    signal,
    turn,
)
from tests.analysis.together import agent_of, opening_with, settled_together
from tests.support import rows
from tests.traces import spans
from tests.traces.assembling import send, work

NIL = "00000000-0000-0000-0000-000000000000"
_SESSIONS = "SELECT user_id, thumbs_down FROM sessions FINAL ORDER BY ALL"


@pytest.fixture(autouse=True)
def no_tombstones_remembered(store):
    sieve_of(store).look_again()


@pytest.fixture(scope="module")
def together(request):
    with settled_together(request) as store:
        yield store


@pytest.fixture
def report(together, request):
    """The report on this test's opening events."""
    return read_report(together, agent=agent_of(request.node))


def healthy(count=400, canary=400, first_minute=0):
    """The canary completes far more, so it is promoted unless something blocks."""
    events = sessions(CONTROL, count, completed=0.6, first_minute=first_minute)
    events += sessions(CANARY, canary, completed=0.8, first_minute=first_minute)
    return [event | {"session_id": f"{event['session_id']}@{first_minute}"} for event in events]


def failure_path(session_id, count=100, *, turn_id="msg-{}", user="u{}", voter="u{}", names_turn=True, vote=True):
    events = []
    for number in range(count):
        minute, own_id = 600 * number / count, turn_id.format(number + 1000)
        events.append(turn(session_id, own_id, minute, version=CANARY, user_id=user and user.format(number)))
        if vote:
            target = own_id if names_turn else None
            events.append(feedback("thumbs_down", session_id, target, minute, user_id=voter and voter.format(number)))
    return events


def shared(report):
    return next((each.message for each in report.warnings if each.code == "shared_session" and each.blocks), "")


def settled(store, events, sql=_SESSIONS):
    add(store, events)
    settle(store, SETTINGS)
    return rows(store, sql)


def add_as_sent(store, events):
    """As a release stored them that knew of no placeholders."""
    with store.connection() as connection:
        connection.insert_json("events", check_events(events, NOW).rows)


@pytest.mark.parametrize("placeholder", ["default", " DeFault ", "None", "null", "undefined", 0, NIL, "默认"])
@opening_with(
    lambda placeholder: [
        *(turn(placeholder, name, user_id=name) for name in "ab"),
        feedback("thumbs_down", placeholder, "b"),
    ]
)
def test_each_turn_under_a_placeholder_is_a_session_with_its_own_user_and_feedback(together, request, placeholder):
    own = f"SELECT user_id, thumbs_down FROM sessions FINAL WHERE agent = '{agent_of(request.node)}' ORDER BY ALL"
    assert rows(together, own) == [("a", False), ("b", True)]


def test_an_id_that_only_resembles_a_placeholder_is_stored_as_sent(store):
    events = [turn(name, attributes={"session_id": "default"}, question='"session_id":"0"') for name in ("00", "nulls")]
    assert settled(store, events, "SELECT session_id FROM sessions FINAL ORDER BY 1") == [("00",), ("nulls",)]


def test_the_placeholders_are_a_setting(store, monkeypatch):
    monkeypatch.setattr(store, "session_ids", SessionIds(Settings(placeholder_sessions=('Нет "id"',))))
    events = [turn(session, name, user_id=name) for session in ('нЕТ "ID"', "default") for name in ("a", "b")]
    assert settled(store, events) == [("a", False), ("a", False), ("b", False)]


@pytest.mark.parametrize(
    "spelling",
    [
        {},
        {"voter": None},
        {"user": None},
        {"user": None, "voter": None},
        {"user": "guest", "voter": "staff"},
        {"turn_id": "1"},
        {"turn_id": "turn-001"},
        {"turn_id": NIL},
    ],
    ids=str,
)
@opening_with(
    lambda spelling: [
        *sessions(CONTROL, 500, completed=0.9),
        *sessions(CANARY, 300, completed=0.9),
        *(feedback("thumbs_down", f"{CONTROL}-{number}") for number in range(0, 500, 25)),
        *failure_path("default", 200, **spelling),
    ]
)
def test_a_canary_that_fails_under_a_placeholder_is_rolled_back(report, spelling):
    assert (report.verdict, report.arms.canary.sessions) == ("rollback", 500)
    assert report.metrics["thumbs_down"].canary == 0.4


@opening_with(sessions(CONTROL, 2000, handoff=0.1) + sessions(CANARY, 900, handoff=0.1) + failure_path("default"))
def test_a_failure_path_under_a_placeholder_blocks_where_control_has_never_had_a_vote(report):
    assert (report.verdict, "fail clearly more" in shared(report)) == ("wait", True)


def failure_path_of_control(session_id):
    own = failure_path("default", turn_id="control-{}", user="c{}", voter="c{}")
    own = [each | {"session_id": session_id or each["turn_id"]} for each in own]
    return [each | {"version": CONTROL} if each["type"] == "turn" else each for each in own]


@pytest.mark.parametrize("session_id", ["default", None])
@opening_with(lambda session_id: healthy() + failure_path_of_control(session_id) + failure_path("default"))
def test_a_failure_path_that_control_has_too_does_not_block(report, session_id):
    assert report.verdict == "promote"


@pytest.mark.parametrize(
    ("session_id", "spelling"),
    [
        ("Default", {"turn_id": "1", "voter": None}),
        ("default", {"turn_id": "1", "user": None, "voter": None}),
        ("default", {"turn_id": "1", "user": "u", "vote": False}),
        ("default", {"turn_id": "fallback-2024"}),
        ("默认", {"names_turn": False}),
        ("null", {"names_turn": False, "voter": None}),
        ("fallback", {}),
        ("fallback", {"turn_id": "1"}),
        ("fallback", {"user": None, "voter": None}),
        ("fallback", {"user": None, "vote": False}),
        ("fallback", {"turn_id": "1", "user": None, "vote": False}),
    ],
    ids=str,
)
@opening_with(lambda session_id, spelling: healthy() + failure_path(session_id, **spelling))
def test_what_cannot_be_untangled_blocks_promotion_and_is_named(report, session_id, spelling):
    assert report.verdict == "wait"
    assert session_id.lower() in shared(report)


@opening_with(healthy() + failure_path("none", vote=False) + [outcome("none", False, 6 * n) for n in range(100)])
def test_outcomes_that_name_only_a_placeholder_block(report):
    assert "'none'" in shared(report)


def test_turns_that_an_earlier_release_folded_block_wherever_their_session_began(store):
    add_as_sent(store, [turn("default", "first", -3000, version="v0"), *failure_path("default", 30, user=None)])
    assert "'default'" in shared(report_on(store, healthy(), since="2026-09-14T08:00:00Z"))


def chats_talks_and_strays():
    chats = [
        turn(f"room-{room}", str(number), 30 * room + number, version=CANARY, user_id=f"{room}-{number % 8}")
        for room in range(20)
        for number in range(24)
    ]
    talks = [
        turn(f"long-{user}", str(number), 300 + number / 2, version=CANARY, user_id=user)
        for user in ("li", None)
        for number in range(300)
    ]
    strays = [feedback("thumbs_down", "default", minute=500 + number) for number in range(3)]
    return chats + talks + strays


@opening_with(healthy() + chats_talks_and_strays())
def test_group_chats_long_conversations_and_strays_do_not_block(report):
    assert not shared(report)


@opening_with(healthy() + [each | {"attributes": {"environment": "qa"}} for each in failure_path("smoke", vote=False)])
def test_a_test_environment_that_shares_an_id_does_not_block(report):
    assert report.verdict == "promote"


@pytest.mark.parametrize("spelling", [("fallback", {}), ("default", {"names_turn": False})], ids=str)
def test_the_block_ends_by_itself_once_the_ids_are_corrected(store, spelling):
    assert shared(report_on(store, healthy() + failure_path(spelling[0], **spelling[1])))
    assert shared(report_on(store, healthy(first_minute=600)))
    assert not shared(report_on(store, healthy(600, 600, first_minute=1200)))


def test_order_and_replays_change_nothing(store):
    events = failure_path("default", 6) + failure_path("null", 6, turn_id="1")
    events += failure_path("none", 6, turn_id="2", user=None, vote=False)
    before = settled(store, events)
    random.Random(1).shuffle(events)
    for event in events:
        add(store, [event])
    assert (settled(store, []), len(before)) == (before, 18)


def test_feedback_under_a_placeholder_finds_a_real_session_by_its_turn_id_or_its_user(store):
    events = [turn("real", "msg-1000", user_id="li"), feedback("thumbs_down", "undefined", "msg-1000", user_id="li")]
    events.append(signal("manual_query", "undefined", user_id="li"))
    assert settled(store, events, "SELECT thumbs_down, manual_query FROM sessions FINAL") == [(True, True)]


def test_a_redacted_event_that_an_earlier_release_stored_may_come_again(store):
    body = json.dumps(turn("default", "msg-1000", question="Call 13812345678"), default=str).encode()
    redacted = read_body(body, NOW, redactor=passing_redactor(SETTINGS)).rows
    assert b'"content"' in redacted
    with store.connection() as connection:
        connection.insert_json("events", redacted)
    insert_events(store, redacted)
    assert settled(store, [], "SELECT count() FROM sessions FINAL") == [(2,)]


@pytest.mark.parametrize(
    "spelling", [{}, {"voter": None}, {"turn_id": "1"}, {"turn_id": "t{}", "voter": None}], ids=str
)
def test_erasing_one_user_of_a_placeholder_leaves_the_others_and_keeps_a_replay_out(store, spelling):
    events = failure_path("default", 3, **spelling)
    events = [each | {"turn_id": each["turn_id"].replace("t100", "t")} for each in events]
    settled(store, events)
    assert RetentionService(store, SETTINGS).erase("user", "u1", None, "").sessions == 1
    assert rows(store, "SELECT count() FROM events FINAL") == [(4,)]
    later = turn("default", events[0]["turn_id"] + "0", user_id="u9")
    assert settled(store, [*events, later]) == [("u0", True), ("u2", True), ("u9", False)]
    assert rows(store, "SELECT count() FROM events FINAL") == [(5,)]


def test_an_erasure_does_not_take_away_the_feedback_that_blocks(store):
    events = failure_path("default", turn_id="1", voter=None)
    settled(store, healthy() + events[:100])
    RetentionService(store, SETTINGS).erase("user", "u1", None, "")
    add(store, events[100:])
    assert rows(store, "SELECT uniqExact(content) FROM events WHERE type = 'feedback'") == [(100,)]


def test_a_placeholder_is_erased_only_where_an_earlier_release_stored_it_and_is_not_closed(store):
    with pytest.raises(NotFoundError, match="placeholder_sessions"):
        RetentionService(store, SETTINGS).erase("session", "default", AGENT, "")
    add_as_sent(store, old := failure_path("default", 2))
    RetentionService(store, SETTINGS).erase("session", "default", AGENT, "")
    add(
        store,
        [*old, turn("default", user_id="new") | {"time": max(NOW, utc_now()).timestamp() + 60}],
        max(NOW, utc_now()),
    )
    assert settled(store, []) == [("new", False)]


def vote_in_browser(store, turn_id, **claims):
    vote = {"kind": "thumbs_down", "turn_id": turn_id}
    body = json.dumps({"token": token(session_id="default", **{"agent": AGENT} | claims), "events": [vote]}).encode()
    now = utc_now()
    insert_events(store, read_submission(body, SECRET, now, lambda each: read_body(each, now), store.session_ids).rows)


def test_a_browser_s_token_for_a_placeholder_reaches_its_turn_and_no_real_session(store):
    vote_in_browser(store, "1", user_id="a")
    vote_in_browser(store, "msg-1000")
    vote_in_browser(store, "msg-2000")
    events = [turn("default", "1", user_id=name) for name in ("a", "b")]
    events += [turn("default", "msg-1000", user_id="c"), turn("real", "msg-2000", user_id="d")]
    assert settled(store, events) == [("a", True), ("b", False), ("c", True), ("d", False)]


def test_each_trace_under_a_placeholder_is_a_session_unless_a_span_names_a_real_one(store):
    send(store, *(spans.agent(n, gen_ai__conversation__id="Default", user__id=f"u{n}") for n in range(4)))
    send(
        store,
        spans.chat(3, 2, gen_ai__conversation__id="real"),
        spans.evaluation("thumbs", label="thumbs_down", trace=0),
    )
    vote_in_browser(store, spans.trace_id(1), agent="shop")
    work(store)
    assert rows(store, _SESSIONS) == [("u0", True), ("u1", True), ("u2", False), ("u3", False)]
    assert rows(store, "SELECT user_id FROM sessions FINAL WHERE session_id = 'real'") == [("u3",)]


def test_langfuse_scores_that_name_only_a_placeholder_block(store):
    send(store, *(spans.agent(n, version="ab"[n % 2], langfuse__session__id="default") for n in range(20)))
    scores = [
        {"id": str(n), "name": "user_feedback", "value": 0, "sessionId": "default", "timestamp": spans.START + 20}
        for n in range(10)
    ]
    insert_rows(store, ScoreReader(SETTINGS).read_scores(json.dumps(scores).encode(), utc_now()).rows)
    work(store)
    assert "10 recent feedback" in shared(read_report(store, agent="shop", control="a", canary="b"))
