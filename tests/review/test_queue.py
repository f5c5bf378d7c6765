import random
from datetime import timedelta

import pytest

from canaryloop.analysis.sessions.settling.settle import rebuild
from canaryloop.errors import ConflictError, InputError, NotFoundError, UnavailableError
from canaryloop.review.models import Filters, SplitRequest
from canaryloop.review.queue import intake
from tests.analysis.given import CANARY, at, feedback, outcome, score, signal, turn
from tests.analysis.together import opening_with
from tests.review import together
from tests.review.failing import SALES, disliked, distinct, many
from tests.support import empty

queued, queued_store = together.queued, together.queued_store


def asked(session, **fields):
    return turn(session, question=f"Show the report on {session}", user_id=session, **fields)


EVERY_REASON = [
    *(asked("a"), feedback("thumbs_down", "a")),
    *(asked("b"), feedback("correction", "b", "1", text="It is 7")),
    *(asked("c"), turn("c", "2", 1, question="talk to a human", tools=["transfer_to_human_agents"])),
    *(asked("d"), turn("d", "2", 1, question="Show the report on d")),
    *(asked("e"), signal("manual_query", user_id="e", text="SELECT 1 FROM t")),
    asked("f", error="timeout"),
    *(asked("g"), outcome("g", False)),
    *(asked("h"), score("helpful", 0.49, "h")),
    *(asked("fine"), score("helpful", 0.5, "fine"), score("other", 0, "fine"), feedback("thumbs_up", "fine")),
    *(asked("policy", scenario="complaint"), signal("handoff", "policy")),
]


def test_each_kind_of_evidence_queues_its_failing_turn(office):
    office.configure(score_thresholds={"helpful": 0.5}, handoff_exempt_scenarios=["complaint"])
    assert {item.session_id: (item.turn_id, *item.reasons) for item in office.send(EVERY_REASON)} == {
        "a": ("1", "thumbs_down"),
        "b": ("1", "correction"),
        "c": ("1", "handoff"),
        "d": ("1", "reask"),
        "e": ("1", "manual_query"),
        "f": ("1", "error"),
        "g": ("1", "failed_outcome"),
        "h": ("1", "low_score"),
    }


def test_order_replays_and_a_rebuild_change_no_item(office):
    events = [*EVERY_REASON, *many(4), feedback("retract", "s0", "1", 9), turn("s1", question="moved", revision=1)]
    expected = office.send(events)
    empty(office.store)
    shuffled = random.Random(0).sample(events * 2, len(events) * 2)
    for start in range(0, len(shuffled), 25):
        office.send(shuffled[start : start + 25])
    assert office.items() == expected
    rebuild(office.store, office.review_service.settings)
    assert office.send([]) == expected


@opening_with([*disliked("a"), *disliked("b", "Where is my parcel?", error="x")])
def test_a_withdrawn_vote_withdraws_an_item_that_had_no_other_reason(queued):
    gone, kept = sorted(
        queued.items(),
        key=lambda item: item.session_id,
    )
    (left,) = queued.send([feedback("retract", "a", "1", 9), feedback("thumbs_up", "b", "1", 9)])
    assert (left.id, left.reasons) == (kept.id, ["error"])
    with pytest.raises(ConflictError, match="withdrawn"):
        queued.review(gone)
    assert gone.id in [item.id for item in queued.send([feedback("thumbs_down", "a", "1", 10)])]


def test_a_session_is_queued_when_it_becomes_mature_with_no_new_event(office):
    office.now = at(29)
    assert office.send(disliked("a")) == []
    office.now = at(30)
    assert len(office.send([])) == 1
    assert intake.take_in(office.store, office.review_service.settings, at(31)) == 0


def test_an_intake_that_fails_part_way_is_finished_by_the_next(office, monkeypatch):
    def fail(*_):
        raise OSError("disk full")

    office.send(disliked("a"))
    with monkeypatch.context() as patch, pytest.raises(UnavailableError):
        patch.setattr(intake, "sum_up_items", fail)
        office.send([feedback("retract", "a", "1", 9), *disliked("b", "Where is my parcel?")])
    assert [item.session_id for item in office.send([])] == ["b"]


@opening_with([*many(3, user_id="one"), *disliked("x", "what were the SALES in the east last month")])
def test_the_same_question_is_one_item_with_its_count_and_wordings(queued):
    (item,) = queued.items()
    assert (item.group_size, item.users) == (4, 2)
    assert [(each.text, each.count) for each in item.wordings] == [
        (SALES, 3),
        ("what were the SALES in the east last month", 1),
    ]


def test_another_number_period_entity_role_or_agent_is_another_item(office):
    questions = ["上个月华东的销售额", "这个月华东的销售额", "上个月华南的销售额", "Top 5 stores", "Top 10 stores"]
    events = [event for number, question in enumerate(questions) for event in disliked(f"q{number}", question)]
    events += disliked("role", questions[0], user_role="manager")
    events += [event | {"agent": "other"} for event in disliked("q0", questions[0])]
    for session in ("y1", "y2"):
        events += [turn(session, question="Cancel my order"), turn(session, "2", 1, question="yes", error="failed")]
    assert [item.group_size for item in office.send(events)] == [1] * 9


