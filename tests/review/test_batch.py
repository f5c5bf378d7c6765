from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from canaryloop.analysis.rollouts.models import RolloutRequest
from canaryloop.analysis.rollouts.service import Rollouts
from canaryloop.review.models import Filters
from canaryloop.review.queue.sampling import draw_samples
from canaryloop.review.service import ReviewService
from tests.analysis.given import CANARY, CONTROL, feedback, turn
from tests.analysis.together import opening_with
from tests.review import together
from tests.review.failing import disliked, distinct, many
from tests.support import empty

queued, queued_store = together.queued, together.queued_store

QUIET = [turn(f"quiet{number}", question=f"Where is parcel {number}?", answer="Here") for number in range(60)]


def batch(office, **filters):
    return office.review_service.batch(Filters(**filters))


def draw(office):
    draw_samples(office.store, office.review_service.settings, office.now)
    return office.items(reason="sample")


def test_users_severity_and_being_new_in_the_canary_set_the_order(office):
    office.send(
        [
            *many(9, "Where is my parcel?", "users"),
            *many(9, "Reset my password", "one user", user_id="u"),
            *disliked("canary", "Show my invoices", 1, version=CANARY),
            *disliked("severe", "List the stores"),
            feedback("correction", "severe", text="No"),
            turn("mild", question="Count the orders", error="x"),
        ]
    )
    order = [item.session_id.rstrip("0123456789") for item in batch(office).items]
    assert order == ["users", "canary", "severe", "one user", "mild"]
    # An open rollout says which version is the canary, whichever is the latest.
    rollouts = Rollouts(office.store, office.review_service.settings)
    rollouts.start(RolloutRequest(name="r", agent="bi", control=CANARY, canary=CONTROL))
    assert [item.session_id for item in office.items() if not item.new_in_canary] == ["canary"]


def test_the_batch_fits_the_budget_spreads_over_scenarios_and_carries_over(office):
    office.configure(review_budget=7)
    big = [event for user in "ab" for event in distinct(20, "big", scenario="big", user_id=user)]
    big = [event | {"session_id": event["session_id"] + "ab"[number >= 40]} for number, event in enumerate(big)]
    office.send([*big, *distinct(5, "small", scenario="small")])
    first = batch(office)
    assert (Counter(item.scenario for item in first.items), first.backlog) == ({"big": 5, "small": 2}, 25)
    for _ in range(7):
        office.review(office.next("first"), "dismissed")
    assert (office.next("first"), batch(office).items, batch(office).reviewed) == (None, [], 7)
    assert office.review_service.next_item("first", Filters(), past_budget=True)
    office.now += timedelta(weeks=1)
    later = batch(office)
    assert (len(later.items), later.reviewed, later.backlog, later.week) == (7, 0, 18, "2026-W40")


def test_reviewers_at_once_get_different_items_even_from_different_processes(office):
    office.send(distinct(8))
    services = {
        name: ReviewService(office.store, office.review_service.settings, lambda: office.now) for name in "abcd"
    }
    with ThreadPoolExecutor(4) as pool:
        given = dict(
            zip(services, pool.map(lambda name: services[name].next_item(name, Filters()).id, services), strict=True)
        )
    assert len(set(given.values())) == 4
    assert {name: office.next(name).id for name in given} == given
    office.now += timedelta(minutes=16)
    assert office.next("e").id == batch(office).items[0].id


@opening_with(distinct(3))
def test_a_skipped_or_unsure_item_goes_to_others_and_an_undone_one_comes_back(queued):
    one, two, three = queued.items()
    queued.review_service.skip(queued.next("first").id, "first")
    assert queued.review(queued.next("first"), "unsure").item.status == "open"
    queued.review(queued.next("first"), "dismissed")
    assert (queued.next("first"), queued.next("second").id) == (None, one.id)
    queued.review_service.undo(three.id, "first")
    assert (queued.next("first").id, queued.next("third").id) == (three.id, two.id)


@opening_with(distinct(1))
def test_a_share_of_items_goes_to_a_second_reviewer(queued):
    (item,) = queued.items()
    queued.review(item)
    assert queued.next("second") is None
    queued.configure(second_review_share=1)
    assert (queued.next("first"), queued.next("second").second_review) == (None, True)
    queued.review(item, "dismissed", "second")
    assert queued.next("third") is None


def test_a_random_sample_of_unflagged_sessions_is_in_the_batch_and_not_in_the_queue(office):
    office.configure(review_budget=20, review_sample=4)
    office.send([*QUIET, *distinct(30)])
    sample = draw(office)
    assert [item.session_id.startswith("quiet") for item in sample] == [True] * 4
    assert len(office.items()) == 30
    assert [place for place, item in enumerate(batch(office).items, 1) if item.reasons == ["sample"]] == [5, 10, 15, 20]

    # The draw does not depend on which sessions came first.
    empty(office.store)
    office.send(QUIET[:5])
    draw(office)
    office.send([*QUIET, *distinct(30)])
    assert draw(office) == sample

    office.review(sample[0], "dismissed")
    office.send([feedback("thumbs_down", sample[1].session_id)])
    again = draw(office)
    assert (len(again), sample[1] in again, sample[2] in again) == (3, False, True)
    office.now += timedelta(weeks=1)
    assert office.items(reason="sample") == []
    assert {item.session_id for item in draw(office)} != {item.session_id for item in sample}


def test_a_good_session_can_become_a_case_and_a_missed_failure_does_not_expect_its_answer(office):
    office.send(QUIET[:3])
    good, missed, plain = draw(office)
    assert office.review(good, "dismissed", make_case=True).case.expected.answer == "Here"
    assert office.review(missed).case.expected is None
    assert office.review(plain, "dismissed").case is None
