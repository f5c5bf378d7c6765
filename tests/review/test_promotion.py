import pytest

from canaryloop.errors import ConflictError, UnavailableError
from canaryloop.review import service as review_service
from canaryloop.review.cases.revisions import read_case, retire_case, write_case
from canaryloop.review.decisions import promotion
from canaryloop.review.models import ReviewRequest, SplitRequest
from tests.analysis.given import CANARY, at, feedback, signal, turn
from tests.analysis.together import opening_with
from tests.review import together
from tests.review.failing import SALES, disliked, distinct

queued, queued_store = together.queued, together.queued_store

CALL = {"name": "query", "args": {"region": "华东"}, "result": "42"}
LABELS = {"scenario": "问数", "user_role": "manager", "attributes": {"difficulty": "hard", "tags": "时间，地区"}}
DEEP = "[" * 199 + "1" + "]" * 199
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


@opening_with(
    [
        turn("s", question="Hello there, who are you?", answer="A bot", **LABELS),
        turn("s", "2", 1, question=SALES, answer="42", tools=[CALL, "transfer_to_human_agents"]),
        feedback("correction", "s", "2", text="It is 7"),
    ]
)
def test_a_confirmed_item_becomes_a_case_with_all_that_is_needed_to_replay_it(queued):
    (item,) = queued.items()
    result = queued.review(item, cause="data", variations=["east sales?"])
    case = stored(queued, result.case).case.model_dump(mode="json", exclude_none=True)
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
    assert (case["expected_tools"], case["recorded_tools"][0]) == ([], CALL)
    assert (case["tags"], case["source"]) == (["时间", "地区", "correction", "handoff"], "online_feedback_2026-09")
    assert (
        case["provenance"] | {"item": item.id, "session_id": "s", "turn_id": "2", "reviewer": "first"}
        == case["provenance"]
    )


@pytest.mark.parametrize(
    ("text", "kind"),
    [("-- mine\nSELECT sum(x) FROM sales", "result_match"), ("DELETE FROM sales", None), ("looked it up", None)],
)
@opening_with(lambda text, **_: [turn("s", question=SALES), signal("manual_query", "s", text=text)])
def test_a_manual_query_is_the_reference_only_if_it_is_a_query(queued, text, kind):
    (item,) = queued.items()
    expected = queued.review_service.detail(item.id).draft.expected
    assert (expected and expected.type) == kind


@opening_with(disliked("s"))
def test_a_review_sent_twice_changes_nothing_and_spares_an_edit_by_hand(queued):
    (item,) = queued.items()
    first = queued.review(item, expected=SEVEN)
    with queued.store.connection() as connection:
        write_case(connection, first.case.model_copy(update={"tags": ["edited"]}), by="editor", note="", now=queued.now)
    second = queued.review(item, expected=SEVEN)
    assert (first.changed, second.changed, second.review) == (True, False, first.review)
    assert (stored(queued, first.case).revision, second.case.tags) == (2, ["edited"])


@opening_with(disliked("s"))
def test_a_case_with_no_expectation_is_a_draft_until_a_review_gives_one(queued):
    (item,) = queued.items()
    draft = queued.review(item)
    assert (draft.case.expected, "draft" in draft.notes[0]) == (None, True)
    assert queued.review(item, reviewer="second", expected=SEVEN).case.expected.answer == "7"


@opening_with(disliked("s"))
def test_undoing_or_changing_the_decision_retires_the_case_and_confirming_again_revives_it(queued):
    (item,) = queued.items()
    case = queued.review(item, expected=SEVEN).case
    undone = queued.review_service.undo(item.id, "first")
    assert (undone.item.status, undone.case, stored(queued, case).retired) == ("open", None, True)
    assert not queued.review_service.undo(item.id, "first").changed
    assert (queued.review(item, expected=SEVEN).case.case_id, stored(queued, case).retired) == (case.case_id, False)
    assert (queued.review(item, "dismissed").item.status, stored(queued, case).retired) == ("dismissed", True)


