"""What a case expects after each kind of decision, and what the reviewer is told of it."""

import pytest

from canaryloop.errors import InputError
from canaryloop.regression.checks.recorded import passes_recorded_turn
from canaryloop.review.cases.models import make_case
from canaryloop.review.cases.repository import Cases
from canaryloop.review.cases.requests import Signed
from canaryloop.review.cases.revisions import read_case
from canaryloop.review.decisions.prefilled_tools import find_prefilled
from canaryloop.review.models import SplitRequest
from canaryloop.review.service import ReviewService
from tests.analysis.given import CANARY, feedback, turn
from tests.analysis.together import opening_with
from tests.review import together
from tests.review.failing import SALES, disliked
from tests.review.test_promotion import SEVEN, edit_by_hand

queued, queued_store = together.queued, together.queued_store

CORRECTED = [turn("s", question=SALES, answer="42"), feedback("correction", "s", "1", text="It is 7")]
WORDINGS = [*disliked("a"), *disliked("b", SALES.lower()), *disliked("c", SALES.upper())]


def keep(office, item, reviewer="first", **fields):
    return office.review(item, "dismissed", reviewer, make_case=True, **fields)


def rubric(answer, *criteria):
    return {"type": "rubric", "answer": answer, "criteria": list(criteria)}


def keywords(include=(), exclude=()):
    return {"type": "keywords", "include": list(include), "exclude": list(exclude)}


@pytest.mark.parametrize("events", [CORRECTED, disliked("s")])
@opening_with(lambda events, **_: events)
def test_a_kept_answer_is_what_its_case_expects(queued, events):
    (item,) = queued.items()
    assert keep(queued, item).case.expected.answer == "42"


@opening_with(CORRECTED)
def test_adding_a_criterion_does_not_keep_an_answer_that_was_prefilled_for_the_other_decision(queued):
    (item,) = queued.items()
    kept = keep(queued, item, expected=rubric("It is 7\n", "Is brief")).case.expected
    assert (kept.answer, kept.criteria) == ("42", ["Is brief"])
    confirmed = queued.review(item, expected=rubric("42", "Is polite")).case.expected
    assert (confirmed.answer, confirmed.criteria) == ("It is 7", ["Is polite"])
    assert keep(queued, item, expected=rubric("Forty-two")).case.expected.answer == "Forty-two"


@pytest.mark.parametrize("kept_first", [True, False])
@pytest.mark.parametrize(("given", "answer"), [({"expected": SEVEN}, "7"), ({}, None)])
@opening_with(disliked("s", tools=["query"]))
def test_a_confirmation_outweighs_a_kept_answer_until_it_is_undone(queued, kept_first, given, answer):
    (item,) = queued.items()
    steps = [lambda: keep(queued, item, expected_tools=["query"]), lambda: queued.review(item, reviewer="b", **given)]
    case = [step() for step in (steps if kept_first else steps[::-1])][-1].case
    assert (case.expected and case.expected.answer, case.expected_tools) == (answer, [])
    assert queued.review_service.undo(item.id, "b").case.expected.answer == "42"


@opening_with(disliked("s"))
def test_keeping_the_answer_of_a_comeback_leaves_the_confirmed_expectation(queued):
    (item,) = queued.items()
    queued.review(item, expected=SEVEN)
    queued.send(disliked("later", minute=7, version=CANARY))
    assert keep(queued, item).case.expected.answer == "7"


@pytest.mark.parametrize("blind", [0, 1])
@opening_with(disliked("s", tools=["query", "refund"]))
def test_a_second_confirmation_completes_a_draft_and_keeps_what_the_first_chose(queued, blind):
    queued.configure(second_review_share=blind)
    (item,) = queued.items()
    queued.review(item, cause="data", tags=["thumbs_down", "first"], forbidden_tools=["refund"])
    second = queued.review(item, reviewer="b", cause="tool", tags=["b"], expected=SEVEN, expected_tools=["query"])
    case = second.case
    assert (case.expected.answer, case.cause, set(case.tags)) == ("7", "data", {"thumbs_down", "first", "b"})
    assert (case.expected_tools, case.forbidden_tools) == (["query"], ["refund"])
    assert "keeps what others chose before you for: tags, cause" in second.notes[0]


@opening_with(disliked("s"))
def test_a_review_that_replaces_an_edit_by_hand_says_so(queued):
    (item,) = queued.items()
    edit_by_hand(queued, queued.review(item, expected=SEVEN).case, scenario="theirs", tags=["theirs"])
    assert queued.review(item, scenario="mine", tags=["theirs", "mine"]).notes == [
        "This replaced scenario, which editor had set. The case's revision 2 still has it."
    ]


@opening_with(disliked("s"))
def test_a_tool_cannot_be_both_required_and_forbidden(queued):
    (item,) = queued.items()
    with pytest.raises(InputError, match="both expects and forbids the tool 'a'"):
        queued.review(item, expected_tools=["a"], forbidden_tools=["a"])
    assert queued.items() == [item]


