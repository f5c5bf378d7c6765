import pytest

from canaryloop.errors import UnavailableError
from canaryloop.review import desk
from canaryloop.review.cases.revisions import read_case, write_case
from tests.analysis.given import at, feedback, signal, turn
from tests.review.failing import SALES, disliked

SEVEN = {"type": "exact", "answer": "7"}


def stored(office, case):
    with office.store.connection() as connection:
        return read_case(connection, case.case_id)


def test_a_confirmed_item_becomes_a_case_with_all_that_is_needed_to_replay_it(office):
    call = {"name": "query", "args": {"region": "华东"}, "result": "42"}
    fields = {"scenario": "问数", "user_role": "manager", "attributes": {"difficulty": "hard", "tags": "时间，地区"}}
    (item,) = office.send(
        [
            turn("s", question="Hello there, who are you?", answer="A bot", **fields),
            turn("s", "2", 1, question=SALES, answer="42", tools=[call, "transfer_to_human_agents"]),
            feedback("correction", "s", "2", text="It is 7"),
        ]
    )
    result = office.review(item, cause="data", variations=["east sales?"])
    case = stored(office, result.case).case.model_dump(mode="json", exclude_none=True)
    assert case["history"] == [
        {"role": "user", "content": "Hello there, who are you?"},
        {"role": "assistant", "content": "A bot"},
    ]
    assert (case["question"], case["variations"], result.case.asked_at) == (SALES, ["east sales?"], at(1))
    assert (case["scenario"], case["user_role"], case["difficulty"], case["cause"]) == (
        "问数",
        "manager",
        "hard",
        "data",
    )
    assert (case["expected"]["type"], case["expected"]["answer"]) == ("rubric", "It is 7")
    assert (case["expected_tools"], case["recorded_tools"][0]) == (["query"], call)
    assert (case["tags"], case["source"]) == (["时间", "地区", "correction", "handoff"], "online_feedback_2026-09")
    assert (
        case["provenance"] | {"item": item.id, "session_id": "s", "turn_id": "2", "reviewer": "first"}
        == case["provenance"]
    )


@pytest.mark.parametrize(
    ("text", "kind"),
    [("-- mine\nSELECT sum(x) FROM sales", "result_match"), ("DELETE FROM sales", None), ("looked it up", None)],
)
def test_a_manual_query_is_the_reference_only_if_it_is_a_query(office, text, kind):
    (item,) = office.send([turn("s", question=SALES), signal("manual_query", "s", text=text)])
    expected = office.desk.detail(item.id).draft.expected
    assert (expected and expected.type) == kind


def test_a_review_sent_twice_changes_nothing_and_spares_an_edit_by_hand(office):
    (item,) = office.send(disliked("s"))
    first = office.review(item, expected=SEVEN)
    with office.store.connection() as connection:
        write_case(connection, first.case.model_copy(update={"tags": ["edited"]}), by="editor", note="", now=office.now)
    second = office.review(item, expected=SEVEN)
    assert (first.changed, second.changed, second.review) == (True, False, first.review)
    assert (stored(office, first.case).revision, second.case.tags) == (2, ["edited"])


def test_a_case_with_no_expectation_is_a_draft_until_a_review_gives_one(office):
    (item,) = office.send(disliked("s"))
    draft = office.review(item)
    assert (draft.case.expected, "draft" in draft.notes[0]) == (None, True)
    assert office.review(item, reviewer="second", expected=SEVEN).case.expected.answer == "7"


def test_undoing_or_changing_the_decision_retires_the_case_and_confirming_again_revives_it(office):
    (item,) = office.send(disliked("s"))
    case = office.review(item, expected=SEVEN).case
    undone = office.desk.undo(item.id, "first")
    assert (undone.item.status, undone.case, stored(office, case).retired) == ("open", None, True)
    assert not office.desk.undo(item.id, "first").changed
    assert (office.review(item, expected=SEVEN).case.case_id, stored(office, case).retired) == (case.case_id, False)
    assert (office.review(item, "dismissed").item.status, stored(office, case).retired) == ("dismissed", True)


def test_one_reviewer_never_overwrites_or_undoes_another(office):
    (item,) = office.send(disliked("s"))
    case = office.review(item, expected=SEVEN).case
    assert office.review(item, reviewer="second", expected={"type": "exact", "answer": "8"}).case == case
    third = office.review(item, "dismissed", "third")
    assert (third.item.status, third.case, len(third.notes)) == ("confirmed", case, 2)
    assert office.desk.undo(item.id, "nobody").case == case
    assert [review.reviewer for review in office.desk.detail(item.id).reviews] == ["first", "second", "third"]
    assert office.desk.undo(item.id, "first").case.expected.answer == "8"


def test_a_promotion_that_was_cut_short_is_finished_by_the_job(office, monkeypatch):
    def fail(*_):
        raise OSError("disk full")

    (item,) = office.send(disliked("s"))
    office.desk.finish_promotions()
    with monkeypatch.context() as patch, pytest.raises(UnavailableError):
        patch.setattr(desk, "promote", fail)
        office.review(item, expected=SEVEN)
    draft = office.desk.detail(item.id).draft
    assert stored(office, draft) is None
    office.desk.finish_promotions()
    assert stored(office, draft).case.expected.answer == "7"


def test_a_correction_after_asking_for_a_human_is_still_the_expectation(office):
    events = [turn("s", question="退货要几天？"), turn("s", "2", 1, question="转人工")]
    (item,) = office.send([*events, feedback("correction", "s", "2", text="应该是7天")])
    assert (item.turn_id, office.review(item).case.expected.answer) == ("1", "应该是7天")


def test_a_deeply_nested_tool_result_stays_text_in_the_case(office):
    deep = "[" * 199 + "1" + "]" * 199
    (item,) = office.send(disliked("s", tools=[{"name": "t", "result": deep}]))
    assert stored(office, office.review(item).case).case.recorded_tools[0].result == deep
