"""What a plan forecasts for traffic that it is given."""

from dataclasses import replace

import numpy as np
import pytest
from pydantic import ValidationError
from statsmodels.stats.power import NormalIndPower
from statsmodels.stats.proportion import samplesize_proportions_2indep_onetail

from canaryloop.analysis.comparison import guards
from canaryloop.analysis.metrics import definitions as metrics
from canaryloop.analysis.planning.plan import PlanError, plan
from canaryloop.analysis.planning.request import PlanRequest
from canaryloop.analysis.planning.traffic import Traffic
from canaryloop.analysis.statistics import bounds, design
from tests.analysis import plan_simulation as direct
from tests.analysis.given import SETTINGS

SIXTY = {"users_per_day": 55, "population": 60, "sessions_per_user": 10, "activity_spread": 0.5}


def planned(**fields):
    return plan(PlanRequest(**{"users_per_day": 2000} | fields), SETTINGS)


@pytest.mark.parametrize("harm", [None, *direct.HARMS])
@pytest.mark.slow
def test_a_plan_from_measured_traffic_is_within_a_quarter_of_rollouts_simulated_row_by_row(harm):
    # A promotion comes later than a rollback, and the world must outlast it by more than the tolerance.
    world = replace(direct.OPEN, population=10_000, share=0.5, days=20 if harm else 36)
    (users, _), _ = direct.simulated(world, harm, runs=40, step=1.12)
    assert direct.planned(world)[harm].median.canary_users == pytest.approx(users, rel=0.25)


@pytest.mark.parametrize("harm", [None, "pushback"])
@pytest.mark.slow
def test_a_plan_on_thin_evidence_is_within_a_quarter_of_rollouts_simulated_row_by_row(harm):
    world = replace(direct.THIN, days=7 if harm else direct.THIN.days)
    # Evidence grows slowly here, so rare looks would add many users.
    (users, _), _ = direct.simulated(world, harm, runs=40)
    assert direct.planned(world)[harm].median.canary_users == pytest.approx(users, rel=0.25)


def test_a_plan_follows_the_verdicts_priors(monkeypatch):
    before = planned().forecasts[0].median.canary_users
    monkeypatch.setattr(bounds, "SAFETY", {0.2: 1.0})
    assert planned().forecasts[0].median.canary_users > 1.5 * before


def test_the_cap_on_heavy_users_moves_a_promotion_and_their_discount_moves_a_rollback(monkeypatch):
    def users(**changes):
        monkeypatch.setitem(metrics._BY_KEY, "cost", replace(metrics.metric_named("cost"), **changes))
        forecasts = planned(guards="cost", harms="cost=40%", activity_spread=2, sessions_per_user=3).forecasts
        return [each.median.canary_users for each in forecasts]

    promoted, rolled_back = users(correlation=0.2, full_rows=5)
    later, same = users(correlation=0.2, full_rows=1000)
    assert later > 1.5 * promoted
    assert same == pytest.approx(rolled_back, rel=0.05)
    assert users(correlation=0.0, full_rows=5)[1] > 1.5 * rolled_back
    monkeypatch.setattr(design, "_LARGEST_USER", 1)
    assert users(correlation=0.2, full_rows=5)[0] > 1.5 * promoted


def test_watched_signs_and_late_harms_take_their_part_of_alpha(monkeypatch):
    def users(*signs):
        return planned(guards=("handoff", *signs), harms="handoff=3pt").forecasts[1].median.canary_users

    alone, beside_signs = users(), users("pushback", "reask")
    monkeypatch.setattr(guards, "_SIGN_WEIGHT", 20)
    assert alone <= beside_signs < users("pushback", "reask") / 1.3
    monkeypatch.setattr(bounds, "_LATE_SHARE", 0.98)
    assert users() > 1.3 * alone


@pytest.mark.parametrize("key", [metric.key for metric in metrics.METRICS if metric.least_margin])
def test_a_harm_to_any_watched_sign_is_rolled_back_with_its_default_margin(key):
    result = planned(harms={key: "30pt"}, declared_outcomes="50%")
    guard = result.guards[key]
    failing = guard.baseline if metrics.metric_named(key).better == "lower" else 1 - guard.baseline
    assert guard.watched
    assert guard.margin == guards.guard_on(metrics.metric_named(key), None).margin.at(failing)
    assert result.forecasts[1].rolled_back > 0.95


def test_a_sign_that_looks_harmed_holds_a_promotion_until_it_is_proven():
    quick = {"guards": "cost,pushback", "margins": "cost=35%"}
    equal, harmed = planned(**quick, harms="pushback=8pt").forecasts
    assert equal.median.canary_users < harmed.median.canary_users / 1.5
    assert harmed.rolled_back > 0.6


def test_signs_are_not_forecast_unless_they_are_asked_about():
    result = planned(baselines="pushback=8%")
    assert "pushback" in result.guards
    assert [each.metric for each in result.forecasts] == [None, *metrics.DEFAULT_MARGINS]


