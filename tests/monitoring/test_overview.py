from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest

from canaryloop.analysis.metrics.spend import periods_at
from canaryloop.analysis.sessions.settling.settle import settle
from canaryloop.monitoring.overview import OverviewRefresher, read_overview
from canaryloop.monitoring.samples import overview_samples
from canaryloop.review.queue.job import QueueFiller
from canaryloop.review.service import ReviewService
from canaryloop.settings import Budget, Settings
from canaryloop.simulation.releases import HARMFUL
from canaryloop.simulation.traffic import Traffic
from tests.analysis.given import add, read_report

NOW = datetime(2026, 9, 20, 12, tzinfo=UTC)


def turn(session, hours_ago, **fields):
    event = {"type": "turn", "agent": "bi", "version": "a", "session_id": session, "turn_id": "1"}
    return event | {"time": NOW - timedelta(hours=hours_ago)} | fields


def overview_of(store, events, stalled_since=None, **settings):
    settings = Settings(**settings)
    add(store, events, NOW)
    settle(store, settings)
    review_service = ReviewService(store, settings, lambda: NOW)
    QueueFiller(review_service).fill()
    return OverviewRefresher(review_service, lambda: stalled_since).refresh()


def test_a_version_has_no_rate_of_a_signal_whose_field_it_does_not_send(store):
    asked = {"question": "Where is my order?"}
    events = [
        turn("answered", 5, **asked, answer="It ships today.", tools=[{"name": "find", "error": "Timeout"}]),
        turn("lately silent", 1, **asked),
        turn("never answers", 5, **asked, version="b"),
        turn("no text", 5, version="c"),
    ]
    versions = {each.version: each.windows for each in overview_of(store, events).agents[0].versions}
    rates = {
        name: [windows["1d"].metrics.get(key) for key in ("non_answer", "pushback", "tool_error")]
        for name, windows in versions.items()
    }
    assert rates == {"a": [0.5, 0, 0.5], "b": [None, 0, None], "c": [None, None, None]}
    assert versions["a"]["1h"].metrics["non_answer"] == 1


def test_a_window_has_the_values_that_a_report_has(store):
    overview = overview_of(store, list(Traffic(HARMFUL, 0, NOW - timedelta(hours=3)).until(NOW)))
    report = read_report(store, Settings(), agent="bi", control="v2.2", canary="v2.3", now=NOW)
    assert [each.version for each in overview.agents[0].versions] == ["v2.2", "v2.3"]
    for arm, version in zip(("control", "canary"), overview.agents[0].versions, strict=True):
        day, counts = version.windows["1d"], getattr(report.arms, arm)
        assert (day.sessions, day.turns) == (counts.sessions, counts.turns)
        assert 0 < version.windows["1h"].sessions < day.sessions
        assert day.metrics.keys() == {key for key in report.metrics if not key.startswith("score:")}
        for key, value in day.metrics.items():
            assert value == pytest.approx(getattr(report.metrics[key], arm), rel=0.02 if "latency" in key else 1e-9)
    (workload,) = overview.reviews
    assert workload.open_items > 0
    assert NOW - timedelta(hours=3) < workload.oldest_item < NOW - timedelta(hours=2)
    with store.connection() as connection:
        assert read_overview(connection) == overview


def test_what_was_never_sent_is_absent_and_not_zero(store):
    overview = overview_of(store, [turn("s", 1)], budgets={"bi": Budget(daily_usd=5)})
    given = {sample.series.name for sample in overview_samples(overview, NOW) if sample.value is not None}
    assert {name for name in given if "_version_" in name} == {
        "canaryloop_version_sessions",
        "canaryloop_version_turns",
    }
    assert "canaryloop_agent_spend_usd" not in given


def test_old_and_surplus_versions_drop_out(store):
    busy = [turn(f"{number}-{each}", 2, version=f"v{number}") for number in range(1, 13) for each in range(number)]
    overview = overview_of(store, [*busy, turn("old", 25, version="old"), turn("gone", 24 * 40, agent="gone")])
    (agent,) = overview.agents
    assert [each.version for each in agent.versions] == [f"v{number}" for number in range(12, 2, -1)]


