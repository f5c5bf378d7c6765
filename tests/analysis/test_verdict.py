import numpy as np
import pytest
from scipy import stats

from canaryloop.errors import InputError, NotFoundError
from canaryloop.ingest.events.limits import LONGEST_NAME
from tests.analysis.given import CANARY, CONTROL, at, outcome, read_report, report_on, score, sessions, turn


def test_an_equal_canary_is_promoted_and_the_unmeasured_guards_are_named(store):
    same = {"completed": 0.9, "handoff": 0.03, "cost_usd": lambda number: 0.01 + number % 7 / 1000}
    report = report_on(store, sessions(CONTROL, 4000, **same) + sessions(CANARY, 4000, **same))
    assert report.verdict == "promote"
    assert "completion, handoff and cost" in report.reason
    assert report.reason.endswith("latency_p95, error.")
    assert report.metrics["latency_p95"].status == "no_data"
    lower, upper = report.metrics["completion"].interval
    assert -0.03 < lower < 0 < upper


@pytest.mark.parametrize(
    ("metric", "control", "canary"),
    [
        ("completion", {"completed": 0.8}, {"completed": 0.6}),
        ("handoff", {"handoff": 0.05, "completed": 0.5}, {"handoff": 0.2, "completed": 0.5}),
        ("cost", {"cost_usd": 0.01}, {"cost_usd": 0.013}),
        ("cost", {"cost_usd": 0}, {"cost_usd": 0.001}),
        ("latency_p95", {"latency_ms": 1000}, {"latency_ms": 1200}),
        ("error", {"error": False}, {"error": lambda number: number % 5 == 0}),
    ],
)
def test_each_guard_can_roll_back(store, metric, control, canary):
    report = report_on(store, sessions(CONTROL, 500, **control) + sessions(CANARY, 500, **canary))
    assert (report.verdict, report.metrics[metric].status) == ("rollback", "worse")
    assert report.reason.startswith(f"{metric} is proven worse")


@pytest.mark.parametrize("fields", [{"cost_usd": 0.01}, {"cost_usd": 0}, {"latency_ms": 800}, {"latency_ms": 0}])
def test_flat_values_can_be_promoted(store, fields):
    events = sessions(CONTROL, 600, **fields) + sessions(CANARY, 600, **fields)
    assert report_on(store, events, guards="cost,latency_p95").verdict == "promote"


def test_a_proven_rise_inside_the_margin_is_promoted(store):
    report = report_on(
        store, sessions(CONTROL, 3000, cost_usd=0.0100) + sessions(CANARY, 3000, cost_usd=0.0105), guards="cost"
    )
    assert (report.verdict, report.metrics["cost"].status) == ("promote", "within_margin")
    assert report.metrics["cost"].interval[0] > 0


def test_promotion_does_not_wait_for_errors_and_errors_alone_promote_nothing(store):
    fields = {"error": lambda number: number % 3 == 0}
    events = sessions(CONTROL, 100, **fields) + sessions(CANARY, 100, **fields)
    assert report_on(store, events, guards="cost,error").verdict == "wait"
    report = report_on(store, [event | {"cost_usd": 0.01, "revision": 1} for event in events], guards="cost,error")
    assert (report.verdict, report.metrics["error"].status) == ("promote", "undecided")


def test_a_canary_that_reports_no_cost_is_not_promoted(store):
    report = report_on(store, sessions(CONTROL, 600, cost_usd=0.01, latency_ms=5) + sessions(CANARY, 600, latency_ms=5))
    assert (report.verdict, report.metrics["cost"].status) == ("wait", "no_data")
    assert report.arms.canary.unknown_cost_share == 1


@pytest.mark.parametrize(("users", "verdict"), [(19, "wait"), (20, "promote")])
def test_a_verdict_needs_twenty_users_a_version(store, users, verdict):
    events = sessions(CONTROL, 200, cost_usd=0.010) + sessions(CANARY, users, cost_usd=0.008)
    assert report_on(store, events, guards="cost").verdict == verdict