def test_thin_evidence_narrows_the_margin_and_the_plan_says_how_much_sooner_outcomes_would_decide():
    fields = {"guards": "completion", "sessions_per_user": 1, "returning": 0, "share": "30%"}
    thin, whole = planned(**fields, declared_outcomes=0, baselines="completion=98%"), planned(**fields)
    narrowed = guards.completion_margin(0.03, declared=0, telling=0.02, failing=0.02).at(0.02)
    assert thin.guards["completion"].margin == pytest.approx(narrowed)
    assert thin.forecasts[0].median.canary_users > 3 * whole.forecasts[0].median.canary_users
    assert thin.evidence.with_all_outcomes == whole.forecasts[0]
    assert "If every session declared an outcome, and 70% completed" in thin.summary[1]
    assert thin.summary[1].endswith("days sooner.")
    assert (whole.evidence.with_all_outcomes, len(whole.summary)) == (None, 1)


def test_completion_follows_from_the_declared_outcomes_and_the_handoffs_of_the_other_sessions():
    result = planned(declared_outcomes="10%", baselines="declared_completion=80%,handoff=1%")
    assert result.guards["completion"].baseline == pytest.approx(0.1 * 0.8 + 0.9 * 0.99)
    assert result.guards["declared_completion"].watched
    assert "declared_completion" not in planned(declared_outcomes="95%").guards


def test_a_promotion_waits_for_twenty_users_evidence_however_wide_the_margin():
    fields = {"guards": "completion", "margins": "completion=90pt", "sessions_per_user": 1, "returning": 0}
    result = planned(**fields, declared_outcomes="1%", baselines="handoff=0", maturity_minutes=0)
    assert result.forecasts[0].median.canary_users == pytest.approx(bounds.FEWEST_USERS / 0.01, rel=0.1)
    assert "Too little shows" in planned(**fields, declared_outcomes="0.01%", baselines="handoff=0").summary[0]


def test_provable_margins_on_thin_evidence_are_those_to_give_and_not_those_that_apply():
    fields = {"declared_outcomes": 0, "baselines": "completion=98%", "deadline": "30d"}
    provable = planned(**fields).too_small.provable_margins
    result = planned(**fields, margins=provable)
    assert result.too_small is None
    assert result.guards["completion"].margin < provable["completion"] / 3
    assert planned(**fields, margins=provable | {"completion": provable["completion"] * 0.7}).too_small


def test_a_days_counts_give_the_spread_of_activity_and_the_users_of_a_few_hours():
    random = np.random.default_rng(0)
    counts = 1 + random.poisson(0.5 * random.lognormal(0, 1.6, 100_000))
    known = {"users_per_day": counts.size, "sessions_per_user": counts.mean()}
    spread = planned(**known, one_session=np.mean(counts == 1)).traffic.activity_spread
    assert spread == pytest.approx(1.6, abs=0.11)
    traffic = Traffic.assumed(**known, turns_per_session=1, returning=0, activity_spread=spread, population=None)
    parts = np.array([1, 3, 10]) / 24
    seen = [np.count_nonzero(random.binomial(counts, part)) for part in parts]
    assert traffic.users(parts) == pytest.approx(seen, rel=0.05)


def test_users_who_come_while_sessions_mature_are_counted():
    once = {"harms": "completion=70pt", "returning": 0, "sessions_per_user": 1}
    assert planned(**once, maturity_minutes=1440).forecasts[1].median.canary_users == pytest.approx(20 + 200, abs=2)


def test_the_same_question_gets_the_same_answer():
    assert planned(harms="cost=20%") == planned(harms="cost=0.2")


@pytest.mark.parametrize(
    ("baseline", "lift", "alpha", "power"),
    [(0.7, 0.1, 0.05, 0.8), (0.05, 0.6, 0.05, 0.8), (0.5, 0.02, 0.01, 0.9), (0.002, 1, 0.1, 0.95)],
)
def test_the_fixed_sample_size_of_a_rate_is_that_of_statsmodels(baseline, lift, alpha, power):
    request = PlanRequest(baselines={"completion": baseline}, lifts={"completion": lift}, alpha=alpha, power=power)
    expected = samplesize_proportions_2indep_onetail(baseline * lift, baseline, power, alpha=alpha)
    assert plan(request, SETTINGS).fixed_samples[0].per_group == np.ceil(expected)


def test_the_fixed_sample_size_of_a_mean_is_that_of_statsmodels():
    request = PlanRequest(baselines="steps=4", spreads="steps=3", lifts="steps=10%")
    expected = NormalIndPower().solve_power(0.4 / 3, alpha=0.05, power=0.8)
    assert plan(request, SETTINGS).fixed_samples[0].per_group == pytest.approx(expected, abs=1)


def test_a_lift_alone_needs_no_traffic():
    result = plan(PlanRequest(baselines="completion=70%", lifts="completion=10%"), SETTINGS)
    assert (result.forecasts, result.traffic) == ([], None)
    assert "623 sessions a group for completion 70% to 77%" in result.summary[0]


