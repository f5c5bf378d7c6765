"""An open rollout is evaluated when something has changed, and a large one when enough has."""

import threading
from datetime import timedelta

import pytest

from canaryloop.analysis.rollouts import evaluator
from canaryloop.analysis.sessions.backlog import EVENT_BATCHES
from canaryloop.analysis.sessions.settling import settle as settling
from canaryloop.analysis.sessions.settling.settle import SettlingAhead
from canaryloop.settings import Settings
from tests.analysis.given import AGENT, CANARY, CONTROL, SETTINGS, add, at, feedback, sessions, turn
from tests.analysis.rolling import Process, bad, codes, good, meanwhile

LARGE = Settings(most_tested_rows=5000)


@pytest.fixture
def assessed(monkeypatch):
    """The agent of each full evaluation."""
    real, agents = evaluator.assess, []

    def assess(store, settings, question, now):
        agents.append(question.agent)
        return real(store, settings, question, now)

    monkeypatch.setattr(evaluator, "assess", assess)
    return agents


def test_a_rollout_with_no_new_event_stays_fresh_and_is_not_evaluated_again(store, assessed):
    good(store)
    add(store, [turn("their first", agent="other")])
    process = Process(store)
    process.start()
    first = process.evaluate()
    add(store, [turn("theirs", agent="other")])
    for _ in range(10):
        report = process.evaluate()
    assert (report.verdict, report.stale, report.evaluated_at) == ("promote", False, process.now)
    assert (report.metrics, report.warnings, len(assessed)) == (first.metrics, first.warnings, 1)


@pytest.mark.parametrize(
    "change",
    [
        lambda process: add(process.store, [feedback("thumbs_down", f"{CANARY}-1")]),
        lambda process: add(process.store, [feedback("thumbs_down", "default", "1")]),
        lambda process: process.rollouts.set_share("web", 0.5),
        lambda process: setattr(process, "stalled_since", process.now - timedelta(minutes=5)),
        lambda process: Process(process.store, process.now).evaluate(0),
    ],
    ids=["feedback", "an orphan", "a share", "a backlog", "another process"],
)
def test_any_change_has_a_small_rollout_evaluated(store, assessed, change):
    good(store)
    process = Process(store)
    process.start()
    process.evaluate()
    change(process)
    before = len(assessed)
    process.evaluate()
    assert len(assessed) == before + 1


def test_time_alone_matures_sessions_and_passes_a_deadline(store):
    add(store, [turn("young", version=CANARY, minute=0)])
    process = Process(store, at(1))
    process.start(deadline=at(45))
    assert process.evaluate().arms.canary.sessions == 0
    assert process.evaluate(28 * 60).arms.canary.sessions == 0
    assert process.evaluate(60).arms.canary.sessions == 1
    assert process.evaluate(14 * 60).verdict == "wait"
    assert process.evaluate(60).verdict == "inconclusive"


def test_a_failed_evaluation_does_not_let_the_former_one_stand(store, monkeypatch):
    good(store)
    process = Process(store)
    process.start()
    process.evaluate()
    bad(store, revision=1)
    with monkeypatch.context() as patch:
        patch.setattr(evaluator, "assess", lambda *_: 1 / 0)
        assert [process.evaluate() for _ in range(5)][-1].stale
    assert process.evaluate().verdict == "rollback"


def test_closing_a_rollout_during_a_round_leaves_the_others_fresh(store, monkeypatch):
    good(store)
    process = Process(store)
    add(store, [turn("their first", agent="other")])
    for name, agent in (("idle", "idle"), ("web", AGENT), ("zed", "other")):
        process.start(name, agent=agent)
    process.evaluate()
    add(store, [turn("theirs", agent="other")])
    meanwhile(monkeypatch, evaluator, "assess", lambda: process.rollouts.close("idle"))
    assert process.evaluate().evaluated_at == process.now


def test_a_change_to_much_of_a_small_canary_does_not_wait(store):
    add(store, sessions(CONTROL, 22_000, cost_usd=0.01) + sessions(CANARY, 300, cost_usd=0.01))
    process = Process(store, settings=Settings(most_tested_rows=2000))
    process.start(guards=["cost"])
    assert process.evaluate().verdict == "promote"
    add(store, [each | {"revision": 1} for each in sessions(CANARY, 300, cost_usd=0.03)[:100]])
    assert process.evaluate().verdict == "rollback"


def large_rollout(store):
    add(
        store, [event for version in (CONTROL, CANARY) for event in sessions(version, 7000, cost_usd=0.01, error=False)]
    )
    process = Process(store, settings=LARGE)
    process.start(guards=["cost", "error"])
    assert process.evaluate().verdict == "promote"
    return process


def latest(count, name, canary_error=False):
    return [
        turn(f"{name}-{version}-{number}", minute=601, version=version, cost_usd=0.01, error=error)
        for number in range(count)
        for version, error in ((CONTROL, False), (CANARY, canary_error))
    ]


def test_a_large_rollout_waits_for_enough_change_or_for_long_enough(store, assessed):
    process = large_rollout(store)
    add(store, latest(10, "few"))
    report = process.evaluate()
    assert (report.verdict, report.stale, "deferred" in codes(report)) == ("promote", False, True)
    assert (report.arms.canary.turns, len(assessed)) == (7000, 1)
    add(store, latest(30, "more"))
    report = process.evaluate()
    assert (report.arms.canary.turns, "deferred" in codes(report)) == (7040, False)
    add(store, latest(1, "last"))
    assert [process.evaluate().arms.canary.turns for _ in range(3)] == [7040, 7040, 7041]


def test_a_late_harm_in_a_large_rollout_does_not_wait(store):
    process = large_rollout(store)
    add(store, latest(30, "broken", canary_error="timeout"))
    assert process.evaluate().verdict == "rollback"


def test_a_large_rollouts_evaluation_holds_up_no_other(store, monkeypatch):
    process, real, release = large_rollout(store), evaluator.assess, threading.Event()

    def assess(store, settings, question, now):
        assert question.agent != AGENT or release.wait(60)
        return real(store, settings, question, now)

    monkeypatch.setattr(evaluator, "assess", assess)
    add(store, [*latest(100, "many"), turn("theirs", agent="other")])
    process.now += timedelta(seconds=10)
    [job] = process.evaluator.jobs()
    job.run()
    process.start("small", agent="other")
    job.run()
    assert (process.rollouts.report("small").arms.control.turns, process.report().arms.canary.turns) == (1, 7000)
    release.set()
    assert process.evaluate(0).arms.canary.turns == 7100


def test_another_agents_flood_does_not_hold_up_a_verdict(store, monkeypatch):
    monkeypatch.setattr(settling, "FEW_EVENTS", 1500)
    monkeypatch.setattr(evaluator, "_USUAL_SETTLE_SECONDS", 0.01)
    monkeypatch.setattr("canaryloop.analysis.sessions.backlog.NORMAL_WAIT", timedelta(0))
    add(store, [turn(f"s{number}", agent="flood") for number in range(2000)])
    bad(store)
    process, busy, ahead = Process(store), threading.Event(), SettlingAhead(store, SETTINGS)
    process.evaluator = evaluator.Evaluator(process.rollouts, lambda: busy.wait(60), settle_ahead=ahead.settle)
    process.start()
    try:
        report = process.evaluate()
    finally:
        busy.set()
    assert (report.verdict, report.arms.canary.sessions) == ("rollback", 300)
    assert ahead.settle("flood") is None
    with store.connection() as connection:
        assert EVENT_BATCHES.pending(connection).rows == 3200
