"""A promotion needs evidence of quality, and thin evidence is not diluted."""

import pytest

from canaryloop.analysis.comparison.compare import assess
from canaryloop.analysis.comparison.options import Options
from canaryloop.analysis.comparison.question import Question
from tests.analysis.given import (
    AGENT,
    CANARY,
    CONTROL,
    NOW,
    SETTINGS,
    outcome,
    reactions,
    read_report,
    report_on,
    score,
    sessions,
)

PLAIN = {"cost_usd": 0.01, "latency_ms": 100}


def both(count, **fields):
    return sessions(CONTROL, count, **PLAIN | fields) + sessions(CANARY, count, **PLAIN | fields)


def few_outcomes(version, count, one_in, completed):
    numbers = range(0, count, one_in)
    return [outcome(f"{version}-{each}", place * 37 % 100 < completed * 100) for place, each in enumerate(numbers)]


def test_cost_and_latency_alone_promote_only_where_they_are_the_named_guards(store):
    report = report_on(store, both(600, question="Where is my order?", answer="On its way."))
    assert (report.verdict, report.lacks_evidence, report.completion_basis) == ("wait", True, None)
    assert "The quickest way is to send an `outcome`" in report.reason
    named = read_report(store, guards="cost,latency_p95")
    assert (named.verdict, named.lacks_evidence) == ("promote", False)


def test_a_handful_of_outcomes_is_no_evidence(store):
    report = report_on(store, both(4000) + few_outcomes(CONTROL, 4000, 400, 1) + few_outcomes(CANARY, 4000, 400, 1))
    assert (report.verdict, report.lacks_evidence) == ("wait", True)
    assert "Too little shows whether the answers are any good" in report.reason


def test_a_fall_among_a_tenth_that_declare_is_rolled_back_and_shown_undiluted(store):
    events = both(6000) + few_outcomes(CONTROL, 6000, 10, 0.8) + few_outcomes(CANARY, 6000, 10, 0.68)
    report = report_on(store, events)
    completion, declared = report.metrics["completion"], report.metrics["declared_completion"]
    assert report.verdict == "rollback"
    assert (completion.control, completion.canary) == pytest.approx((0.98, 0.968))
    assert completion.margin == pytest.approx(0.005, rel=0.05)
    assert (declared.control, declared.canary) == pytest.approx((0.8, 0.68))
    assert report.completion_basis.declared_share == pytest.approx(0.1)
    assert "68.0% of the canary's sessions completed, against 80.0%" in report.reason


@pytest.mark.parametrize(("share", "margin"), [(0.004, 0.003), (0.01, 0.005), (0.08, 0.02), (0.2, 0.03)])
def test_completions_margin_follows_the_failures_that_can_be_seen(store, share, margin):
    votes = [event for version in (CONTROL, CANARY) for event in reactions("thumbs_down", version, 1000, share)]
    report = report_on(store, both(1000) + votes)
    assert report.metrics["completion"].margin == pytest.approx(margin, rel=0.02)
    assert report.completion_basis.signs == ["thumbs_down"]


def test_the_margin_is_whole_where_all_declare_however_few_fail(store):
    report = report_on(store, both(800, completed=0.99))
    assert (report.verdict, report.metrics["completion"].margin) == ("promote", 0.03)
    assert not report.metrics["declared_completion"].guard
    assert "Completion rests on declared outcomes." in report.reason


@pytest.mark.parametrize("declaring", [(), (CANARY,), (CONTROL, CANARY)])
def test_a_few_outcomes_do_not_hold_back_what_feedback_would_promote(store, declaring):
    events = both(3000)
    events += [event for version in (CONTROL, CANARY) for event in reactions("thumbs_down", version, 3000, 0.1)]
    events += [event for version in declaring for event in few_outcomes(version, 3000, 50, 0.8)]
    assert report_on(store, events).verdict == "promote"


@pytest.mark.parametrize(("one_in", "completed"), [(30, 0.7), (100, 0.6), (200, 0.1)])
def test_harmless_signs_do_not_promote_a_canary_whose_few_outcomes_look_worse(store, one_in, completed):
    events = both(3000) + few_outcomes(CONTROL, 3000, one_in, 0.8) + few_outcomes(CANARY, 3000, one_in, completed)
    events += [event for version in (CONTROL, CANARY) for event in reactions("thumbs_down", version, 3000, 0.12)]
    report = report_on(store, events)
    assert (report.verdict, report.metrics["declared_completion"].suspect) == ("wait", True)
    assert "declared_completion looks worse on the canary" in report.reason
    assert "Not yet proven" not in report.reason


@pytest.mark.parametrize(
    ("passing", "calibrated", "verdict"), [(90, True, "promote"), (60, True, "rollback"), (60, False, "wait")]
)
def test_a_calibrated_judges_score_is_evidence_and_guards(store, passing, calibrated, verdict):
    events = both(1000)
    for version, rate in ((CONTROL, 90), (CANARY, passing)):
        events += [score("judge", number * 37 % 100 < rate, f"{version}-{number}") for number in range(1000)]
        events += few_outcomes(version, 1000, 10, 0.8) if calibrated else []
    report_on(store, events)
    report = assess(store, SETTINGS, Question(AGENT, CONTROL, CANARY, Options(), calibrated_judge=calibrated), NOW)
    assert (report.verdict, report.metrics["score:judge"].guard) == (verdict, calibrated)


def test_a_judge_that_has_passed_two_dozen_answers_proves_nothing_yet(store):
    scores = [score("judge", 1, f"{version}-{40 * number}") for version in (CONTROL, CANARY) for number in range(24)]
    report_on(store, both(1000) + scores)
    report = assess(store, SETTINGS, Question(AGENT, CONTROL, CANARY, Options(), calibrated_judge=True), NOW)
    assert (report.verdict, report.metrics["score:judge"].status) == ("wait", "undecided")


@pytest.mark.parametrize("kind", ["thumbs_up", "copy"])
def test_where_users_can_only_approve_a_fall_in_approvals_holds_promotion(store, kind):
    events = both(3000) + reactions(kind, CONTROL, 3000, 0.2) + reactions(kind, CANARY, 3000, 0.05)
    report = report_on(store, events)
    assert (report.verdict, f"{kind} has fallen to 5.0%" in report.reason) == ("wait", True)
    assert report_on(store, reactions(kind, CANARY, 3000, 0.2)).verdict == "promote"


def test_the_counts_in_a_reason_are_of_the_users_who_have_the_metric(store):
    events = sessions(CONTROL, 300, completed=0.8, cost_usd=0.01)
    events += sessions(CANARY, 300, completed=0.8, model="in-house-7b", input_tokens=9, output_tokens=9)
    assert "it is measured for 300 on control and 0 on the canary" in report_on(store, events).reason
