"""Which verdict stands through a rollback, a restart, staleness, a backlog or a failed evaluation."""

from datetime import timedelta

import pytest

from canaryloop.analysis.rollouts import evaluator
from canaryloop.analysis.rollouts import service as book
from canaryloop.analysis.sessions.settling.settle import rebuild, settle
from canaryloop.errors import UnavailableError
from tests.analysis.given import NOW, SETTINGS
from tests.analysis.rolling import Process, bad, codes, good, meanwhile

LONG_AGO = NOW - timedelta(hours=1)


@pytest.fixture
def process(store):
    return Process(store)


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


@pytest.mark.parametrize("write", ["store_evaluations", "append"])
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
    assert "broken failed and will be retried: The disk is full." in caplog.text
    process.evaluate()
    assert process.rollouts.report("broken").evaluated_at == process.now
