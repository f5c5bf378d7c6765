"""What is missing holds a promotion, and once it is mended the verdict goes on by itself."""

import pytest

from tests.analysis.given import CANARY, CONTROL, at, feedback, read_report, report_on, sessions, turn

COUNT = 2000
HEALTHY = {"completed": 0.98, "cost_usd": 0.01, "latency_ms": 100}
UNPRICED = {"cost_usd": None, "model": "in-house-7b", "input_tokens": 100, "output_tokens": 10}


def outcome_of(report):
    return report.verdict, [(warning.code, warning.blocks) for warning in report.warnings]


def without_outcomes(events, first_minute, last_minute):
    return [
        each for each in events if each["type"] != "outcome" or not at(first_minute) <= each["time"] < at(last_minute)
    ]


@pytest.mark.parametrize("lacking", [CONTROL, CANARY])
@pytest.mark.parametrize("minutes", [(0, 90), (60, 150)])
def test_the_verdict_goes_on_from_the_span_in_which_outcomes_are_mended(store, lacking, minutes):
    other = CANARY if lacking == CONTROL else CONTROL
    report = report_on(
        store, sessions(other, COUNT, **HEALTHY) + without_outcomes(sessions(lacking, COUNT, **HEALTHY), *minutes)
    )
    assert outcome_of(report) == ("promote", [("mended", False)])
    assert report.metrics["completion"].tested_since == at(minutes[1])
    assert report.metrics["completion"].difference == pytest.approx(0, abs=1e-9)
    assert read_report(store, until=at(minutes[1])).verdict == "wait"


def test_sessions_that_lacked_outcomes_do_not_flatter_a_harmful_canary(store):
    canary = without_outcomes(sessions(CANARY, COUNT, **HEALTHY | {"completed": 0.9}), 0, 300)
    assert report_on(store, sessions(CONTROL, COUNT, **HEALTHY) + canary).verdict == "rollback"


def test_outcomes_that_are_only_partly_mended_still_block(store):
    canary = without_outcomes(sessions(CANARY, COUNT, **HEALTHY), 0, 90)
    canary = [each for each in canary if each["type"] != "outcome" or not each["session_id"].endswith("7")]
    report = report_on(store, sessions(CONTROL, COUNT, **HEALTHY) + canary)
    assert (report.verdict, ("missing_signal", True) in outcome_of(report)[1]) == ("wait", True)


@pytest.mark.parametrize("field", ["cost_usd", "latency_ms"])
def test_the_verdict_goes_on_once_costs_or_latencies_are_mended(store, field):
    canary = sessions(CANARY, COUNT, **HEALTHY | {field: lambda number: HEALTHY[field] if number >= 300 else None})
    report = report_on(store, sessions(CONTROL, COUNT, **HEALTHY) + canary)
    assert outcome_of(report) == ("promote", [("mended", False)])


@pytest.mark.parametrize("one_in", [1, 5])
def test_tokens_with_no_price_hold_a_promotion_that_cost_guards(store, one_in):
    fields = HEALTHY | UNPRICED | {"cost_usd": lambda number: 0.01 if number % one_in else None}
    report = report_on(store, sessions(CONTROL, 1000, **fields) + sessions(CANARY, 1000, **fields))
    assert outcome_of(report) == ("wait", [("unpriced_model", True)])
    assert report.reason.startswith("No price is known for 'in-house-7b'")
    assert outcome_of(read_report(store, guards="completion")) == ("promote", [("unpriced_model", False)])


def test_the_verdict_goes_on_once_both_versions_have_a_price(store):
    fields = HEALTHY | UNPRICED | {"cost_usd": lambda number: 0.01 if number >= 1000 else None}
    report = report_on(store, sessions(CONTROL, COUNT, **fields) + sessions(CANARY, COUNT, **fields))
    assert outcome_of(report) == ("promote", [("mended", False), ("unpriced_model", False)])


@pytest.mark.parametrize(("completed", "verdict"), [(0.98, "promote"), (0.1, "wait")])
def test_canary_sessions_from_before_control_began_are_counted_and_hold_if_they_fail(store, completed, verdict):
    early = sessions("early", 300, first_minute=-700, **HEALTHY | {"completed": completed})
    early = [each | {"version": CANARY} if "version" in each else each for each in early]
    report = report_on(store, sessions(CONTROL, COUNT, **HEALTHY) + sessions(CANARY, COUNT, **HEALTHY) + early)
    assert outcome_of(report) == (verdict, [("untested_traffic", verdict == "wait")])
    assert "300 of the canary's 2,300 turns" in report.warnings[0].message


def test_cost_is_not_proven_on_a_minority_of_sessions(store):
    fields = HEALTHY | {"cost_usd": lambda number: None if number % 3 else 0.01}
    report = report_on(store, sessions(CONTROL, COUNT, **fields) + sessions(CANARY, COUNT, **fields))
    assert outcome_of(report) == ("wait", [("missing_signal", True)])
    assert report.reason.startswith("The cost of 66.")


def test_a_gap_in_outcomes_is_not_called_a_lack_of_evidence(store):
    control = [
        each
        for each in sessions(CONTROL, COUNT, **HEALTHY)
        if each["type"] != "outcome" or each["session_id"][-1] != "7"
    ]
    report = report_on(store, control + sessions(CANARY, COUNT, **HEALTHY))
    assert (report.verdict, report.lacks_evidence, "quickest way" in report.reason) == ("wait", False, False)
    assert report.completion_basis.declared_share == pytest.approx(0.95)


@pytest.mark.parametrize(
    ("change", "verdict"), [({}, "promote"), ({"latency_ms": 9000}, "wait"), ({"cost_usd": 1}, "wait")]
)
def test_a_slow_or_costly_host_whose_clock_is_behind_holds_a_promotion(store, change, verdict):
    behind = sessions("host", 200, first_minute=-700, **HEALTHY | change)
    behind = [each | {"version": CANARY} if "version" in each else each for each in behind]
    events = sessions(CONTROL, COUNT, **HEALTHY) + sessions(CANARY, COUNT, **HEALTHY) + behind
    assert outcome_of(report_on(store, events, since=at(0))) == (verdict, [("clock_skew", verdict == "wait")])


@pytest.mark.parametrize(("folding", "verdict"), [((CANARY,), "wait"), ((CONTROL, CANARY), "promote")])
def test_users_who_are_folded_a_few_at_a_time_on_the_canary_alone_hold_a_promotion(store, folding, verdict):
    events = sessions(CONTROL, COUNT, **HEALTHY) + sessions(CANARY, COUNT, **HEALTHY)
    events += [
        turn(
            f"{version}-{number // 5 * 25}",
            f"guest-{number}",
            1.5 * number + 1,
            version=version,
            user_id=f"{version}-guest-{number}",
            cost_usd=0,
            latency_ms=100,
        )
        for version in folding
        for number in range(400)
    ]
    events += [feedback("thumbs_down", f"{version}-{25 * number}") for version in folding for number in range(80)]
    report = report_on(store, events)
    assert (report.verdict, "folded into other users' failing sessions" in report.reason) == (
        verdict,
        verdict == "wait",
    )
