"""Each warning blocks a canary that would otherwise be promoted."""

import random
from datetime import timedelta

import pytest

from canaryloop.analysis.comparison.compare import assess
from canaryloop.analysis.comparison.options import Options
from canaryloop.analysis.comparison.question import Question
from canaryloop.analysis.sessions import backlog
from canaryloop.analysis.sessions.settling.settle import settle
from tests.analysis.given import AGENT, CANARY, CONTROL, NOW, SETTINGS, add, at, read_report, report_on, sessions, turn

HEALTHY = {"completed": 0.9, "handoff": 0.05, "cost_usd": 0.01, "latency_ms": 100}
CONTROL_EVENTS = sessions(CONTROL, 1000, **HEALTHY)
CANARY_EVENTS = sessions(CANARY, 1000, **HEALTHY)
EASY = {"guards": "cost"}


def outcome_of(report):
    return report.verdict, [warning.code for warning in report.warnings]


def assessed(store, now=NOW, shares=(), stalled_since=None, **options):
    question = Question(AGENT, CONTROL, CANARY, Options(**EASY | options), shares, stalled_since=stalled_since)
    return assess(store, SETTINGS, question, now)


def test_a_healthy_canary_has_no_warning(store):
    assert outcome_of(report_on(store, CONTROL_EVENTS + CANARY_EVENTS, share=0.5, **EASY)) == ("promote", [])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"completed": None}, "0.0% of the canary's sessions have a declared outcome, against 100.0%"),
        (
            {"cost_usd": lambda number: 0.01 if number % 10 else None},
            "90.0% of the canary's sessions have a known cost",
        ),
        ({"latency_ms": lambda number: 100 if number < 800 else None}, "80.0% of the canary's turns have a latency"),
        ({"handoff": 0}, "has never handed off, where about 50 handoffs were due"),
    ],
)
def test_a_canary_that_loses_a_signal_is_not_promoted(store, change, words):
    report = report_on(store, CONTROL_EVENTS + sessions(CANARY, 1000, **HEALTHY | change), **EASY)
    assert outcome_of(report) == ("wait", ["missing_signal"])
    assert words in report.reason


def test_a_canary_whose_handoffs_stop_half_way_is_not_promoted(store):
    canary = [event for event in CANARY_EVENTS if event["type"] != "signal" or event["time"] < at(300)]
    report = report_on(store, CONTROL_EVENTS + canary, **EASY)
    assert outcome_of(report) == ("wait", ["missing_signal"])
    assert "has stopped handing off" in report.reason


def test_fewer_handoffs_or_none_on_either_version_are_no_missing_signal(store):
    events = CONTROL_EVENTS + sessions(CANARY, 1000, **HEALTHY | {"handoff": 0.01})
    events = [event for event in events if event["type"] != "signal" or event["time"] < at(300)]
    assert outcome_of(report_on(store, events, **EASY)) == ("promote", [])


def test_a_warning_that_blocks_promotion_lets_a_rollback_through(store):
    report = report_on(store, CONTROL_EVENTS + sessions(CANARY, 1000, cost_usd=0.02), **EASY)
    assert outcome_of(report) == ("rollback", ["missing_signal"])


def test_the_split_is_checked_against_the_share_of_its_time(store):
    early = [event for event in sessions(CANARY, 110, **HEALTHY) if event["time"] < at(300)]
    late = [event for event in CANARY_EVENTS if event["time"] >= at(300)]
    report_on(store, CONTROL_EVENTS + early + late)
    assert outcome_of(assessed(store, shares=[(at(0), 0.1), (at(300), 0.5)])) == ("promote", [])
    report = assessed(store, shares=[(at(0), 0.1), (at(300), 0.25)])
    assert outcome_of(report) == ("wait", ["sample_ratio"])
    assert "declared share was 25%" in report.reason
    assert outcome_of(assessed(store, share=0.1)) == ("wait", ["sample_ratio"])


def test_the_time_before_the_canary_is_up_does_not_upset_the_split(store):
    canary = [event for event in CANARY_EVENTS if event["time"] >= at(300)]
    assert outcome_of(report_on(store, CONTROL_EVENTS + canary, share=0.5, **EASY)) == ("promote", [])


@pytest.mark.parametrize(("last_canary", "codes"), [(2950, []), (2500, ["canary_silent"])])
def test_silence_is_judged_rightly_among_sixty_users_routed_by_session(store, last_canary, codes):
    events = [
        turn(f"s{number}", minute=2 * number, user_id=f"u{number % 61}", version=CANARY if on_canary else CONTROL)
        for number in range(3000)
        for on_canary in [number % 10 == 0 and number <= last_canary]
    ]
    assert outcome_of(report_on(store, events))[1] == codes


def test_lost_sessions_upset_the_split_of_sixty_users_routed_by_session(store):
    draws = random.Random(1)
    events = [
        turn(f"s{number}", minute=number, user_id=f"u{number % 60}", version=draws.choice([CONTROL, CANARY]))
        for number in range(3000)
    ]
    kept = [event for number, event in enumerate(events) if event["version"] == CONTROL or number < 60 or number % 4]
    assert outcome_of(report_on(store, kept, share=0.5))[1] == ["sample_ratio"]
    assert outcome_of(report_on(store, events, share=0.5))[1] == []


