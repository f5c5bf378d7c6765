"""Pushback in the review queue."""

from canaryloop.analysis.sessions.settling.settle import rebuild
from canaryloop.review.queue.intake import take_in
from tests.analysis.given import feedback, turn
from tests.analysis.together import opening_with
from tests.review import together
from tests.review.failing import SALES

queued, queued_store = together.queued, together.queued_store

WRONG = "No, that's wrong."


def pushed_back(session, *complaints):
    return [
        turn(session, str(place), place, question=question, answer="42")
        for place, question in enumerate((SALES, *complaints), 1)
    ]


@opening_with([*pushed_back("a", WRONG), *pushed_back("b", "不对，这不是我问的", WRONG, WRONG)])
def test_pushback_queues_the_answer_that_it_is_against(queued):
    (item,) = queued.items()

    assert (item.question, item.turn_id, item.reasons, item.group_size) == (SALES, "1", ["pushback"], 2)
    assert (queued.items(reason="pushback"), queued.items(reason="reask")) == ([item], [])
    assert queued.review_service.digest("2026-W38", queued.agent).volume.reasons["pushback"] == 2
    conversation = queued.review_service.detail(item.id, "a").conversation
    assert [(each.failing, each.pushback) for each in conversation] == [(True, True), (False, False)]


@opening_with([*pushed_back("a", WRONG), feedback("correction", "a", "2", text="It is 41")])
def test_a_correction_of_the_reply_to_a_complaint_becomes_the_expectation(queued):
    (item,) = queued.items()
    draft = queued.review_service.detail(item.id).draft

    assert (item.reasons, draft.question, draft.expected.answer) == (["correction", "pushback"], SALES, "It is 41")


@opening_with(
    [
        turn("a", question=SALES, answer=""),
        turn("b", question=SALES, answer="4", tools=[{"name": "find", "error": "timeout"}]),
    ]
)
def test_a_non_answer_or_a_failed_tool_call_queues_nothing(queued):
    assert queued.items() == []


def test_a_turn_that_was_reviewed_before_it_proved_a_complaint_keeps_its_item(office):
    question, complaint = pushed_back("a", WRONG)
    (item,) = office.send([complaint, feedback("thumbs_down", "a", "2")])
    case = office.review(item).case

    (new,) = office.send([question])
    rebuild(office.store, office.review_service.settings)
    take_in(office.store, office.review_service.settings, office.now)

    assert (new.question, new.reasons) == (SALES, ["pushback"])
    assert [each.id for each in office.items("confirmed")] == [item.id]
    assert office.review_service.detail(item.id).draft.case_id == case.case_id
