"""A large comparison tests a sample, and gives the plain values, the warnings and the verdicts of all its rows."""

from datetime import timedelta
from random import Random

import pytest

from canaryloop.analysis.comparison import samples
from canaryloop.settings import Settings
from tests.analysis.given import (
    CANARY,
    CONTROL,
    at,
    every,
    feedback,
    outcome,
    read_report,
    report_on,
    score,
    sessions,
    turn,
)

SAMPLED = Settings(most_tested_rows=1000)
SCORED = {"guards": ["score:ok"], "margins": {"score:ok": 0.1}, "directions": {"score:ok": "higher"}}
QUIET = {"cost_usd": 0.01, "latency_ms": 100}


def codes(report):
    return {warning.code for warning in report.warnings}


def varied_traffic(random, count):
    """Users who return, in a common and a rare scenario, with values that tie and values that are missing."""
    for number in range(count):
        user, name, minute = random.randrange(count // 3), f"s{number}", random.uniform(0, 3000)
        common = {"version": CANARY if user % 3 == 0 else CONTROL, "user_id": f"u{user}"}
        common |= {"scenario": "rare" if random.random() < 0.03 else "usual", "user_role": f"r{user % 2}"}
        for step in range(random.choice([1, 1, 2])):
            latency = random.choice([None, 0, 250, random.lognormvariate(6, 1), random.lognormvariate(6, 1)])
            cost = None if random.random() < 0.02 else random.expovariate(100)
            tools = [{"name": "search", "args": str(random.randrange(2))} for _ in range(random.randrange(3))]
            yield turn(name, str(step), minute + step, latency_ms=latency, cost_usd=cost, tools=tools, **common)
        if random.random() < 0.5:
            yield outcome(name, random.random() < 0.8, minute)
        if random.random() < 0.1:
            yield feedback(random.choice(["thumbs_up", "thumbs_down"]), name, minute=minute)
            yield score("quality", random.random(), name, minute=minute)


def plain_values(part):
    """The counts and plain values of a report or a segment."""
    values = {f"{arm} {name}": value for arm, own in part.arms for name, value in own}
    for key, metric in part.metrics.items():
        for name, result in {key: metric, f"{key} tail": metric.tail_share}.items():
            values |= {f"{name} {arm}": getattr(result, arm, None) for arm in ("control", "canary")}
    return {name: value for name, value in values.items() if value is not None}


def test_plain_values_and_counts_are_those_of_all_rows_in_total_and_in_each_segment(store):
    asked = {"by": ["scenario", "user_role"], "now": at(2900)}
    report_on(store, list(varied_traffic(Random(0), 5000)))
    whole, sampled = read_report(store, **asked), read_report(store, SAMPLED, **asked)
    assert codes(sampled) - codes(whole) == {"sampled"}
    assert whole.arms.control.immature_sessions > 0
    assert [(each.by, each.value) for each in sampled.segments] == [(each.by, each.value) for each in whole.segments]
    for own, expected in zip([sampled, *sampled.segments], [whole, *whole.segments], strict=True):
        assert plain_values(own) == pytest.approx(plain_values(expected), rel=1e-11)
    assert sampled.metrics["cost"].interval != whole.metrics["cost"].interval


def test_the_rows_that_are_read_do_not_grow_with_the_traffic(store, monkeypatch):
    real, read = samples.fixed_order, []
    monkeypatch.setattr(samples, "fixed_order", lambda unit, *others: read.append(unit.size) or real(unit, *others))
    report = report_on(store, sessions(CONTROL, 12_000, **QUIET) + sessions(CANARY, 12_000, **QUIET), SAMPLED)
    assert report.arms.canary.turns == 12_000
    assert 1500 < max(read) < 2500


def test_a_small_canary_keeps_all_its_rows_and_raises_no_false_warning(store):
    events = sessions(CONTROL, 9900, completed=0.9, **QUIET) + sessions(CANARY, 100, completed=0.6, **QUIET)
    report = report_on(store, events, SAMPLED, share=0.01)
    assert (report.verdict, codes(report)) == ("rollback", {"sampled"})
    assert "sample_ratio" in codes(read_report(store, SAMPLED, share=0.1))


def test_a_rarely_known_guard_is_tested_on_all_its_rows(store):
    events = sessions(CONTROL, 10_000, **QUIET) + sessions(CANARY, 10_000, **QUIET)
    for version, good in ((CONTROL, 9), (CANARY, 4)):
        events += [score("ok", int(each % 10 < good), f"{version}-{each * 100}") for each in range(100)]
    sampled = report_on(store, events, SAMPLED, **SCORED)
    assert sampled.verdict == "rollback"
    whole = read_report(store, **SCORED)
    assert sampled.metrics["score:ok"].interval == pytest.approx(whole.metrics["score:ok"].interval)


def test_a_harm_in_a_small_segment_is_found(store):
    scenario = every(100, "refund", "usual")
    events = sessions(CONTROL, 10_000, scenario=scenario, error=False, **QUIET)
    events += sessions(CANARY, 10_000, scenario=scenario, error=every(200, "timeout", False), **QUIET)
    report = report_on(store, events, SAMPLED)
    assert "segment_harm" in codes(report)
    assert {each.value: each.status for each in report.segments}["refund"] == "harmed"


def test_a_late_harm_is_found_among_all_the_latest_rows(store):
    events = sessions(CONTROL, 12_000, error=False, **QUIET)
    events += sessions(CANARY, 12_000, error=lambda number: number >= 11_900 and number % 2 == 0, **QUIET)
    sampled, whole = report_on(store, events, SAMPLED), read_report(store)
    assert (sampled.verdict, whole.verdict) == ("rollback", "rollback")
    assert sampled.metrics["error"].onset == whole.metrics["error"].onset
    assert abs(whole.metrics["error"].onset.since - at(595)) <= timedelta(minutes=5)


def test_a_runaway_cost_that_the_sample_misses_still_holds_the_promotion(store):
    events = sessions(CONTROL, 8000, cost_usd=0.01) + sessions(CANARY, 8000, cost_usd=0.01)
    assert report_on(store, events, SAMPLED, guards=["cost"]).verdict == "promote"
    report = report_on(store, [turn("runaway", version=CANARY, minute=1, cost_usd=40)], SAMPLED, guards=["cost"])
    cost = report.metrics["cost"]
    assert cost.difference == pytest.approx(0), "The sample should not hold the runaway session."
    assert (report.verdict, cost.interval[1] > cost.canary - cost.control) == ("wait", True)


def test_what_only_one_version_reports_is_left_out_of_every_sample(store):
    scenario = every(20, "refund", "usual")
    events = sessions(CONTROL, 6000, scenario=scenario, completed=0.9)
    events += sessions(CANARY, 6000, scenario=scenario, completed=0.9)
    events += [feedback("thumbs_down", f"{CANARY}-{number}") for number in range(5900, 6000, 2)]
    events += [feedback("thumbs_down", f"{CANARY}-{number}") for number in range(19, 5900, 40)]
    report = report_on(store, events, SAMPLED)
    assert report.verdict != "rollback"
    assert "segment_harm" not in codes(report)


def test_a_margin_that_no_sample_can_prove_is_not_waited_for_in_silence(store):
    events = sessions(CONTROL, 4000, completed=0.8) + sessions(CANARY, 4000, completed=0.8)
    report = report_on(store, events, SAMPLED, guards=["completion"], margins={"completion": 0.005})
    assert (report.verdict, "raise the setting most_tested_rows" in report.reason) == ("wait", True)


@pytest.mark.parametrize("routed_by", ["user", "session"])
@pytest.mark.parametrize(("rise", "verdict"), [(0, "wait"), (0.1, "rollback")])
def test_a_thinner_control_is_compared_on_the_same_mix_of_light_and_heavy_users(store, routed_by, rise, verdict):
    random, events = Random(0), []
    for number in range(26_000):
        is_light = number % 2
        user = number if is_light else -(number // 40)
        on_canary = (user // 2 if is_light else user) % 13 == 0 if routed_by == "user" else random.random() < 1 / 13
        fails = random.random() < 0.3 * is_light + rise * on_canary
        version = CANARY if on_canary else CONTROL
        events.append(turn(f"s{number}", minute=random.uniform(0, 600), version=version, user_id=user, error=fails))
    report = report_on(store, events, Settings(most_tested_rows=2000), guards=["error"])
    assert report.verdict == verdict
    assert report.metrics["error"].difference == pytest.approx(rise, abs=0.03)


def test_a_runaway_cost_in_the_sample_does_not_hide_a_plain_rise(store):
    events = sessions(CONTROL, 3000, cost_usd=0.01) + sessions(CANARY, 3000, cost_usd=every(1000, 40, 0.02))
    assert report_on(store, events, SAMPLED, guards=["cost"]).verdict == "rollback"