def test_only_passes_that_stay_slow_make_the_job_rest_longer(store, monkeypatch):
    overseer, rests = OverviewRefresher(ReviewService(store, Settings(overview_seconds=10), lambda: NOW)), []
    for seconds in (3, 0.1, 30, 3, 4, 0.1):
        monkeypatch.setattr(
            "canaryloop.monitoring.overview.time", SimpleNamespace(monotonic=iter([0, seconds]).__next__)
        )
        rests.append(overseer.refresh().every_seconds)
    assert rests == [10, 10, 30, 10, 60, 10]


def test_a_stale_overview_gives_only_its_age(store):
    samples = overview_samples(overview_of(store, [turn("s", 1)]), NOW + timedelta(hours=1))
    assert [sample.value for sample in samples] == [NOW, True]


def test_sessions_do_not_count_while_their_feedback_may_be_waiting(store):
    overview = overview_of(store, [turn("s", 0.75), turn("t", 2)], stalled_since=NOW - timedelta(minutes=20))
    assert overview.agents[0].versions[0].windows["1d"].sessions == 1


def test_spend_goes_by_the_budgets_zone_and_counts_what_it_leaves_out(store):
    # It is 20:00 in Shanghai, so the turn of 21 hours ago was yesterday's.
    events = [turn("a", 19, cost_usd=3), turn("b", 21, cost_usd=9), turn("c", 100, cost_usd=20), turn("d", 1)]
    budgets = {"bi": Budget(daily_usd=2, monthly_usd=500)}
    day, month = overview_of(store, events * 2, budgets=budgets, budget_time_zone="Asia/Shanghai").agents[0].spend
    assert (day.usd, day.unpriced_turns, day.passed, day.forecast_usd) == (3, 1, True, pytest.approx(3 + 12 * 4 / 24))
    assert (month.usd, month.passed, month.forecast_usd) == (32, False, pytest.approx(32 + 12 * (10 + 4 / 24)))


def test_a_day_on_which_the_clocks_change_ends_at_midnight():
    start, end = periods_at(datetime(2026, 11, 1, 20, tzinfo=UTC), ZoneInfo("America/New_York"))["day"]
    assert end - start == timedelta(hours=25)


def test_orphans_are_the_events_whose_target_is_missing_or_ambiguous(store):
    def vote(**target):
        return {"type": "feedback", "kind": "thumbs_up", "agent": "bi", "time": NOW} | target

    turns = [turn("s", 1), turn("t", 1), turn("u", 1, turn_id="only")]
    found = [vote(session_id="s"), vote(session_id="s", turn_id="1"), vote(turn_id="only")]
    lost = [vote(session_id="x"), vote(session_id="s", turn_id="2"), vote(turn_id="1"), vote(turn_id="x")]
    overview = overview_of(store, [*turns, *found, *lost, *lost, vote(agent="typo", session_id="s")])
    assert {each.agent: each.orphans for each in overview.agents} == {"bi": 4, "typo": 1}


def test_test_traffic_counts_as_spend_and_in_no_rate(store):
    qa = {"attributes": {"environment": "qa"}, "cost_usd": 2, "error": "timeout"}
    events = [turn("real", 3, latency_ms=5), turn("q", 1, **qa), turn("q2", 1, version="next", **qa)]
    bi, trial = overview_of(store, [*events, turn("q", 1, agent="trial", **qa)]).agents
    ((version, day),) = [(each.version, each.windows["1d"]) for each in bi.versions]
    assert (version, day.sessions, day.turns, bi.last_turn) == ("a", 1, 1, NOW - timedelta(hours=3))
    assert day.metrics.keys().isdisjoint({"error", "cost"})
    assert {each.usd for each in bi.spend} == {4}
    assert trial.versions[0].windows["1d"].metrics["error"] == 1
