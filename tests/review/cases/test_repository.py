from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import count

import pytest

from canaryloop.analysis.sessions.settling.settle import settle
from canaryloop.errors import ConflictError, InputError, NotFoundError
from canaryloop.review.cases.coverage import CoverageQuery
from canaryloop.review.cases.repository import Cases
from canaryloop.review.cases.requests import AddRequest, EditRequest, RetireRequest, Selection, Signed
from canaryloop.review.cases.revisions import append, following, read_case
from tests.analysis.given import NOW, SETTINGS, add, turn
from tests.review.cases.samples import case

LEAD = Signed(by="lead")


@pytest.fixture
def cases(store):
    """Each reading of its clock is a minute later."""
    minutes = count()
    return Cases(store, SETTINGS, lambda: NOW + timedelta(minutes=next(minutes)))


def edit(cases, revision, by="lead", **fields):
    return cases.edit("one", EditRequest(by=by, revision=revision, **fields))


def standing(cases, **selection):
    return [(each.case.case_id, each.revision, each.status) for each in cases.select(Selection(**selection))]


def test_every_change_is_a_revision_and_the_set_can_be_read_as_it_stood(cases):
    cases.take_in([case(expected=None)], LEAD)
    edit(cases, 1, by="second", expected={"type": "refusal"})
    cases.retire("one", RetireRequest(by="third", reason="The policy changed."))

    revisions = cases.get("one").changes()
    assert [(each.revised_by, each.note, [one.field for one in changed]) for each, changed in revisions] == [
        ("lead", "Imported.", []),
        ("second", "Edited.", ["expected"]),
        ("third", "The policy changed.", []),
    ]
    then = [standing(cases, as_of=NOW + timedelta(seconds=seconds)) for seconds in (-0.000001, 0, 60, 1e10)]
    assert then == [[], [("one", 1, "draft")], [("one", 2, "active")], [("one", 3, "retired")]]
    assert cases.get("one", NOW).case.expected is None
    with pytest.raises(NotFoundError, match="did not exist yet"):
        cases.get("one", NOW - timedelta(days=1))


def test_what_changes_nothing_adds_no_revision(cases):
    added = [cases.add(AddRequest(by="lead", case_id="one", question="Why?", tags=["a"])) for _ in range(2)]
    edits = [edit(cases, 1, tags=["a"]), edit(cases, 1, tags=None), edit(cases, 1, tags=None)]
    retired = [cases.retire("one", RetireRequest(by="lead", reason="Old.")) for _ in range(2)]
    restored = [cases.restore("one", LEAD) for _ in range(2)]
    assert [each.revision for each in added + edits + retired + restored] == [1, 1, 1, 2, 2, 3, 3, 4, 4]
    assert [each.changed for each in edits] == [False, True, False]


def test_of_editors_who_saw_the_same_revision_one_saves_and_the_rest_are_told(cases):
    cases.take_in([case()], LEAD)
    with ThreadPoolExecutor(4) as pool:
        tries = [pool.submit(edit, cases, 1, scenario=str(number)) for number in range(4)]
    assert sorted(type(each.exception()).__name__ for each in tries) == ["ConflictError"] * 3 + ["NoneType"]
    assert cases.get("one").revision == 2


def test_a_collision_with_another_process_is_told_and_both_changes_are_kept(cases, store):
    cases.take_in([case()], LEAD)
    with store.connection() as connection:
        seen = read_case(connection, "one")
        edit(cases, 1, scenario="theirs")
        with pytest.raises(ConflictError, match="at the same moment"):
            append(connection, [following(seen, case(scenario="ours"), by="other", note="", now=NOW)])
    assert [each.case.scenario for each in cases.get("one").revisions] == [None, "theirs", "ours"]


