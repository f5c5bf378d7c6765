"""Rollouts on the real store and engine, with a clock that the test moves."""

from datetime import timedelta
from functools import partial

import pytest

from canaryloop.analysis.rollouts import book, evaluator
from canaryloop.analysis.rollouts.book import Rollouts
from canaryloop.analysis.rollouts.evaluations import Evaluation, store_evaluation
from canaryloop.analysis.rollouts.evaluator import Evaluator
from canaryloop.analysis.rollouts.models import DecisionRequest, RolloutRequest
from canaryloop.analysis.settling.settle import rebuild, settle
from canaryloop.errors import ConflictError, InputError, NotFoundError, UnavailableError
from canaryloop.settings import Settings
from tests.analysis.given import AGENT, CANARY, CONTROL, NOW, SETTINGS, START, add, at, sessions, turn

LONG_AGO = NOW - timedelta(hours=1)


class Process:
    """What one service holds. A second one on the same store is a restart, or a neighbour."""

    def __init__(self, store, now=NOW, settings=SETTINGS):
        self.store, self.now, self.stalled_since = store, now, None
        self.settle = partial(settle, store, settings)
        self.rollouts = Rollouts(store, settings, lambda: self.now, settle=self.settle)
        self.evaluator = Evaluator(self.rollouts, lambda: self.settle(), lambda: self.stalled_since)

    def start(self, name="web", **given):
        usual = {"agent": AGENT, "control": CONTROL, "canary": CANARY, "started_at": START}
        return self.rollouts.start(RolloutRequest(name=name, **usual | given))

    def decide(self, verdict, reason="Seen by eye.", **given):
        return self.rollouts.decide("web", DecisionRequest(verdict=verdict, reason=reason, **given))

    def report(self, after=0):
        self.now += timedelta(seconds=after)
        return self.rollouts.report("web")

    def evaluate(self, after=10):
        self.now += timedelta(seconds=after)
        self.evaluator.evaluate_due()
        return self.report()

    def actions(self, number=None):
        return [action.action for action in self.rollouts.history("web", number).actions]


@pytest.fixture
def process(store):
    return Process(store)


def traffic(store, completed, revision=0):
    """Control completes 60% of its sessions. A greater revision replaces what was sent before."""
    events = sessions(CONTROL, 300, completed=0.6) + sessions(CANARY, 300, completed=completed)
    add(store, [event | {"revision": revision} for event in events])


good, bad = partial(traffic, completed=0.95), partial(traffic, completed=0.2)


def codes(report):
    return [warning.code for warning in report.warnings]


def meanwhile(monkeypatch, module, name, interruption):
    """Run `interruption` once, just before the next call of a function."""
    real = getattr(module, name)

    def interrupted(*arguments, **keywords):
        monkeypatch.setattr(module, name, real)
        interruption()
        return real(*arguments, **keywords)

    monkeypatch.setattr(module, name, interrupted)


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


def test_a_promotion_can_turn_into_a_rollback_which_then_outlives_restarts_and_rebuilds(store, process):
    good(store)
    process.start()
    assert process.evaluate().verdict == "promote"
    bad(store, revision=1)
    first = process.evaluate()
    assert first.verdict == "rollback"
    good(store, revision=2)
    rebuild(store, SETTINGS)
    restarted = Process(store, process.now + timedelta(seconds=1))
    before, after = restarted.report(), restarted.evaluate()
    assert (before.stale, after.stale, after.metrics["completion"].status) == (True, False, "better")
    for report in (before, after):
        assert (report.verdict, report.reason, report.rollback_at) == ("rollback", first.reason, first.evaluated_at)
    points = restarted.rollouts.history("web").evaluations
    assert [point.verdict for point in points] == ["promote", "rollback", "rollback"]
    assert points[1].guards["completion"].interval == first.metrics["completion"].interval


@pytest.mark.parametrize("write", ["store_evaluation", "append"])
def test_a_rollback_is_never_read_without_the_numbers_that_prove_it(store, process, monkeypatch, write):
    good(store)
    process.start()
    promoted, read = process.evaluate(), []
    bad(store, revision=1)
    meanwhile(monkeypatch, book, write, lambda: read.append(process.report()))
    assert process.evaluate().verdict == "rollback"
    assert read == [promoted]


def test_a_rollback_that_could_not_be_kept_is_in_no_report_and_no_history(store, process, monkeypatch):
    def fail():
        raise UnavailableError("The disk is full.")

    bad(store)
    process.start()
    meanwhile(monkeypatch, book, "append", fail)
    assert (process.evaluate().evaluated_at, process.rollouts.history("web").total_evaluations) == (None, 0)
    kept = process.evaluate()
    assert (kept.verdict, kept.evaluated_at) == ("rollback", kept.rollback_at)
    assert [point.time for point in process.rollouts.history("web").evaluations] == [kept.rollback_at]


