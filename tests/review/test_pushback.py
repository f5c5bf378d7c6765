"""Pushback in the review queue."""

from canaryloop.analysis.sessions.settling.settle import rebuild
from canaryloop.review.digest.reading import read_digest
from canaryloop.review.queue.intake import take_in
from tests.analysis.given import feedback, turn
from tests.review.failing import SALES

WRONG = "No, that's wrong."


def pushed_back(session, *complaints):
    return [
        turn(session, str(place), place, question=question, answer="42")
        for place, question in enumerate((SALES, *complaints), 1)
    ]


def test_pushback_queues_the_answer_that_it_is_against(office):
    (item,) = office.send([*pushed_back("a", WRONG), *pushed_back("b", "不对，这不是我问的", WRONG, WRONG)])

    assert (item.question, item.turn_id, item.reasons, item.group_size) == (SALES, "1", ["pushback"], 2)
    assert (office.items(reason="pushback"), office.items(reason="reask")) == ([item], [])
    assert read_digest(office.review_service, "2026-W38", "").volume.reasons["pushback"] == 2
    conversation = office.review_service.detail(item.id, "a").conversation
    assert [(each.failing, each.pushback) for each in conversation] == [(True, True), (False, False)]


def test_a_correction_of_the_reply_to_a_complaint_becomes_the_expectation(office):
    (item,) = office.send([*pushed_back("a", WRONG), feedback("correction", "a", "2", text="It is 41")])
    draft = office.review_service.detail(item.id).draft

    assert (item.reasons, draft.question, draft.expected.answer) == (["correction", "pushback"], SALES, "It is 41")


def test_a_non_answer_or_a_failed_tool_call_queues_nothing(office):
    call = {"name": "find", "error": "timeout"}
    assert (
        office.send([turn("a", question=SALES, answer=""), turn("b", question=SALES, answer="4", tools=[call])]) == []
    )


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
