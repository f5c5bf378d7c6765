"""A harm that begins late is not averaged away, and neither is one that falls on heavy users."""

from datetime import timedelta

import numpy as np
import pytest

from canaryloop.analysis.statistics.changes import start_weights
from tests.analysis.given import CANARY, CONTROL, at, outcome, report_on, sessions, signal, turn

COUNT, GOOD = 4000, 3880


def from_late_on(good, bad):
    return lambda number: good if number < GOOD else bad


def with_outcomes(version, late_rate):
    rates = from_late_on(80, late_rate)
    outcomes = [outcome(f"{version}-{number}", number * 37 % 100 < rates(number)) for number in range(COUNT)]
    return sessions(version, COUNT) + outcomes


def test_a_late_fall_in_completion_is_rolled_back_and_dated(store):
    report = report_on(store, with_outcomes(CONTROL, 80) + with_outcomes(CANARY, 10))
    completion = report.metrics["completion"]
    assert (report.verdict, completion.status) == ("rollback", "worse")
    assert completion.control - completion.canary < completion.margin
    assert abs(completion.onset.since - at(600 * GOOD / COUNT)) <= timedelta(minutes=5)
    assert completion.onset.canary < 0.25 and completion.onset.control == pytest.approx(0.8, abs=0.02)
    assert completion.interval[0] < completion.difference < completion.interval[1] < 0
    assert report.reason.startswith(
        f"completion is proven worse on the canary since about {completion.onset.since:%F %H:%M}"
    )


@pytest.mark.parametrize(
    ("key", "field", "good", "bad"),
    [("cost", "cost_usd", 0.01, 0.03), ("latency_p95", "latency_ms", 100, 900), ("error", "error", False, "timeout")],
)
def test_every_kind_of_guard_catches_a_late_harm(store, key, field, good, bad):
    events = sessions(CONTROL, COUNT, **{field: good}) + sessions(CANARY, COUNT, **{field: from_late_on(good, bad)})
    report = report_on(store, events)
    assert (report.verdict, report.metrics[key].onset.since > at(570)) == ("rollback", True)


def test_a_late_fall_on_both_versions_is_no_harm(store):
    assert report_on(store, with_outcomes(CONTROL, 10) + with_outcomes(CANARY, 10)).verdict == "promote"


def test_one_users_late_burst_of_failures_is_no_harm(store):
    burst = [turn(f"burst-{number}", minute=590 + number / 20, version=CANARY, user_id="bot") for number in range(100)]
    burst += [outcome(event["session_id"], False) for event in burst]
    assert report_on(store, with_outcomes(CONTROL, 80) + with_outcomes(CANARY, 80) + burst).verdict != "rollback"


def test_a_harm_from_the_start_has_no_onset(store):
    report = report_on(store, sessions(CONTROL, 1000, completed=0.8) + sessions(CANARY, 1000, completed=0.5))
    assert (report.verdict, report.metrics["completion"].onset) == ("rollback", None)


def test_the_starts_weights_add_up_to_under_one_and_never_change():
    rows = np.random.default_rng(0).integers(5, 3000, 5000).astype(float)
    weights = start_weights(rows)
    assert weights[0] == 0 and weights.min() >= 0 and 0.5 < weights.sum() < 1
    assert np.array_equal(start_weights(rows[:100]), weights[:100])


@pytest.mark.parametrize("heavy_users", [10, 100])
@pytest.mark.parametrize(("heavy_rate", "promoted"), [(5, True), (14, False)])
def test_handoffs_that_all_fall_on_heavy_users_are_not_promoted(store, heavy_users, heavy_rate, promoted):
    events = []
    for version, rate in ((CONTROL, 5), (CANARY, heavy_rate)):
        for number in range(6000):
            name, heavy = f"{version}-{number}", number % 3 == 0
            user = f"{version}-heavy-{number // 3 % heavy_users}" if heavy else name
            events.append(turn(name, minute=number / 10, version=version, user_id=user))
            if number // 3 * 37 % 101 < (rate if heavy else 5):
                events.append(signal("handoff", name))
    assert (report_on(store, events, guards="handoff").verdict == "promote") == promoted