def test_days_are_users_over_daily_users_only_if_nobody_comes_back():
    once, returning = (planned(returning=share, maturity_minutes=0).forecasts[0].median for share in (0, 0.5))
    assert once.days == pytest.approx(once.users / 2000, rel=0.01)
    assert returning.days > 2 * returning.users / 2000


def test_sessions_wait_to_mature_and_turns_do_not():
    harms = "completion=6pt,latency_p95=30%"
    at_once, later = (planned(harms=harms, maturity_minutes=minutes).forecasts for minutes in (0, 1440))
    waits = [second.median.days - first.median.days for first, second in zip(at_once, later, strict=True)]
    assert waits == pytest.approx([1, 1, 0], abs=0.3)


def test_even_a_ruinous_harm_waits_for_twenty_users():
    assert planned(harms="completion=70pt", maturity_minutes=0).forecasts[1].median.canary_users == 20


def test_a_harm_inside_its_margin_is_promoted_and_the_plan_says_so():
    result = planned(harms="cost=3%")
    assert result.forecasts[1].promoted > 0.9
    assert "cost +3% is not past its margin of 15%" in result.summary[1]


def test_sixty_sticky_users_are_too_few_and_routing_by_session_would_do():
    result = planned(**SIXTY, harms="completion=8pt")
    assert [each.median for each in result.forecasts] == [None, None]
    assert (result.too_small.at_deadline.canary_users, result.too_small.share) == (6, 0.5)
    equal, harmed = result.too_small.by_session
    assert equal.promoted >= 0.9
    assert harmed.median.days < equal.median.days
    for words in ("too small", "20 users a version", "completion=", "None can for latency_p95", "Routing by session"):
        assert words in " ".join(result.summary)


def test_the_provable_margins_can_be_proven_and_much_narrower_ones_cannot():
    provable = {key: margin for key, margin in planned(**SIXTY).too_small.provable_margins.items() if margin}
    asked = SIXTY | {"share": 0.5, "guards": list(provable)}
    assert planned(**asked, margins=provable).too_small is None
    assert planned(**asked, margins={key: margin * 0.7 for key, margin in provable.items()}).too_small


@pytest.mark.parametrize(
    "fields",
    [
        {"baselines": "completion=100%,handoff=0,cost=0,latency_p95=0"},
        {"declared_outcomes": 0, "baselines": "completion=0,pushback=0,approval=100%"},
        {"declared_outcomes": 1e-9, "baselines": "completion=100%"},
        {"spreads": "cost=0,latency_p95=1", "harms": "cost=20%,latency_p95=30%"},
        {"users_per_day": 0.01, "population": 1, "routing": "session"},
        {"users_per_day": "10,000,000,000", "sessions_per_user": 1e4, "activity_spread": 3, "share": "99.9%"},
        {
            "margins": "score:好=0.1",
            "directions": "score:好=higher",
            "baselines": "score:好=4",
            "spreads": "score:好=1",
        },
    ],
)
@pytest.mark.filterwarnings("error")
def test_extreme_traffic_gets_a_finite_answer(fields):
    text = planned(**fields).model_dump_json()
    assert '"days":null' not in text
    assert "nan" not in text.lower()


@pytest.mark.parametrize(
    ("fields", "option"),
    [
        ({"users_per_day": None}, "users_per_day"),
        ({"population": 60}, "population"),
        ({"one_session": "60%", "activity_spread": 1}, "one_session"),
        ({"one_session": "60%", "sessions_per_user": 1.2}, "one_session"),
        ({"harms": "copy=5pt"}, "harms"),
        ({"harms": "completion=80pt"}, "harms"),
        ({"lifts": "completion=50%"}, "lifts"),
        ({"margins": "copy=2pt"}, "baselines"),
        ({"declared_outcomes": "50%", "baselines": "completion=98%,declared_completion=70%"}, "baselines"),
        ({"declared_outcomes": 0, "harms": "declared_completion=5pt"}, "declared_outcomes"),
        ({"harms": "declared_completion=5pt"}, "harms"),
        ({"margins": "steps=1", "baselines": "steps=4"}, "spreads"),
        ({"guards": "error"}, "guards"),
        ({"deadline": "10m"}, "deadline"),
        ({"control": "v1"}, "control"),
    ],
)
def test_an_option_that_is_missing_or_does_not_fit_is_named(fields, option):
    with pytest.raises(PlanError, match=f"parameter '{option}'"):
        planned(**fields)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("harms", each) for each in ("completion=5%", "completion=5", "cost=20", "cost=-5%", "cost=nan", "5pt")),
        ("baselines", "completion=70"),
        ("baselines", "complete=70%"),
        ("spreads", "handoff=1"),
        ("declared_outcomes", "10"),
        ("share", "0"),
        ("share", "100%"),
        ("users_per_day", "2,5"),
        ("deadline", "2027-01-01T00:00:00Z"),
    ],
)
def test_an_ambiguous_or_impossible_value_is_refused(name, value):
    with pytest.raises(ValidationError) as caught:
        PlanRequest(**{name: value})
    assert [fault["loc"] for fault in caught.value.errors()] == [(name,)]
