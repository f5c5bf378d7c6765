"""Starting, changing and closing a rollout, and its history."""

from datetime import timedelta

import pytest

from canaryloop.analysis.rollouts import evaluator
from canaryloop.analysis.rollouts import service as book
from canaryloop.analysis.rollouts.evaluations import Evaluation, store_evaluations
from canaryloop.errors import ConflictError, InputError, NotFoundError
from canaryloop.settings import Settings
from tests.analysis.given import CANARY, CONTROL, NOW, START, add, at, turn
from tests.analysis.rolling import Process, bad, codes, good, meanwhile


@pytest.fixture
def process(store):
    return Process(store)


def test_versions_never_seen_read_wait_from_the_start_and_at_the_deadline_inconclusive(process):
    rollout = process.start(started_at=None, deadline="1h").rollout
    assert (rollout.number, rollout.started_at, rollout.rules.deadline) == (1, NOW, NOW + timedelta(hours=1))
    report = process.report()
    assert (report.verdict, report.stale, report.evaluated_at) == ("wait", False, None)
    assert (process.evaluate(0).verdict, process.report().evaluated_at) == ("wait", NOW)
    assert process.evaluate(3600).verdict == "inconclusive"


def test_only_traffic_from_the_start_counts_and_a_new_rollout_does_not_wait_for_the_interval(store, process):
    bad(store)
    process.start(started_at=at(300))
    assert process.evaluate(0).arms.canary.users == 150
    process.start("whole")
    assert process.evaluate(1).evaluated_at == NOW
    assert process.rollouts.report("whole").arms.canary.users == 300
    assert process.evaluate(9).evaluated_at == NOW + timedelta(seconds=10)


def test_the_same_canary_again_changes_nothing_and_names_what_was_not_applied(store, process):
    given = {"share": "10%", "deadline": "48h", "margins": "cost=10%"}
    first = process.start(**given)
    later = Process(store, NOW + timedelta(hours=1), Settings(maturity_minutes=5))
    assert later.start(**given) == later.start(control=None, started_at=None) == (first.rollout, False, [])
    again = later.start(**given | {"control": "v0", "alpha": "1%", "margins": "cost=5%"})
    assert again.rollout == first.rollout
    assert [note.split("`")[1] for note in again.notes] == ["control", "margins", "alpha"]
    assert (first.created, first.rollout.rules.maturity_minutes, later.actions()) == (True, 30, ["start"])


@pytest.mark.parametrize("how", ["another canary", "another agent", "after a close"])
def test_the_next_rollout_inherits_neither_verdict_nor_decision(store, process, how):
    bad(store)
    process.start()
    assert process.evaluate().verdict == "rollback"
    process.decide("promote")
    if how == "after a close":
        process.rollouts.close("web")
    process.start(started_at=None, **{"another canary": {"canary": "v3"}, "another agent": {"agent": "x"}}.get(how, {}))
    for report in (process.report(), process.evaluate()):
        assert (report.number, report.verdict, report.override, report.rollback_at) == (2, "wait", None, None)
    old = process.rollouts.report("web", 1)
    assert old.closed_at and old.override.measured_verdict == "rollback"


def test_an_evaluation_under_way_reaches_neither_the_next_rollout_nor_the_closed_one(store, process, monkeypatch):
    bad(store)
    process.start()
    meanwhile(monkeypatch, evaluator, "assess", lambda: process.start(canary="v3"))
    assert (process.evaluate().canary, process.report().verdict) == ("v3", "wait")
    assert (process.actions(1), process.rollouts.history("web", 1).total_evaluations) == (["start", "close"], 0)


def test_a_closed_rollout_keeps_its_last_report_and_refuses_changes(store, process):
    good(store)
    process.start()
    last = process.evaluate()
    assert process.rollouts.close("web", canary="v9").closed_at is None
    closed = process.rollouts.close("web", canary=CANARY, promoted=True, reason="Shipped.")
    assert process.evaluate(3600) == last.model_copy(update={"closed_at": closed.closed_at})
    assert process.rollouts.close("web", promoted=False) == closed
    for change in (lambda: process.rollouts.set_share("web", 0.5), lambda: process.decide("rollback")):
        with pytest.raises(ConflictError, match="was closed"):
            change()


def test_a_decision_by_hand_stands_even_when_stale_until_it_is_withdrawn(store, process):
    good(store)
    process.start()
    process.evaluate()
    with pytest.raises(ConflictError, match="not 'v9'"):
        process.decide("rollback", canary="v9")
    override = process.decide("rollback", "客户投诉", by="on-call").override
    assert (override.reason, override.by, override.at) == ("客户投诉", "on-call", process.now)
    assert (override.measured_verdict, process.evaluate().verdict) == ("promote", "rollback")
    assert process.decide("rollback", "客户投诉", by="on-call").override == override
    process.decide("promote")
    report = process.report(after=3600)
    assert (report.verdict, report.stale, report.override.measured_verdict) == ("promote", True, "wait")
    assert (process.decide("withdraw").verdict, process.report().override) == ("wait", None)
    assert process.actions() == ["start", "decision", "decision", "decision"]


