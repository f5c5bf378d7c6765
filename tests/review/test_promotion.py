from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from fastapi.testclient import TestClient

from canaryloop.errors import ConflictError, UnavailableError
from canaryloop.review import service as review_service
from canaryloop.review.cases.revisions import read_case, retire_case, write_case
from canaryloop.review.decisions import promotion
from canaryloop.review.models import ReviewRequest, SplitRequest
from canaryloop.service.http.app import create_app
from tests.analysis.given import CANARY, at, feedback, signal, turn
from tests.review.failing import SALES, disliked, distinct

SEVEN = {"type": "exact", "answer": "7"}


def stored(office, case):
    with office.store.connection() as connection:
        return read_case(connection, case.case_id)


def edit_by_hand(office, case, **fields):
    edited = stored(office, case).case.model_copy(update=fields)
    with office.store.connection() as connection:
        return write_case(connection, edited, by="editor", note="", now=office.now).case


def come_back(office):
    (item,) = office.send(disliked("later", minute=7, version=CANARY))
    return item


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
    expected = office.review_service.detail(item.id).draft.expected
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
    undone = office.review_service.undo(item.id, "first")
    assert (undone.item.status, undone.case, stored(office, case).retired) == ("open", None, True)
    assert not office.review_service.undo(item.id, "first").changed
    assert (office.review(item, expected=SEVEN).case.case_id, stored(office, case).retired) == (case.case_id, False)
    assert (office.review(item, "dismissed").item.status, stored(office, case).retired) == ("dismissed", True)


def test_one_reviewer_never_overwrites_or_undoes_another(office):
    (item,) = office.send(disliked("s"))
    case = office.review(item, expected=SEVEN).case
    assert office.review(item, reviewer="second", expected={"type": "exact", "answer": "8"}).case == case
    third = office.review(item, "dismissed", "third")
    assert (third.item.status, third.case, len(third.notes)) == ("confirmed", case, 2)
    assert office.review_service.undo(item.id, "nobody").case == case
    assert [review.reviewer for review in office.review_service.detail(item.id).reviews] == ["first", "second", "third"]
    assert office.review_service.undo(item.id, "first").case.expected.answer == "8"


def test_a_promotion_that_was_cut_short_is_finished_by_the_job(office, monkeypatch):
    def fail(*_):
        raise OSError("disk full")

    (item,) = office.send(disliked("s"))
    job = promotion.Promoter(office.store, office.review_service.clock)
    job.finish()
    with monkeypatch.context() as patch, pytest.raises(UnavailableError):
        patch.setattr(review_service, "promote", fail)
        office.review(item, expected=SEVEN)
    draft = office.review_service.detail(item.id).draft
    assert stored(office, draft) is None
    job.finish()
    assert stored(office, draft).case.expected.answer == "7"


def test_a_correction_after_asking_for_a_human_is_still_the_expectation(office):
    events = [turn("s", question="退货要几天？"), turn("s", "2", 1, question="转人工")]
    (item,) = office.send([*events, feedback("correction", "s", "2", text="应该是7天")])
    assert (item.turn_id, office.review(item).case.expected.answer) == ("1", "应该是7天")


def test_a_deeply_nested_tool_result_stays_text_in_the_case(office):
    deep = "[" * 199 + "1" + "]" * 199
    (item,) = office.send(disliked("s", tools=[{"name": "t", "result": deep}]))
    assert stored(office, office.review(item).case).case.recorded_tools[0].result == deep


def test_a_correction_of_another_question_that_also_asks_for_a_human_is_not_the_expectation(office):
    other = [turn("s", "2", 2, question="我的退款还没到，转人工"), feedback("correction", "s", "2", 3, text="已到账")]
    items = office.send([*disliked("s"), *other])
    expected = {item.turn_id: office.review_service.detail(item.id).draft.expected for item in items}
    assert {turn_id: each and each.answer for turn_id, each in expected.items()} == {"1": None, "2": "已到账"}


def test_an_edit_by_hand_gives_way_only_to_a_later_review_that_names_its_field(office):
    (item,) = office.send(disliked("s"))
    edited = edit_by_hand(office, office.review(item, expected=SEVEN).case, tags=["edited"], scenario="edited")
    assert office.review_service.detail(item.id).draft == edited
    case = office.review(item, cause="model", scenario="named").case
    assert (case.tags, case.scenario, case.cause, case.expected) == (["edited"], "named", "model", edited.expected)
    assert office.review(item, note="Still so").review.cause == "model"
    office.review_service.undo(item.id, "first")
    assert office.review(item).case.tags == ["edited"]


def test_undoing_the_review_of_a_comeback_restores_the_revision_before_it_and_keeps_later_edits(office):
    (item,) = office.send(disliked("s"))
    edited = edit_by_hand(office, office.review(item, expected=SEVEN).case, tags=["edited"])
    office.review(come_back(office), tags=["named"])
    assert office.review_service.undo(item.id, "first").case == edited
    edit_by_hand(office, office.review(item, cause="tool").case, must_pass=True)
    assert office.review_service.undo(item.id, "first").case == edited.model_copy(update={"must_pass": True})


def test_a_second_reviewer_is_not_shown_the_case_and_takes_it_over_with_its_edits(office):
    office.configure(second_review_share=1)
    (item,) = office.send(disliked("s"))
    edit_by_hand(office, office.review(item, expected=SEVEN).case, tags=["edited"])
    drafts = [office.review_service.detail(item.id, reviewer=name).draft for name in ("first", "second")]
    assert [draft.tags for draft in drafts] == [["edited"], ["thumbs_down"]]
    office.review(item, reviewer="second", expected={"type": "refusal"})
    case = office.review_service.undo(item.id, "first").case
    assert (case.expected.type, case.tags) == ("refusal", ["edited"])