@pytest.mark.parametrize("moved", [{"wordings": [SALES.lower()]}, {"sessions": ["b"]}])
@pytest.mark.parametrize("split_first", [True, False])
@opening_with(WORDINGS)
def test_a_wording_that_is_split_off_leaves_the_case(queued, moved, split_first):
    (item,) = queued.items()
    steps = [
        lambda: queued.review(item, session_id="a", variations=[SALES.lower(), SALES.upper(), "Typed by hand"]),
        lambda: queued.review_service.split(item.id, SplitRequest(reviewer="b", **moved)),
    ]
    for step in steps[::-1] if split_first else steps:
        step()
    with queued.store.connection() as connection:
        stored = read_case(connection, queued.review_service.detail(item.id).draft.case_id)
    assert stored.case.variations == [SALES.upper(), "Typed by hand"]


REFUND = {"answer": "Refunded in 17 天.", "tools": [{"name": "refund", "args": {"id": 1}}], "sql": "SELECT 1"}


@pytest.mark.parametrize(
    ("recorded", "fields", "tests_nothing"),
    [
        (REFUND, {"expected": keywords(["Refunded"])}, True),
        (REFUND, {"expected": keywords(exclude=["sorry"]), "expected_tools": ["refund"]}, True),
        (REFUND, {"expected": keywords(["Refunded"]), "expected_tool_args": {"refund": {"id": 1}}}, True),
        (REFUND, {"expected": {"type": "exact", "answer": "Refunded in 17 天."}}, True),
        (REFUND, {"expected": {"type": "regex", "pattern": r"\d+ 天"}}, True),
        (REFUND, {"expected": {"type": "result_match", "reference_sql": "SELECT  1;"}}, True),
        (REFUND, {"expected": rubric("refunded in 17 天.")}, True),
        ({"answer": "I'm sorry, but I can't help with that."}, {"expected": {"type": "refusal"}}, True),
        (REFUND, {"expected": keywords(["7 天"])}, False),
        (REFUND, {"expected": keywords(["Refunded"]), "forbidden_tools": ["refund"]}, False),
        (REFUND, {"expected": keywords(["Refunded"]), "expected_intent": "refund"}, False),
        (REFUND, {"expected": {"type": "regex", "pattern": "^No"}}, False),
        (REFUND, {"expected": rubric("It is not refundable.")}, False),
        (REFUND, {}, False),
        ({"error": "timeout"}, {"expected": keywords(exclude=["sorry"])}, False),
    ],
)
@opening_with(lambda recorded, **_: [turn("s", question=SALES, **recorded), feedback("thumbs_down", "s", "1")])
def test_the_reviewer_is_told_if_the_answer_that_failed_would_pass(queued, recorded, fields, tests_nothing):
    queued.review_service = ReviewService(queued.store, queued.settings, lambda: queued.now, passes_recorded_turn)
    (item,) = queued.items()
    reviewed = queued.review(item, **fields)
    assert (reviewed.misses_its_turn, "tests nothing" in " ".join(reviewed.notes)) == (tests_nothing, tests_nothing)


@opening_with(disliked("s"))
def test_the_reviewer_is_told_if_the_answer_that_they_keep_would_fail(queued):
    queued.review_service = ReviewService(queued.store, queued.settings, lambda: queued.now, passes_recorded_turn)
    (item,) = queued.items()
    assert not keep(queued, item).misses_its_turn
    assert "kept as good would fail" in keep(queued, item, expected=SEVEN).notes[0]


@pytest.mark.parametrize("second", ["first", "b"])
@opening_with(CORRECTED)
def test_a_confirmation_drops_what_was_edited_into_the_case_of_a_kept_answer(queued, second):
    (item,) = queued.items()
    kept = keep(queued, item).case
    edited = kept.expected.model_copy(update={"criteria": ["Is brief"]})
    edit_by_hand(queued, kept, expected=edited, expected_tools=["refund"], scenario="theirs")
    reviewed = queued.review(item, reviewer=second)
    case = reviewed.case
    assert (case.expected.answer, case.expected_tools, case.scenario) == ("It is 7", [], "theirs")
    assert "This replaced expected, which editor had set" in reviewed.notes[0]


@opening_with(disliked("s", tools=["query"]))
def test_a_chosen_tool_is_not_taken_for_prefilled_in_a_service_without_its_review(queued):
    (item,) = queued.items()
    chosen = queued.review(item, expected=SEVEN, expected_tools=["query"]).case.record()
    released = {name: chosen["provenance"][name] for name in ("review", "reviewer")}
    moved = [
        make_case(chosen | {"case_id": name, "provenance": origin | {"item": "elsewhere"}})
        for name, origin in (("chosen", chosen["provenance"]), ("released", released))
    ]
    Cases(queued.store, queued.settings).take_in(moved, Signed(by="lead"))
    with queued.store.connection() as connection:
        found = find_prefilled(connection, queued.settings, queued.agent)
    assert [each.case.case_id for each in found] == ["released"]