def test_shares_are_recorded_once_each_and_checked_against_the_traffic(store, process):
    good(store)
    process.now = START
    process.start(share="10%")
    process.rollouts.set_share("web", 0.1)
    process.rollouts.set_share("web", 0.9, canary="v9")
    process.start("ramped", share="10%")
    process.rollouts.set_share("ramped", 0.5)
    process.now = NOW
    assert (codes(process.evaluate()), process.actions()) == (["sample_ratio"], ["start"])
    assert [declared.share for declared in process.rollouts.get("ramped").shares] == [0.1, 0.5]
    assert process.rollouts.report("ramped").verdict == "promote"


def test_two_processes_that_write_at_once_lose_nothing(store, process, monkeypatch):
    neighbour = Process(store)
    meanwhile(monkeypatch, book, "append", neighbour.start)
    assert process.start()[:2] == (neighbour.rollouts.get("web"), False)
    meanwhile(monkeypatch, book, "append", lambda: neighbour.decide("wait"))
    rollout = process.rollouts.set_share("web", 0.2)
    assert (rollout.number, rollout.share, rollout.decision.verdict) == (1, 0.2, "wait")
    meanwhile(monkeypatch, book, "append", lambda: neighbour.rollouts.close("web"))
    with pytest.raises(ConflictError):
        process.decide("promote")
    meanwhile(monkeypatch, book, "append", lambda: neighbour.start(canary="v3"))
    assert process.start(canary="v4").rollout.number == 3
    assert neighbour.rollouts.get("web", 2).closed_at


def served(store, minute, **turns):
    add(store, [turn(f"{minute}{v}{n}", minute=minute, version=v) for v, count in turns.items() for n in range(count)])


def test_the_control_left_out_is_the_version_that_serves_now_and_then_stays(store, process):
    with pytest.raises(InputError, match="give `control`"):
        process.start(control=None)
    served(store, 0, v0=500)
    served(store, 10, v1=150, v0=5, v2=400)
    assert process.start(control=None).rollout.control == "v1"
    served(store, 20, v7=300)
    assert process.start(control=None).rollout.control == "v1"


@pytest.mark.parametrize(
    ("ending", "afterwards", "control"),
    [
        ({"promoted": True}, {}, "v2"),
        ({"promoted": False}, {}, "v1"),
        ({"promoted": True}, {"v1": 3}, "v1"),
        ({}, {"v2": 3}, "v2"),
        ({}, {}, None),
        (None, {}, "v1"),
        (None, {"v2": 200}, "v2"),
    ],
)
def test_the_next_control_follows_from_how_the_last_rollout_ended(store, process, ending, afterwards, control):
    served(store, 0, v1=40, v2=60)
    process.now = at(5)
    process.start()
    if ending is not None:
        process.rollouts.close("web", **ending)
    served(store, 10, **afterwards)
    process.now = at(15)
    if control is None:
        with pytest.raises(InputError, match="since the last rollout"):
            process.start(control=None, canary="v3")
    else:
        assert process.start(control=None, canary="v3").rollout.control == control


def test_a_start_in_the_future_or_past_its_deadline_says_so(process):
    assert "Nothing counts until" in process.start("early", started_at=NOW + timedelta(hours=8)).notes[0]
    assert "has already passed" in process.start("late", deadline="1h").notes[0]


def test_a_refused_start_leaves_the_open_rollout_open(process):
    rollout = process.start().rollout
    with pytest.raises(InputError, match="both 'v1'"):
        process.start(canary=CONTROL)
    assert process.rollouts.get("web") == rollout
    with pytest.raises(NotFoundError, match="There are 'web'"):
        process.rollouts.report("wbe")
    with pytest.raises(NotFoundError, match="no number 0"):
        process.rollouts.history("web", 0)


def test_history_is_evenly_thinned_and_keeps_every_change_of_verdict(store, process):
    rollout, blank = process.start().rollout, process.report()
    with store.connection() as connection:
        for step in range(41):
            report = blank.model_copy(update={"verdict": "promote" if step == 13 else "wait", "reason": str(step)})
            store_evaluations(connection, {rollout.id: Evaluation(step, at(step), 0, report)})
    thinned = process.rollouts.history("web", limit=5)
    assert [int(point.reason) for point in thinned.evaluations] == [0, 10, 13, 14, 20, 30, 40]
    assert thinned.total_evaluations == len(process.rollouts.history("web").evaluations) == 41


def test_a_turn_from_a_moment_before_the_close_does_not_choose_the_control(store, process):
    served(store, 0.005, v1=5)
    process.now = at(0.01)
    process.start()
    process.rollouts.close("web", promoted=True)
    assert process.start(control=None, canary="v3").rollout.control == "v2"