def test_a_second_confirmer_is_told_which_fields_were_not_applied_and_the_first_keeps_the_case(office):
    (item,) = office.send(disliked("s"))
    office.review(item, expected=SEVEN)
    second = office.review(item, reviewer="second", expected=SEVEN, tags=["mine"])
    assert second.notes[0].startswith("Not applied: tags. ")
    again = office.review(item, cause="data")
    assert (again.case.cause, again.case.tags, len(again.notes)) == ("data", ["thumbs_down"], 1)


@pytest.mark.parametrize("reviewer", ["first", "second"])
def test_a_case_retired_by_hand_stays_so_and_the_confirmer_is_told_how_to_restore_it(office, reviewer):
    (item,) = office.send(disliked("s"))
    case = office.review(item).case
    with office.store.connection() as connection:
        retire_case(connection, case.case_id, by="editor", reason="Obsolete", now=office.now)
    result = office.review(item, reviewer=reviewer, expected=SEVEN)
    assert (result.case, stored(office, case).retired) == (None, True)
    assert f"cases restore {case.case_id}" in result.notes[0]


def test_a_late_copy_of_a_review_does_not_decide_a_comeback(office):
    (item,) = office.send(disliked("s"))
    office.review(item, cause="data", round=1)
    assert come_back(office).round == 2
    for given in ({}, {"round": 1}):
        late = office.review(item, cause="data", **given)
        assert (late.changed, late.item.came_back, "now 2" in late.notes[0]) == (False, True, True)
    with pytest.raises(ConflictError, match="opened again"):
        office.review(item, "dismissed", "second", round=1)
    assert office.review(item, cause="data", round=2).item.status == "confirmed"
    office.review(item, cause="tool")
    assert office.review(item, cause="data").case.cause == "tool"


def test_nor_does_a_late_copy_of_a_review_that_was_replaced_or_undone(office):
    (item,) = office.send(disliked("s"))
    office.review(item, cause="data")
    office.review(item, cause="tool")
    office.review(item, "dismissed", "second")
    office.review_service.undo(item.id, "second")
    come_back(office)
    for late in (office.review(item, cause="data"), office.review(item, "dismissed", "second")):
        assert (late.changed, late.item.came_back, late.case.cause) == (False, True, "tool")


@pytest.mark.parametrize("decision", ["confirmed", "dismissed"])
@pytest.mark.parametrize("moved", [{"sessions": ["a"]}, {"wordings": [SALES]}])
def test_the_session_that_was_reviewed_is_not_split_off_until_the_review_is_undone(office, decision, moved):
    (item,) = office.send([*disliked("a"), *disliked("b", SALES.lower()), *disliked("c", SALES.upper())])
    office.review(item, decision, session_id="a")
    with pytest.raises(ConflictError, match="undo the review"):
        office.review_service.split(item.id, SplitRequest(reviewer="first", **moved))
    left, new = office.review_service.split(item.id, SplitRequest(reviewer="first", sessions=["b"]))
    assert (left.status, left.group_size, new.status) == (decision, 2, "open")
    office.review_service.undo(item.id, "first")
    assert office.review_service.split(item.id, SplitRequest(reviewer="first", **moved))[1].session_id == "a"


def test_an_item_whose_promotion_fails_holds_up_no_other_and_is_tried_again(office, monkeypatch, caplog):
    def fail_once(connection, case, **said):
        attempts.append(case)
        if case == attempts[0]:
            raise ValueError("a bad case")
        return write_case(connection, case, **said)

    items, attempts, job = office.send(distinct(3)), [], promotion.Promoter(office.store, office.review_service.clock)
    with monkeypatch.context() as patch:
        patch.setattr(review_service, "promote", lambda *_: None)
        for item in items:
            office.review(item, expected=SEVEN)
    with monkeypatch.context() as patch:
        patch.setattr(promotion, "write_case", fail_once)
        job.finish()
        job.finish()
    assert [stored(office, case) is not None for case in attempts] == [False, True, True, False]
    assert caplog.text.count("failed and will be retried: a bad case") == 1
    job.finish()
    assert stored(office, attempts[0]).status == "active"


def test_a_detail_that_was_just_read_is_not_read_again_and_an_edit_since_then_stays(office, monkeypatch):
    (item,) = office.send(disliked("s"))
    case, detail = office.review(item).case, office.review_service.detail(item.id)
    edit_by_hand(office, case, tags=["edited"])
    monkeypatch.setattr(review_service, "read_detail", lambda *_, **__: pytest.fail("It was read again."))
    case = office.review_service.review(
        item.id, ReviewRequest(reviewer="first", decision="confirmed", cause="tool"), detail
    ).case
    assert (case.cause, case.tags) == ("tool", ["edited"])


def test_a_decision_on_the_page_reads_the_detail_once(office, monkeypatch):
    (item,) = office.send(disliked("s"))
    monkeypatch.setattr(review_service, "read_detail", read := Mock(wraps=review_service.read_detail))
    app = create_app(
        SimpleNamespace(
            review_service=office.review_service, settings=office.review_service.settings, intake_counters=Mock()
        )
    )
    client = TestClient(app, "http://127.0.0.1", cookies={"canaryloop_reviewer": "first"}, follow_redirects=False)
    reply = client.post(f"/review/items/{item.id}", data={"decision": "confirmed"})
    assert (reply.status_code, read.call_count, len(office.items("confirmed"))) == (303, 1, 1)
