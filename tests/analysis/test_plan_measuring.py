"""What a plan measures from the traffic that an agent has had."""

import numpy as np
import pytest

from canaryloop.analysis.metrics import definitions as metrics
from canaryloop.analysis.planning import measure as measure_module
from canaryloop.analysis.planning.measure import measure_agent
from canaryloop.analysis.planning.plan import PlanError, plan
from canaryloop.analysis.planning.request import PlanRequest
from canaryloop.analysis.sessions.settling.settle import settle
from canaryloop.errors import InputError, NotFoundError
from canaryloop.settings.judge import JUDGE_SCORE
from tests.analysis import plan_simulation as direct
from tests.analysis.given import (
    AGENT,
    CANARY,
    CONTROL,
    NOW,
    SETTINGS,
    add,
    at,
    feedback,
    outcome,
    read_report,
    score,
    sessions,
    turn,
)


def test_measuring_finds_the_clustering_and_spread_that_were_simulated():
    baselines = direct.measured(direct.OPEN).baselines
    assert baselines["completion"].correlation == pytest.approx(0.2, abs=0.04)
    assert baselines["handoff"].correlation == pytest.approx(0.1, abs=0.04)
    assert baselines["cost"].spread == pytest.approx(np.sqrt(np.expm1(0.6**2 + 0.9**2)), rel=0.15)
    assert baselines["latency_p95"].spread == pytest.approx(np.exp(1.645 * np.hypot(0.3, 0.5)), rel=0.1)


def measure(store, events, *, calibrated_judge=False, **fields):
    add(store, events)
    settle(store, SETTINGS)
    request = PlanRequest(**fields)
    return plan(request, SETTINGS, measure_agent(store, SETTINGS, request, NOW, calibrated_judge=calibrated_judge))


def regulars(days=6):
    """Sixty users, who each come twice a day."""
    return [
        event
        for number in range(120 * days)
        for event in (
            turn(f"s{number}", minute=number * 12, user_id=f"u{number % 60}", cost_usd=0.01 + number % 7 / 100),
            outcome(f"s{number}", number % 7 < 5, number * 12),
        )
    ]


def both_versions(count=500, **fields):
    return [event for version in (CONTROL, CANARY) for event in sessions(version, count, **fields)]


def of_sessions(events, make, every):
    return [make(each["session_id"]) for each in [event for event in events if event["type"] == "turn"][::every]]


def test_an_agent_with_no_evidence_of_quality_is_told_the_remedy_and_forecast_no_promotion(store):
    events = both_versions(cost_usd=0.01, latency_ms=500)
    result = measure(store, events)
    assert result.evidence.lacking in read_report(store).reason
    assert "send an `outcome`" in result.summary[0]
    assert (result.forecasts[0].promoted, result.forecasts[0].median, result.too_small) == (0, None, None)
    assert all(each.rolled_back > 0.9 for each in result.forecasts[1:])
    assert measure(store, [], declared_outcomes=1).forecasts[0] == result.evidence.with_all_outcomes
    assert measure(store, [], guards="cost,latency_p95").forecasts[0].promoted > 0.9


def test_an_agent_that_sends_bare_turns_is_told_the_remedy_too(store):
    result = measure(store, both_versions())
    assert (result.guards, result.forecasts[0].promoted) == ({}, 0)
    assert result.evidence.with_all_outcomes.promoted > 0.9


@pytest.mark.parametrize(("outcome_every", "thumbs_down_every"), [(None, 50), (10, 25), (2, 25), (1, 50)])
def test_a_measured_plan_has_the_guards_and_margins_of_the_verdict(store, outcome_every, thumbs_down_every):
    events = both_versions(cost_usd=0.01)
    events += of_sessions(events[1:], lambda name: feedback("thumbs_down", name), thumbs_down_every)
    if outcome_every:
        events += of_sessions(events, lambda name: outcome(name, not name.endswith("00")), outcome_every)
    result = measure(store, events, control=CONTROL)
    judged = {key: each for key, each in read_report(store).metrics.items() if each.guard}
    assert {key: each.watched for key, each in result.guards.items()} == {
        key: each.watched for key, each in judged.items()
    }
    for key in judged.keys() - {"cost"}:
        assert result.guards[key].margin == pytest.approx(judged[key].margin, rel=0.05)


