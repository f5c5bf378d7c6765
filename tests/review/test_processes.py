"""Desks and case sets that share nothing but the store, as those of several processes do."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from threading import Barrier, BrokenBarrierError

import pytest

from canaryloop.errors import NotFoundError, UnavailableError
from canaryloop.review import service as review_service
from canaryloop.review.cases import repository as book
from canaryloop.review.cases import revisions
from canaryloop.review.cases.requests import EditRequest, Selection, Signed
from canaryloop.review.decisions import promotion, splits
from canaryloop.review.models import ReviewRequest, SplitRequest
from canaryloop.store import claims
from tests.review.cases.samples import case
from tests.review.conftest import Office
from tests.review.failing import disliked, distinct, many


@pytest.fixture(autouse=True)
def as_on_a_server(store, monkeypatch):
    monkeypatch.setattr(store, "shared", True)


@pytest.fixture
def other(store):
    return Office(store)


@pytest.fixture
def slow(monkeypatch):
    """Holds back a write until the rival is about to write too, or has evidently been kept out."""
    both = Barrier(2, timeout=0.3)

    def hold_back(owner, name):
        write = getattr(owner, name)

        def held(*given, **named):
            with suppress(BrokenBarrierError):
                both.wait()
            return write(*given, **named)

        monkeypatch.setattr(owner, name, held)

    return hold_back


def race(*calls):
    """What each gave, or the name of what it raised."""
    start = Barrier(len(calls))
    with ThreadPoolExecutor(len(calls)) as pool:
        tries = [pool.submit(lambda call=call: (start.wait(), call())[1]) for call in calls]
    return [type(each.exception()).__name__ if each.exception() else each.result() for each in tries]


def cases(office):
    return book.Cases(office.store, office.settings, lambda: office.now)


def test_two_reviewers_are_not_given_one_item(office, other, slow):
    items = office.send(distinct(2))
    slow(review_service, "write_lease")
    given = race(lambda: office.next("first").id, lambda: other.next("second").id)
    assert sorted(given) == sorted(item.id for item in items)


def test_of_two_confirmers_one_makes_the_case_and_the_other_is_told(office, other, slow):
    (item,) = office.send(disliked("s"))
    slow(revisions, "append")
    results = race(
        lambda: office.review(item, reviewer="first", expected={"type": "refusal"}),
        lambda: other.review(item, reviewer="second", expected={"type": "exact", "answer": "7"}),
    )
    winner, loser = sorted(results, key=lambda result: len(result.notes))
    (stored,) = cases(office).select(Selection())
    assert (stored.revision, stored.revised_by, winner.case, loser.case) == (
        1,
        winner.review.reviewer,
        stored.case,
        stored.case,
    )
    assert loser.notes[0].startswith("Not applied: expected.")


def test_one_review_sent_to_two_processes_is_stored_once(office, other, slow):
    (item,) = office.send(disliked("s"))
    slow(review_service, "write_review")
    one, two = race(lambda: office.review(item), lambda: other.review(item))
    assert (one.review, {one.changed, two.changed}) == (two.review, {True, False})


def test_a_session_is_either_reviewed_or_split_off(office, other, slow):
    (item,) = office.send(many(2))
    slow(review_service, "write_review")
    slow(splits, "sum_up_items")
    reviewed, split = race(
        lambda: office.review(item, session_id="s0").changed,
        lambda: len(other.review_service.split(item.id, SplitRequest(reviewer="second", sessions=["s0"]))),
    )
    assert (reviewed, split) in [(True, "ConflictError"), ("NotFoundError", 2)]


def test_a_session_that_was_split_off_after_its_reading_decides_nothing(office, other):
    (item,) = office.send(many(2))
    detail = office.review_service.detail(item.id, "s0")
    other.review_service.split(item.id, SplitRequest(reviewer="second", sessions=["s0"]))
    with pytest.raises(NotFoundError, match="Read it again"):
        office.review_service.review(item.id, ReviewRequest(reviewer="first", decision="confirmed"), detail)
    assert (len(office.items()), cases(office).select(Selection())) == (2, [])


def test_an_edit_and_a_review_at_once_both_reach_the_case(office, other, slow):
    (item,) = office.send(disliked("s"))
    case_id = office.review(item).case.case_id
    slow(revisions, "append")
    edited, reviewed = race(
        lambda: cases(other).edit(case_id, EditRequest(by="editor", revision=1, tags=["edited"])).revision,
        lambda: office.review(item, cause="tool").case.cause,
    )
    stored = cases(office).get(case_id)
    assert (reviewed, stored.case.cause) == ("tool", "tool")
    assert (edited, stored.case.tags, stored.revision) in [(2, ["edited"], 3), ("ConflictError", ["thumbs_down"], 2)]


def test_of_two_editors_the_one_who_is_refused_has_saved_nothing(office, other, slow):
    cases(office).take_in([case()], Signed(by="lead"))
    slow(revisions, "append")
    results = race(
        lambda: cases(office).edit("one", EditRequest(by="a", revision=1, scenario="a")).case.scenario,
        lambda: cases(other).edit("one", EditRequest(by="b", revision=1, scenario="b")).case.scenario,
    )
    _, saved = cases(office).get("one").revisions
    assert set(results) == {saved.case.scenario, "ConflictError"}


def test_one_file_imported_twice_at_once_is_added_once(office, other, slow):
    file, signed = [case("one"), case("two")], Signed(by="lead")
    slow(book, "append")
    added = race(lambda: cases(office).take_in(file, signed).added, lambda: cases(other).take_in(file, signed).added)
    assert (sorted(added), len(cases(office).get("two").revisions)) == ([[], ["one", "two"]], 1)


def test_a_clock_that_is_behind_changes_the_order_of_no_split_and_no_revision(office, other):
    other.now -= timedelta(seconds=5)
    (item,) = office.send(many(3))
    _, new = office.review_service.split(item.id, SplitRequest(reviewer="first", sessions=["s0", "s1"]))
    assert [
        each.group_size for each in other.review_service.split(new.id, SplitRequest(reviewer="a", sessions=["s0"]))
    ] == [1, 1]
    cases(office).take_in([case()], Signed(by="lead"))
    assert cases(other).edit("one", EditRequest(by="a", revision=1, scenario="a")).revised_at == office.now


def test_a_desk_that_never_fills_the_queue_sees_what_others_did(office, other):
    assert other.items() == []
    one, two = office.send(distinct(2))
    assert other.items() == [one, two]
    office.review(one)
    office.send(disliked("again", two.question))
    assert [(item.id, item.group_size) for item in other.items()] == [(two.id, 2)]


def test_the_job_retires_the_case_of_an_undo_that_was_cut_short_and_checks_nothing_twice(office, monkeypatch):
    (item,) = office.send(disliked("s"))
    job, case_id = promotion.Promoter(office.store, lambda: office.now), office.review(item).case.case_id
    job.finish()
    office.now -= timedelta(seconds=5)
    monkeypatch.setattr(review_service, "promote", lambda *_: None)
    office.review_service.undo(item.id, "first")
    job.finish()
    assert cases(office).get(case_id).retired
    monkeypatch.setattr(promotion, "promote", lambda *_: pytest.fail("It was checked again."))
    promotion.Promoter(office.store, lambda: office.now).finish()


def test_the_claim_of_a_process_that_died_holds_others_up_until_it_lapses(office, monkeypatch):
    (item,) = office.send(disliked("s"))
    with monkeypatch.context() as patch:
        patch.setattr(claims, "_release", lambda *_: None)
        with claims.claimed(office.store, "reviews"):
            pass
    monkeypatch.setattr(claims, "_LONGEST_WAIT_SECONDS", 0.1)
    with pytest.raises(UnavailableError, match="Nothing was changed"):
        office.review(item)
    assert office.next("first").id == item.id
    monkeypatch.setattr(claims, "LAPSE_SECONDS", 0.5)
    monkeypatch.setattr(claims, "_LONGEST_WAIT_SECONDS", 20)
    assert office.review(item).changed