def test_versions_that_ran_at_different_times_get_plain_values_and_no_verdict(store):
    events = sessions(CONTROL, 500, completed=0.9) + sessions(CANARY, 500, completed=0.5, first_minute=550)
    report = report_on(store, events)
    completion = report.metrics["completion"]
    assert (report.verdict, [warning.code for warning in report.warnings]) == ("wait", ["no_overlap"])
    assert (completion.control, completion.canary, completion.difference) == (0.9, 0.5, None)
    report = read_report(store, before_after=True)
    assert (report.verdict, [warning.code for warning in report.warnings]) == ("rollback", ["before_after"])
    assert report.metrics["completion"].difference == pytest.approx(-0.4)


def test_latency_counts_before_its_session_is_mature(store):
    events = sessions(CONTROL, 300, latency_ms=100, completed=1) + sessions(CANARY, 300, latency_ms=900, completed=1)
    report = report_on(store, events, now=at(601), maturity_minutes=1000)
    assert (report.verdict, report.metrics["completion"].control) == ("rollback", None)
    assert (report.arms.canary.sessions, report.arms.canary.immature_sessions) == (0, 300)


def test_waiting_says_how_much_more_is_needed_and_that_is_about_right(store):
    report = report_on(store, sessions(CONTROL, 1000, completed=0.8) + sessions(CANARY, 1000, completed=0.8))
    assert report.verdict == "wait"
    more = int(report.reason.split("needs about ")[1].split()[0].replace(",", ""))
    for share, verdict in ((0.7, "wait"), (1.3, "promote")):
        count = round(1000 + more * share, -2)
        more_events = [*sessions("a", int(count), completed=0.8), *sessions("b", int(count), completed=0.8)]
        agent = f"agent-{share}"
        events = [event | {"agent": agent} for event in more_events]
        assert report_on(store, events, agent=agent, control="a", canary="b").verdict == verdict


def test_single_look_p_values_are_scipys_where_users_have_one_session(store):
    rng = np.random.default_rng(5)
    costs = {CONTROL: rng.lognormal(-4, 1, 300), CANARY: rng.lognormal(-3.9, 1, 200)}
    latencies = {version: rng.lognormal(7, 0.5, cost.size) for version, cost in costs.items()}
    events = []
    for version, completed in ((CONTROL, 0.7), (CANARY, 0.62)):
        fields = {"cost_usd": costs[version].item, "latency_ms": latencies[version].item}
        events += sessions(version, costs[version].size, completed=completed, **fields)
    metrics = report_on(store, events).metrics
    slow = np.quantile(latencies[CONTROL], 0.95, method="inverted_cdf")
    samples = {
        "completion": ([1] * 210 + [0] * 90, [1] * 124 + [0] * 76),
        "cost": costs.values(),
        "latency_p95": [(values > slow).astype(float) for values in latencies.values()],
    }
    for key, pair in samples.items():
        assert metrics[key].single_look_p_value == pytest.approx(stats.ttest_ind(*pair, equal_var=False).pvalue)
    chi_square = stats.chi2_contingency([[210, 90], [124, 76]], correction=False)
    assert metrics["completion"].single_look_p_value == pytest.approx(chi_square.pvalue, abs=0.005)


def test_a_score_with_no_direction_is_never_called_better_or_worse(store):
    events = sessions(CONTROL, 100) + sessions(CANARY, 100)
    events += [score("toxicity", float(event["version"] == CANARY), event["session_id"]) for event in events]
    result = report_on(store, events).metrics["score:toxicity"]
    assert (result.control, result.canary, result.status) == (0, 1, "undecided")
    assert result.interval[0] > 0