def test_a_calibrated_judge_is_evidence_of_quality(store):
    events = both_versions(cost_usd=0.01)
    events += of_sessions(events, lambda name: score(JUDGE_SCORE, float(not name.endswith("0")), name), 3)
    assert measure(store, events).evidence.lacking
    result = measure(store, [], calibrated_judge=True)
    assert not result.guards[metrics.JUDGE_KEY].watched
    assert result.forecasts[0].promoted > 0.9


def test_a_plan_says_that_unpriced_sessions_hold_a_promotion(store):
    result = measure(store, both_versions(completed=0.7, model="unheard-of", input_tokens=10, output_tokens=10))
    assert "tokens and no price" in " ".join(result.notes)


def test_a_closed_population_is_found_from_its_events(store):
    result = measure(store, regulars())
    assert (result.traffic.users_per_day, result.traffic.sessions_per_user) == pytest.approx((60, 2), rel=0.01)
    assert (result.agent, result.too_small.at_deadline.users) == (AGENT, 60)
    assert result.guards["completion"].baseline == pytest.approx(5 / 7, abs=0.01)
    assert "Left out as unmeasured: handoff, latency_p95, error." in result.notes


def test_rates_can_come_from_one_version_while_traffic_comes_from_all(store):
    events = sessions(CONTROL, 300, completed=0.8) + sessions(CANARY, 100, completed=0.4)
    result = measure(store, events, control=CONTROL)
    assert result.guards["completion"].baseline == pytest.approx(0.8)
    assert result.traffic.users_per_day == pytest.approx(400 * 2.4, rel=0.01)
    assert "span only 10 hours" in result.notes[0]
    assert "send `user_id`" in result.notes[1]


def test_a_control_with_no_session_in_the_span_is_not_taken_to_lack_evidence(store):
    old = sessions(CANARY, 100, first_minute=-20 * 1440, completed=0.7)
    with pytest.raises(PlanError, match="no mature session"):
        measure(store, old + sessions(CONTROL, 100, completed=0.7), control=CANARY)


def test_what_is_given_overrides_what_is_measured(store):
    result = measure(store, regulars(), baselines="completion=90%", users_per_day=5000)
    assert (result.guards["completion"].baseline, result.traffic.users_per_day) == (0.9, 5000)
    assert result.traffic.sessions_per_user == pytest.approx(2, rel=0.01)


def test_a_part_of_the_users_stands_for_a_large_agent(store, monkeypatch):
    monkeypatch.setattr(measure_module, "MOST_SESSIONS", 500)
    result = measure(store, sessions(CONTROL, 2000, completed=0.7))
    assert result.traffic.users_per_day == pytest.approx(2000 * 2.4, rel=0.15)


def test_only_the_last_two_weeks_are_measured(store):
    old = sessions(CANARY, 100, first_minute=-20 * 1440, completed=0.0)
    assert measure(store, old + sessions(CONTROL, 100, completed=0.7)).guards["completion"].baseline == 0.7


@pytest.mark.parametrize(
    ("fields", "error", "words"),
    [
        ({"agent": "ib"}, NotFoundError, "The agents are 'bi'"),
        ({"control": "v9"}, NotFoundError, "no version 'v9'"),
        ({"until": at(60)}, InputError, "has 5 mature sessions"),
        ({"since": at(10**5)}, InputError, "has 0 mature sessions"),
        ({"harms": "handoff=3pt"}, PlanError, "is needed for handoff"),
    ],
)
def test_what_cannot_be_measured_is_named(store, fields, error, words):
    with pytest.raises(error, match=words):
        measure(store, regulars(1), **fields)