@pytest.mark.parametrize("since", [None, at(100)])
def test_outcomes_that_stop_on_both_versions_block(store, since):
    events = [event for event in CONTROL_EVENTS + CANARY_EVENTS if event["type"] != "outcome" or event["time"] < at(60)]
    report = report_on(store, events, since=since, **EASY)
    assert outcome_of(report) == ("wait", ["clock_skew", "missing_signal"] if since else ["missing_signal"])
    assert "0.0% of both versions' latest sessions" in report.reason


def test_outcomes_that_stop_block_though_times_are_given_by_the_hour_or_coarser(store):
    def coarse(event):
        number = int(event["session_id"].rpartition("-")[2])
        return event | {"time": at(200 * sum(number >= first for first in (300, 600, 910)))}

    events = map(coarse, CONTROL_EVENTS + CANARY_EVENTS)
    report = report_on(store, [each for each in events if each["type"] != "outcome" or each["time"] < at(600)], **EASY)
    assert outcome_of(report) == ("wait", ["missing_signal"])
    assert "Only 10.0% of both versions' latest sessions" in report.reason


def test_the_first_version_to_declare_outcomes_is_not_rolled_back_for_it(store):
    events = sessions(CONTROL, 500, cost_usd=0.01) + sessions(CANARY, 500, completed=0.7, cost_usd=0.011)
    assert outcome_of(report_on(store, events)) == ("wait", ["missing_signal"])
    assert read_report(store, margins="cost=1%").reason.startswith("cost is proven worse")


@pytest.mark.parametrize(("later_cost", "verdict"), [(0.01, "promote"), (0.02, "wait")])
def test_what_the_canary_does_after_control_stops_is_not_promoted_unseen(store, later_cost, verdict):
    control = [event for event in CONTROL_EVENTS if event["time"] < at(400)]
    canary = sessions(CANARY, 1000, **HEALTHY | {"cost_usd": lambda number: 0.01 if number < 680 else later_cost})
    assert outcome_of(report_on(store, control + canary, **EASY)) == (verdict, ["control_silent"])


def test_a_turn_dated_ahead_does_not_hide_a_silent_canary(store):
    canary = [event for event in CANARY_EVENTS if event["time"] < at(560)]
    ahead = turn("ahead", minute=1100, version=CANARY, cost_usd=0.01, latency_ms=100)
    assert outcome_of(report_on(store, [*CONTROL_EVENTS, *canary, ahead], now=at(640), **EASY))[1] == ["canary_silent"]


def test_one_heavy_user_does_not_upset_the_split(store):
    heavy = [event | {"user_id": "heavy"} for event in sessions("x", 2000, **HEALTHY)]
    heavy = [event | {"version": CANARY} if "version" in event else event for event in heavy]
    heavy = [{key: value for key, value in event.items() if key != "user_id" or "version" in event} for event in heavy]
    assert outcome_of(report_on(store, CONTROL_EVENTS + CANARY_EVENTS + heavy, share=0.5, **EASY)) == ("promote", [])


@pytest.mark.parametrize(("mixed", "expected"), [(50, ("promote", [])), (51, ("wait", ["mixed_sessions"]))])
def test_over_a_twentieth_of_mixed_sessions_blocks(store, mixed, expected):
    strays = [turn(f"v2-{number}", "2", 300, cost_usd=0, latency_ms=100) for number in range(mixed)]
    assert outcome_of(report_on(store, CONTROL_EVENTS + CANARY_EVENTS + strays, **EASY)) == expected


def test_a_canary_whose_traffic_stops_is_not_promoted(store):
    canary = [event for event in CANARY_EVENTS if event["time"] < at(580)]
    report = report_on(store, CONTROL_EVENTS + canary, **EASY)
    assert outcome_of(report) == ("wait", ["canary_silent"])
    assert "none since 2026-09-14 17:39:36 UTC" in report.reason


def test_a_canary_that_never_appears_is_called_silent_and_an_unknown_agent_is_named(store):
    assert outcome_of(assessed(store)) == ("wait", ["unknown_agent"])
    add(store, CONTROL_EVENTS)
    settle(store, SETTINGS)
    assert outcome_of(assessed(store, share=0.1)) == ("wait", ["canary_silent"])


@pytest.mark.parametrize(("cost", "verdict"), [(0.01, "promote"), (0.02, "rollback")])
def test_a_pipeline_that_is_behind_or_down_yields_no_verdict(store, monkeypatch, cost, verdict):
    report_on(store, CONTROL_EVENTS + sessions(CANARY, 1000, **HEALTHY | {"cost_usd": cost}))
    assert outcome_of(assessed(store, stalled_since=NOW - timedelta(minutes=1), deadline=at(1))) == (
        "wait",
        ["backlog"],
    )
    add(store, [turn("late", minute=300, cost_usd=0.01)])
    # Old events that have only just come are no backlog.
    assert outcome_of(read_report(store, **EASY)) == (verdict, [])
    monkeypatch.setattr(backlog, "NORMAL_WAIT", timedelta(0))
    assert outcome_of(read_report(store, **EASY)) == ("wait", ["backlog"])
    settle(store, SETTINGS)
    assert outcome_of(read_report(store, **EASY)) == (verdict, [])


def test_a_session_is_not_mature_while_events_of_its_window_may_be_waiting(store):
    report_on(store, [turn("a"), turn("b", version=CANARY)])
    now = at(30) + timedelta(seconds=3)
    assert assessed(store, now).arms.control.sessions == 1
    assert assessed(store, now, stalled_since=now - timedelta(seconds=5)).arms.control.sessions == 0