def test_a_wrong_name_lists_the_ones_that_exist(store):
    report_on(store, [turn("a"), turn("b", version=CANARY), turn("c", agent="support", version="s1")])
    with pytest.raises(NotFoundError, match=r"no agent 'bo'. The agents are 'bi', 'support'"):
        read_report(store, agent="bo")
    with pytest.raises(NotFoundError, match=r"no version 'v3'. It has 'v1', 'v2'"):
        read_report(store, canary="v3")
    with pytest.raises(NotFoundError, match="'bi' has 'v1', 'v2'; 'support' has 's1'"):
        read_report(store, agent=None, canary="v3")
    with pytest.raises(InputError, match="both 'v1'"):
        read_report(store, canary=CONTROL)
    assert read_report(store, agent=None).agent == "bi"


def renamed(events, suffix):
    return [event | {key: event[key] + suffix for key in ("session_id", "user_id") if key in event} for event in events]


@pytest.mark.parametrize("later_rate", [0.5, 1.0])
def test_a_smoke_test_and_a_straggler_do_not_make_an_overlap(store, later_rate):
    events = sessions(CONTROL, 600, completed=0.8) + sessions(CANARY, 600, completed=later_rate, first_minute=5000)
    events += [turn("smoke test", version=CANARY), turn("straggler", minute=5600)]
    report = report_on(store, events)
    assert (report.verdict, [warning.code for warning in report.warnings]) == ("wait", ["no_overlap"])


def test_versions_that_take_turns_by_the_day_do_not_overlap(store):
    events = []
    for day in range(6):
        version, completed = ((CONTROL, 0.9), (CANARY, 0.4))[day % 2]
        events += renamed(sessions(version, 200, completed=completed, first_minute=1440 * day), f"/{day}")
    report = report_on(store, events)
    assert (report.verdict, [warning.code for warning in report.warnings]) == ("wait", ["no_overlap"])


def test_a_thin_canary_with_hours_between_its_users_still_overlaps(store):
    events = sessions(CONTROL, 300, completed=1) + sessions(CANARY, 5, completed=1)
    report = report_on(store, events)
    assert (report.warnings, report.metrics["completion"].difference) == ([], 0)


def test_costs_that_are_known_at_different_times_are_not_tested(store):
    events = sessions(CONTROL, 600, cost_usd=lambda number: 0.01 if number < 300 else None)
    events += sessions(CANARY, 600, cost_usd=lambda number: 0.05 if number > 290 else None)
    report = report_on(store, events)
    assert (report.verdict, report.metrics["cost"].difference) == ("wait", None)


def test_a_model_with_no_price_is_named(store):
    tokens = {"model": "in-house-7b", "input_tokens": 10, "output_tokens": 10}
    (warning,) = report_on(store, sessions(CONTROL, 30, **tokens) + sessions(CANARY, 30, **tokens)).warnings
    assert (warning.code, "'in-house-7b'" in warning.message) == ("unpriced_model", True)


def test_thousands_of_score_names_do_not_take_the_verdict_down(store):
    events = sessions(CONTROL, 100, cost_usd=0.01) + sessions(CANARY, 100, cost_usd=0.02)
    events += [score(f"judge_run_{number}", 1, "v1-0") for number in range(3000)]
    events += [score("长" * LONGEST_NAME, 0.5, session) for session in ("v1-0", "v2-0")]
    report = report_on(store, events)
    assert (report.verdict, [warning.code for warning in report.warnings]) == ("rollback", ["many_scores"])
    assert report.metrics["score:" + "长" * LONGEST_NAME].canary == 0.5


def test_the_largest_values_that_are_accepted_give_a_finite_report(store):
    events = sessions(CONTROL, 50, cost_usd=1e15, latency_ms=1e15) + sessions(CANARY, 50, cost_usd=0, latency_ms=0)
    report = report_on(store, events)
    assert report.metrics["cost"].difference == pytest.approx(-1e15)
    assert np.isfinite(report.metrics["cost"].interval).all()


def test_one_runaway_session_does_not_hide_a_doubled_cost(store):
    runaway = sessions(CANARY, 1000, cost_usd=lambda number: 50 if number == 500 else 0.02)
    report = report_on(store, sessions(CONTROL, 1000, cost_usd=0.01) + runaway)
    assert (report.verdict, report.metrics["cost"].canary) == ("rollback", pytest.approx(0.06998))


