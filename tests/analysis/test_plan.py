from dataclasses import replace

import numpy as np
import pytest
from pydantic import ValidationError
from statsmodels.stats.power import NormalIndPower
from statsmodels.stats.proportion import samplesize_proportions_2indep_onetail

from canaryloop.analysis.metrics import metric_named
from canaryloop.analysis.planning import measure as measure_module
from canaryloop.analysis.planning import plan as plan_module
from canaryloop.analysis.planning.measure import measure_agent
from canaryloop.analysis.planning.plan import PlanError, plan
from canaryloop.analysis.planning.request import PlanRequest
from canaryloop.analysis.planning.traffic import Traffic
from canaryloop.analysis.settling.settle import settle
from canaryloop.analysis.statistics import bounds
from canaryloop.errors import InputError, NotFoundError
from tests.analysis import plan_simulation as direct
from tests.analysis.given import AGENT, CANARY, CONTROL, NOW, SETTINGS, add, at, outcome, sessions, turn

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


def test_a_plan_follows_the_verdicts_priors(monkeypatch):
    before = planned().forecasts[0].median.canary_users
    monkeypatch.setattr(bounds, "SAFETY", {0.2: 1.0})
    assert planned().forecasts[0].median.canary_users > 1.5 * before


def test_each_of_costs_discounts_moves_its_own_verdict(monkeypatch):
    def users(**discounts):
        metric = replace(metric_named("cost"), **discounts)
        monkeypatch.setattr(plan_module, "metric_named", lambda *_: metric)
        forecasts = planned(guards="cost", harms="cost=40%", activity_spread=2, sessions_per_user=3).forecasts
        return [each.median.canary_users for each in forecasts]

    promoted, rolled_back = users(correlation=0.2, promotion_correlation=None)
    later, same = users(correlation=0.2, promotion_correlation=0.0)
    assert later > 1.5 * promoted
    assert same == pytest.approx(rolled_back, rel=0.05)
    assert users(correlation=0.0, promotion_correlation=0.2)[1] > 1.5 * rolled_back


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
        ({"margins": "reask=2pt"}, "baselines"),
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


def test_measuring_finds_the_clustering_and_spread_that_were_simulated():
    baselines = direct.measured(direct.OPEN).baselines
    assert baselines["completion"].correlation == pytest.approx(0.2, abs=0.04)
    assert baselines["handoff"].correlation == pytest.approx(0.1, abs=0.04)
    assert baselines["cost"].spread == pytest.approx(np.sqrt(np.expm1(0.6**2 + 0.9**2)), rel=0.15)
    assert baselines["latency_p95"].spread == pytest.approx(np.exp(1.645 * np.hypot(0.3, 0.5)), rel=0.1)


def measure(store, events, **fields):
    add(store, events)
    settle(store, SETTINGS)
    request = PlanRequest(**fields)
    return plan(request, SETTINGS, measure_agent(store, SETTINGS, request, NOW))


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