@opening_with([*many(3), *many(2, SALES.lower(), "o")])
def test_a_reviewer_can_split_a_group_and_the_split_holds_for_later_failures(queued):
    (item,) = queued.items()
    queued.review(item, "dismissed")
    request = SplitRequest(reviewer="first", wordings=[SALES.lower()], sessions=["s0"])
    left, new = queued.review_service.split(item.id, request)
    assert (left.group_size, left.status, new.group_size, new.status) == (2, "dismissed", 3, "open")
    assert queued.review_service.split(item.id, request) == (left, new)
    (grown,) = queued.send(disliked("later", SALES.lower()))
    assert (grown.id, grown.group_size) == (new.id, 4)
    assert {member.session_id for member in queued.review_service.detail(new.id).members} == {"s0", "o0", "o1", "later"}
    for wrong in ({"wordings": [SALES]}, {"sessions": ["s1", "nobody"]}, {}):
        with pytest.raises(InputError):
            queued.review_service.split(item.id, SplitRequest(reviewer="first", **wrong))


@opening_with(many(2))
def test_a_dismissed_item_reopens_when_it_grows_sharply(queued):
    (item,) = queued.items()
    queued.review(item, "dismissed")
    assert queued.send(many(5)) == []
    (again,) = queued.send(many(6))
    assert (again.id, again.reopened) == (item.id, True)
    assert queued.review(again, "dismissed", round=again.round).review.round == 2
    assert queued.send(many(9)) == []


@opening_with([turn("oldest", minute=-99, version="v0"), *disliked("a")])
def test_a_confirmed_item_comes_back_only_on_a_later_version(queued):
    (item,) = queued.items()
    first = queued.review(item, expected={"type": "exact", "answer": "7"})
    assert queued.send([*many(9, minute=5), *disliked("earlier version", minute=6, version="v0")]) == []
    (again,) = queued.send(disliked("later version", minute=7, version=CANARY, error="x") + disliked("z", minute=9))
    assert (again.id, again.came_back) == (item.id, True)
    assert queued.review_service.detail(item.id).shown.version == CANARY
    second = queued.review(again, reviewer="second")
    assert (second.item.status, second.case.case_id, second.case.expected) == (
        "confirmed",
        first.case.case_id,
        first.case.expected,
    )
    undone = queued.review_service.undo(item.id, "second")
    assert (undone.item.came_back, undone.case) == (True, first.case)


def test_items_are_filtered_paged_and_found_by_id(office):
    events = [*distinct(3, scenario="退款"), *disliked("v", version=CANARY, minute=1), asked("f", error="x")]
    everything = office.send(events)
    assert [
        len(office.items(**only))
        for only in ({"scenario": "退款"}, {"version": CANARY}, {"reason": "error"}, {"agent": "x"})
    ] == [3, 1, 1, 0]
    page = office.review_service.items(Filters(), limit=2, offset=1)
    assert (page.items, page.total) == (everything[1:3], 5)
    assert office.review_service.choices().model_dump(exclude={"reasons"}) == {
        "agents": ["bi"],
        "versions": [CANARY, "v1"],
        "scenarios": ["退款"],
    }
    with pytest.raises(NotFoundError):
        office.review_service.detail("'; nothing")


@opening_with(
    [
        turn("s", "t1", question="Hello there, who are you?", answer="A bot", user_id="u"),
        turn(
            "s",
            "t2",
            24 * 60,
            question=SALES,
            answer="42",
            user_id="u",
            tools=[{"name": "query", "args": {"region": "华东"}, "result": [1, 2]}],
            sql="SELECT 1 FROM sales",
            evidence=["p"],
        ),
        feedback("thumbs_up", "s", "t2", 24 * 60 + 1),
        feedback("thumbs_down", "s", "t2", 24 * 60 + 2),
        feedback("correction", None, "t2", 24 * 60 + 3, text="It is 7"),
        signal("manual_query", minute=24 * 60 + 4, user_id="u", text="select sum(x) from sales"),
        outcome("s", False, 24 * 60 + 5),
    ]
)
def test_a_conversation_shows_all_that_stands_on_its_turns(queued):
    (item,) = queued.items()
    detail = queued.review_service.detail(item.id)
    assert ([shown.failing for shown in detail.conversation], detail.outcome) == ([False, True], False)
    failing = detail.conversation[1]
    assert [(each.kind, each.text) for each in failing.reactions] == [
        ("thumbs_down", ""),
        ("correction", "It is 7"),
        ("manual_query", "select sum(x) from sales"),
    ]
    assert (failing.sql, failing.evidence, failing.tools[0].args) == ("SELECT 1 FROM sales", ["p"], '{"region":"华东"}')
    assert failing.time - detail.conversation[0].time == timedelta(days=1)