@pytest.mark.parametrize("guard", ["cost", "cost_per_completion"])
@pytest.mark.parametrize(("heavy_cost", "verdict"), [(0.01, "promote"), (0.0145, "wait")])
def test_a_rise_in_cost_of_the_margin_is_not_promoted_when_heavy_users_bear_it(store, guard, heavy_cost, verdict):
    events = []
    for version, cost in ((CONTROL, 0.01), (CANARY, heavy_cost)):
        for number in range(3000):
            name, minute, heavy = f"{version}-{number}", number / 5, number % 3 == 0
            user = f"{version}-heavy-{number % 10}" if heavy else name
            events.append(turn(name, minute=minute, version=version, user_id=user, cost_usd=cost if heavy else 0.01))
            events.append(outcome(name, True, minute))
    report = report_on(store, events, guards=[guard], margins={guard: 0.15})
    result = report.metrics[guard]
    assert report.verdict == verdict
    assert result.difference < result.margin / 2
    assert (result.interval[1] <= result.margin) == (verdict == "promote")


def test_a_broken_canary_is_caught_by_its_twentieth_user(store):
    assert (
        report_on(store, sessions(CONTROL, 200, completed=1) + sessions(CANARY, 20, completed=0)).verdict == "rollback"
    )


def test_guards_and_margins_are_the_callers_to_choose(store):
    events = sessions(CONTROL, 800, cost_usd=0.010, latency_ms=100) + sessions(
        CANARY, 800, cost_usd=0.011, latency_ms=200
    )
    assert report_on(store, events).verdict == "rollback"
    assert read_report(store, guards="cost").verdict == "promote"
    assert read_report(store, guards="cost", margins="cost=5%").verdict == "rollback"
    assert read_report(store, margins={"latency_p95": "99%"}).verdict == "rollback"
    assert read_report(store, guards="cost", margins="latency_p50=50%").reason.startswith("latency_p50 is proven worse")


@pytest.mark.parametrize(("better", "verdict"), [("higher", "promote"), ("lower", "rollback")])
def test_a_score_guards_in_its_direction(store, better, verdict):
    events = sessions(CONTROL, 200) + sessions(CANARY, 200)
    events += [score("q", 3 + (event["version"] == CANARY), event["session_id"]) for event in events]
    report = report_on(store, events, margins="score:q=0.2", directions=f"score:q={better}")
    assert (report.verdict, report.metrics["score:q"].difference) == (verdict, pytest.approx(1))


def test_a_smaller_alpha_widens_the_interval(store):
    events = sessions(CONTROL, 500, completed=0.8) + sessions(CANARY, 500, completed=0.8)
    usual = report_on(store, events).metrics["completion"].interval
    strict = read_report(store, alpha="0.1%").metrics["completion"].interval
    assert strict[0] < usual[0] < usual[1] < strict[1]


def test_only_the_span_between_since_and_until_counts(store):
    events = sessions(CONTROL, 600, latency_ms=lambda number: number) + sessions(CANARY, 600, latency_ms=1)
    report = report_on(store, events, since=at(100), until=at(300))
    assert (report.arms.control.sessions, report.arms.canary.turns) == (200, 200)
    assert report.metrics["latency_p50"].control == 199


def test_no_verdict_by_the_deadline_is_inconclusive(store):
    events = sessions(CONTROL, 100, completed=0.8, cost_usd=1) + sessions(CANARY, 100, completed=0.8, cost_usd=1.1)
    assert report_on(store, events, now=at(719), since=at(0), deadline="12h").verdict == "wait"
    assert read_report(store, now=at(720), since=at(0), deadline="12h").verdict == "inconclusive"
    assert read_report(store, deadline=at(1), margins="cost=1%").verdict == "rollback"
    with pytest.raises(InputError, match="counts from `since`"):
        read_report(store, deadline="12h")