def test_adding_never_overwrites_and_a_retired_case_is_not_edited(cases):
    cases.take_in([case()], LEAD)
    with pytest.raises(ConflictError, match="already"):
        cases.add(AddRequest(by="lead", case_id="one", question="Another?"))
    cases.retire("one", RetireRequest(by="lead", reason="Old."))
    with pytest.raises(ConflictError, match="Restore it"):
        edit(cases, 2, scenario="new")


def test_an_import_changes_what_is_new_and_never_undoes_later_work(cases):
    file = [case("one"), case("two"), case("three"), case("four", provenance={"review": "r"})]
    cases.take_in(file, LEAD)
    assert cases.take_in(file, LEAD).unchanged == ["one", "two", "three", "four"]
    edit(cases, 1, scenario="by hand")
    cases.retire("two", RetireRequest(by="lead", reason="Old."))

    result = cases.take_in([*file[:3], case("four", agent=None, tags=["new"]), case("five", expected=None)], LEAD)

    assert result.model_dump(include={"added", "changed", "unchanged", "kept", "drafts", "notes"}) == {
        "added": ["five"],
        "changed": ["four"],
        "unchanged": ["three"],
        "kept": ["one", "two"],
        "drafts": ["five"],
        "notes": [],
    }
    assert cases.get("four").case == case("four", tags=["new"], provenance={"review": "r"})


def test_an_import_that_would_take_another_agents_case_changes_nothing(cases):
    cases.take_in([case()], LEAD)
    with pytest.raises(InputError, match="belongs to the agent 'bi'"):
        cases.take_in([case("new"), case(agent="support")], LEAD)
    assert standing(cases) == [("one", 1, "active")]


def test_coverage_stands_beside_recent_traffic_and_names_the_thin_strata(cases, store):
    mix = ["sales"] * 6 + ["退款"] * 3 + ["stock"]
    events = [turn(f"s{number}", scenario=scenario) for number, scenario in enumerate(mix)]
    add(store, [*events, turn("old", minute=-50_000, scenario="gone"), turn("other", agent="hr", scenario="leave")])
    settle(store, SETTINGS)
    made = [case(f"a{n}", scenario="stock", difficulty="easy") for n in range(8)]
    made += [case(f"b{n}", scenario="sales") for n in range(2)]
    cases.take_in([*made, case("draft", scenario="退款", expected=None), case("plain"), case("gone")], LEAD)
    cases.retire("gone", RetireRequest(by="lead", reason="Old."))

    coverage = cases.coverage(CoverageQuery(agent="bi", minimum=2))

    scenarios, difficulties, _ = coverage.breakdowns
    assert [(each.name, each.cases, each.drafts, each.sessions) for each in scenarios.strata] == [
        ("sales", 2, 0, 6),
        ("退款", 0, 1, 3),
        ("stock", 8, 0, 1),
    ]
    assert coverage.thin == [
        "The scenario sales is thin: 20.0% of the cases, for 60.0% of the traffic.",
        "The scenario 退款 is thin: 0 of the 2 cases wanted, for 30.0% of the traffic.",
    ]
    assert scenarios.cases_outside == 1
    assert [(each.name, each.sessions, each.traffic_share) for each in difficulties.strata] == [("easy", None, None)]

    add(store, [turn("hard", scenario="sales", attributes={"difficulty": "hard"})])
    settle(store, SETTINGS)
    _, difficulties, both = cases.coverage(CoverageQuery(agent="bi")).breakdowns
    assert [(each.name, each.sessions) for each in difficulties.strata + both.strata] == [
        *[("hard", 1), ("easy", 0)],
        *[("sales / hard", 1), ("stock / easy", 0)],
    ]


def test_one_text_in_a_request_is_a_list_as_it_is_in_a_file():
    expected = {"type": "keywords", "include": ["Yes, we do"], "exclude": "保本、稳赚"}
    sent = EditRequest(by="lead", revision=1, expected=expected, forbidden_tools="refund, cancel")
    assert (sent.expected.include, sent.expected.exclude) == (["Yes, we do"], ["保本", "稳赚"])
    assert sent.forbidden_tools == ["refund", "cancel"]