@opening_with(disliked("s"))
def test_one_reviewer_never_overwrites_or_undoes_another(queued):
    (item,) = queued.items()
    case = queued.review(item, expected=SEVEN).case
    assert queued.review(item, reviewer="second", expected={"type": "exact", "answer": "8"}).case == case
    third = queued.review(item, "dismissed", "third")
    assert (third.item.status, third.case, len(third.notes)) == ("confirmed", case, 2)
    assert queued.review_service.undo(item.id, "nobody").case == case
    assert [review.reviewer for review in queued.review_service.detail(item.id).reviews] == ["first", "second", "third"]
    assert queued.review_service.undo(item.id, "first").case.expected.answer == "8"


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


@opening_with(
    [
        turn("s", question="退货要几天？"),
        turn("s", "2", 1, question="转人工"),
        feedback("correction", "s", "2", text="应该是7天"),
    ]
)
def test_a_correction_after_asking_for_a_human_is_still_the_expectation(queued):
    (item,) = queued.items()
    assert (item.turn_id, queued.review(item).case.expected.answer) == ("1", "应该是7天")


@opening_with(disliked("s", tools=[{"name": "t", "result": DEEP}]))
def test_a_deeply_nested_tool_result_stays_text_in_the_case(queued):
    (item,) = queued.items()
    assert stored(queued, queued.review(item).case).case.recorded_tools[0].result == DEEP


@opening_with(
    [
        *disliked("s"),
        turn("s", "2", 2, question="我的退款还没到，转人工"),
        feedback("correction", "s", "2", 3, text="已到账"),
    ]
)
def test_a_correction_of_another_question_that_also_asks_for_a_human_is_not_the_expectation(queued):
    items = queued.items()
    expected = {item.turn_id: queued.review_service.detail(item.id).draft.expected for item in items}
    assert {turn_id: each and each.answer for turn_id, each in expected.items()} == {"1": None, "2": "已到账"}


@opening_with(disliked("s"))
def test_an_edit_by_hand_yields_only_to_a_later_review_that_names_its_field(queued):
    (item,) = queued.items()
    edited = edit_by_hand(queued, queued.review(item, expected=SEVEN).case, tags=["edited"], scenario="edited")
    assert queued.review_service.detail(item.id).draft == edited
    case = queued.review(item, cause="model", scenario="named").case
    assert (case.tags, case.scenario, case.cause, case.expected) == (["edited"], "named", "model", edited.expected)
    assert queued.review(item, note="Still so").review.cause == "model"
    queued.review_service.undo(item.id, "first")
    assert queued.review(item).case.tags == ["edited"]


@opening_with(disliked("s"))
def test_undoing_the_review_of_a_comeback_restores_the_revision_before_it_and_keeps_later_edits(queued):
    (item,) = queued.items()
    edited = edit_by_hand(queued, queued.review(item, expected=SEVEN).case, tags=["edited"])
    queued.review(come_back(queued), tags=["named"])
    assert queued.review_service.undo(item.id, "first").case == edited
    edit_by_hand(queued, queued.review(item, cause="tool").case, must_pass=True)
    assert queued.review_service.undo(item.id, "first").case == edited.model_copy(update={"must_pass": True})


@opening_with(disliked("s"))
def test_a_second_reviewer_is_not_shown_the_case_and_takes_it_over_with_its_edits(queued):
    queued.configure(second_review_share=1)
    (item,) = queued.items()
    edit_by_hand(queued, queued.review(item, expected=SEVEN).case, tags=["edited"])
    drafts = [queued.review_service.detail(item.id, reviewer=name).draft for name in ("first", "second")]
    assert [draft.tags for draft in drafts] == [["edited"], ["thumbs_down"]]
    queued.review(item, reviewer="second", expected={"type": "refusal"})
    case = queued.review_service.undo(item.id, "first").case
    assert (case.expected.type, case.tags) == ("refusal", ["edited"])


