"""Test environments stay out of the queue, the sample and the digest, in whatever order events come."""

from itertools import permutations

import pytest

from canaryloop.review.cases.coverage import CoverageQuery
from canaryloop.review.cases.repository import Cases
from canaryloop.review.queue import exclusions, intake
from canaryloop.review.queue.sampling import draw_samples
from tests.analysis.given import NOW, turn
from tests.analysis.rolling import meanwhile
from tests.analysis.together import sent_by
from tests.review.failing import SALES, disliked, many
from tests.support import rows

QA = {"attributes": {"environment": "qa"}}
DAY = 24 * 60


def groups(items):
    return sorted((item.question, item.group_size) for item in items)


def quiet(count, prefix, **fields):
    return [turn(f"{prefix}{number}", question="Which are open?", answer="All", **fields) for number in range(count)]


def test_the_queue_is_the_same_whenever_production_first_comes(office, monkeypatch):
    """Each order of the batches is played by two agents of its own."""
    monkeypatch.setattr(exclusions, "_SESSIONS_PER_PASS", 1)
    batches = [
        ("live", many(3, prefix="qa", version="v3", minute=-DAY, **QA) + disliked("only-qa", "List all returns", **QA)),
        ("live", many(2)),
        ("tested", disliked("elsewhere", "Top stores?", **QA)),
    ]
    orders = list(enumerate(permutations(batches)))
    for step in range(len(batches)):
        office.send([event for n, order in orders for event in sent_by(f"{order[step][0]}-{n}", order[step][1])])
    for n, _ in orders:
        assert groups(office.items(agent=f"live-{n}")) == [(SALES, 2)]
        assert groups(office.items(agent=f"tested-{n}")) == [("Top stores?", 1)]
    assert rows(office.store, "SELECT uniqExact(agent) FROM debuts WHERE version = 'v3'") == [(len(orders),)]


def test_a_change_of_the_setting_reaches_what_was_queued_before(office):
    office.configure(test_environments=[])
    assert groups(office.send(many(3, prefix="qa", **QA) + many(2))) == [(SALES, 5)]
    for settings, size in (({}, 2), ({"test_environments": ["uat"]}, 5)):
        office.configure(**settings)
        intake.take_in(office.store, office.review_service.settings, NOW)
        assert groups(office.items()) == [(SALES, size)]
        assert intake.take_in(office.store, office.review_service.settings, NOW) == 0


def test_test_sessions_return_when_the_other_traffic_is_gone(office):
    assert groups(office.send(many(3, prefix="qa", **QA) + quiet(1, "real"))) == []
    assert groups(office.send(quiet(1, "real", revision=1, **QA))) == [(SALES, 3)]


def test_a_withdrawal_that_fails_part_way_is_finished_by_the_next_intake(office, monkeypatch):
    office.send(many(3, prefix="qa", **QA))
    meanwhile(monkeypatch, intake, "sum_up_items", lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        office.send(quiet(1, "real"))
    assert office.send([]) == []


def test_an_intake_that_is_overtaken_by_the_first_production_turn_leaves_nothing_behind(office, monkeypatch):
    meanwhile(monkeypatch, intake, "find_failures", lambda: office.send(quiet(1, "real")))
    assert office.send(many(3, prefix="qa", **QA)) == []


def test_the_sample_loses_test_sessions_even_if_a_reviewer_was_shown_one(office):
    office.send(quiet(20, "qa", **QA))
    draw_samples(office.store, office.review_service.settings, NOW)
    assert office.next("first", reason="sample").session_id.startswith("qa")
    office.send(quiet(2, "real", minute=-10 * DAY))
    draw_samples(office.store, office.review_service.settings, NOW)
    assert sorted(item.session_id for item in office.items(reason="sample")) == ["real0", "real1"]


def test_the_digest_and_the_coverage_count_no_test_session(office):
    office.send(many(3, prefix="qa", **QA) + many(1) + quiet(3, "real"))
    volume = office.review_service.digest("last").volume
    assert (volume.sessions, volume.flagged) == (4, 1)
    assert Cases(office.store, office.review_service.settings, lambda: NOW).coverage(CoverageQuery()).sessions == 4