def test_a_slow_evaluator_does_not_undo_its_neighbours_rollback(store, process, monkeypatch):
    good(store)
    process.start()

    def neighbour_sees_harm():
        bad(store, revision=1)
        assert Process(store).evaluate(5).verdict == "rollback"

    meanwhile(monkeypatch, process.rollouts, "record", neighbour_sees_harm)
    assert process.evaluate().verdict == "rollback"
    assert [point.verdict for point in process.rollouts.history("web").evaluations] == ["rollback", "rollback"]


def test_a_promotion_that_is_old_or_from_before_a_restart_reads_wait_even_once_closed(store, process):
    good(store)
    process.start()
    process.evaluate()
    assert process.report(after=20).verdict == "promote"
    restarted = Process(store, process.now)
    for report in (restarted.report(), process.report(after=20)):
        assert (report.verdict, report.stale, codes(report), report.warnings[0].blocks) == (
            "wait",
            True,
            ["stale"],
            True,
        )
    assert restarted.evaluate(20).verdict == "promote"
    process.report(after=60)
    process.rollouts.close("web")
    assert (process.report().verdict, process.report().stale) == ("wait", True)


def test_on_a_server_a_process_that_has_just_started_answers_as_its_neighbours_do(store, process):
    good(store)
    process.start()
    process.evaluate()
    process.now += timedelta(seconds=20)
    front_end = Process(store, process.now, SETTINGS.model_copy(update={"clickhouse_url": "a server"}))
    assert (front_end.report().verdict, front_end.report()) == ("promote", process.report())
    assert [front_end.report(after=seconds).stale for seconds in (40, 10)] == [False, True]


@pytest.mark.parametrize(("seconds", "stale"), [(60, False), (3600, True)])
def test_a_slow_evaluation_is_allowed_for_but_one_that_hung_is_not(process, monkeypatch, seconds, stale):
    process.start()
    meanwhile(monkeypatch, evaluator, "assess", lambda: process.report(after=seconds))
    process.evaluate()
    assert process.report(after=70).stale is stale


def test_a_backlog_holds_the_verdict_where_it_was(store, process):
    good(store)
    process.start()
    process.stalled_since = LONG_AGO
    assert process.evaluate().verdict == "wait"
    process.stalled_since = None
    assert process.evaluate().verdict == "promote"
    bad(store, revision=1)
    process.stalled_since = LONG_AGO
    for report in (process.evaluate(), process.evaluate()):
        assert (report.verdict, codes(report), report.rollback_at) == ("promote", ["backlog"], None)
    process.stalled_since = None
    assert process.evaluate().verdict == "rollback"


def test_a_backlog_that_ends_while_settling_runs_holds_that_round(store, process):
    """What came out of it meanwhile is not settled, and looks as if it had only just arrived."""

    def settle_as_the_rest_is_stored():
        settle(store, SETTINGS)
        process.stalled_since = None

    bad(store)
    process.start()
    process.stalled_since, process.settle = LONG_AGO, settle_as_the_rest_is_stored
    held = process.evaluate()
    assert (held.verdict, codes(held)) == ("wait", ["backlog"])
    assert process.evaluate().verdict == "rollback"


def test_slow_settling_does_not_turn_a_short_lag_into_a_backlog(store, process):
    def settle_for_a_minute():
        settle(store, SETTINGS)
        process.now += timedelta(minutes=1)
        process.stalled_since = process.now - timedelta(seconds=2)

    bad(store)
    process.start()
    process.stalled_since, process.settle = process.now - timedelta(seconds=2), settle_for_a_minute
    assert process.evaluate(0).verdict == "rollback"


def test_a_backlog_does_not_bring_back_a_promotion_that_had_gone_stale(store, process):
    good(store)
    process.start()
    assert process.evaluate().verdict == "promote"
    process.stalled_since = LONG_AGO
    report = process.evaluate(3600)
    assert (report.verdict, report.stale, codes(report)) == ("wait", False, ["backlog"])


def test_neither_failed_settling_nor_one_failing_rollout_stops_the_others(process, monkeypatch, caplog):
    def fail():
        raise UnavailableError("The disk is full.")

    process.start()
    process.report(after=1)
    process.start("broken")
    process.settle = fail
    meanwhile(monkeypatch, evaluator, "assess", fail)
    assert process.evaluate().evaluated_at == process.now
    assert process.rollouts.report("broken").evaluated_at is None
    assert "broken could not be evaluated: The disk is full." in caplog.text
    process.evaluate()
    assert process.rollouts.report("broken").evaluated_at == process.now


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
            store_evaluation(connection, rollout, Evaluation(step, at(step), 0, report))
    thinned = process.rollouts.history("web", limit=5)
    assert [int(point.reason) for point in thinned.evaluations] == [0, 10, 13, 14, 20, 30, 40]
    assert thinned.total_evaluations == len(process.rollouts.history("web").evaluations) == 41


def test_a_turn_from_a_moment_before_the_close_does_not_choose_the_control(store, process):
    served(store, 0.005, v1=5)
    process.now = at(0.01)
    process.start()
    process.rollouts.close("web", promoted=True)
    assert process.start(control=None, canary="v3").rollout.control == "v2"