@opening_with(disliked("s"))
def test_a_second_confirmer_is_told_which_fields_were_not_applied_and_the_first_keeps_the_case(queued):
    (item,) = queued.items()
    queued.review(item, expected=SEVEN)
    second = queued.review(item, reviewer="second", expected=SEVEN, tags=["mine"])
    assert second.notes[0].startswith("Not applied: tags. ")
    again = queued.review(item, cause="data")
    assert (again.case.cause, again.case.tags, len(again.notes)) == ("data", ["thumbs_down"], 1)


@pytest.mark.parametrize("reviewer", ["first", "second"])
@opening_with(disliked("s"))
def test_a_case_retired_by_hand_stays_so_and_the_confirmer_is_told_how_to_restore_it(queued, reviewer):
    (item,) = queued.items()
    case = queued.review(item).case
    with queued.store.connection() as connection:
        retire_case(connection, case.case_id, by="editor", reason="Obsolete", now=queued.now)
    result = queued.review(item, reviewer=reviewer, expected=SEVEN)
    assert (result.case, stored(queued, case).retired) == (None, True)
    assert f"cases restore {case.case_id}" in result.notes[0]


@opening_with(disliked("s"))
def test_a_late_copy_of_a_review_does_not_decide_a_comeback(queued):
    (item,) = queued.items()
    queued.review(item, cause="data", round=1)
    assert come_back(queued).round == 2
    for given in ({}, {"round": 1}):
        late = queued.review(item, cause="data", **given)
        assert (late.changed, late.item.came_back, "now 2" in late.notes[0]) == (False, True, True)
    with pytest.raises(ConflictError, match="opened again"):
        queued.review(item, "dismissed", "second", round=1)
    assert queued.review(item, cause="data", round=2).item.status == "confirmed"
    queued.review(item, cause="tool")
    assert queued.review(item, cause="data").case.cause == "tool"


@opening_with(disliked("s"))
def test_a_late_copy_of_a_review_that_was_replaced_or_undone_does_not_decide_a_comeback(queued):
    (item,) = queued.items()
    queued.review(item, cause="data")
    queued.review(item, cause="tool")
    queued.review(item, "dismissed", "second")
    queued.review_service.undo(item.id, "second")
    come_back(queued)
    for late in (queued.review(item, cause="data"), queued.review(item, "dismissed", "second")):
        assert (late.changed, late.item.came_back, late.case.cause) == (False, True, "tool")


@pytest.mark.parametrize("decision", ["confirmed", "dismissed"])
@pytest.mark.parametrize("moved", [{"sessions": ["a"]}, {"wordings": [SALES]}])
@opening_with([*disliked("a"), *disliked("b", SALES.lower()), *disliked("c", SALES.upper())])
def test_the_session_that_was_reviewed_is_not_split_off_until_the_review_is_undone(queued, decision, moved):
    (item,) = queued.items()
    queued.review(item, decision, session_id="a")
    with pytest.raises(ConflictError, match="undo the review"):
        queued.review_service.split(item.id, SplitRequest(reviewer="first", **moved))
    left, new = queued.review_service.split(item.id, SplitRequest(reviewer="first", sessions=["b"]))
    assert (left.status, left.group_size, new.status) == (decision, 2, "open")
    queued.review_service.undo(item.id, "first")
    assert queued.review_service.split(item.id, SplitRequest(reviewer="first", **moved))[1].session_id == "a"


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


@opening_with(disliked("s"))
def test_a_detail_that_was_just_read_is_not_read_again_and_an_edit_since_then_stays(queued, monkeypatch):
    (item,) = queued.items()
    case, detail = queued.review(item).case, queued.review_service.detail(item.id)
    edit_by_hand(queued, case, tags=["edited"])
    monkeypatch.setattr(review_service, "read_detail", lambda *_, **__: pytest.fail("It was read again."))
    case = queued.review_service.review(
        item.id, ReviewRequest(reviewer="first", decision="confirmed", cause="tool"), detail
    ).case
    assert (case.cause, case.tags) == ("tool", ["edited"])
