from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple
from itertools import product
from threading import Barrier

import numpy as np
import pytest
from scipy import stats

from canaryloop.analysis.statistics import trial
from canaryloop.analysis.statistics.bounds import Bounds, Risk, bound_quantile, guard_mean, promoted_by, watch_mean
from canaryloop.analysis.statistics.classic import single_look_p_value
from canaryloop.analysis.statistics.design import USER_CORRELATION
from canaryloop.analysis.statistics.distributions import Distributions
from canaryloop.analysis.statistics.evidence import ANY_SIZE, HARM, SAFETY, Side
from canaryloop.analysis.statistics.rows import Rows
from tests.analysis.given import usual_design

RISK = Risk.shared(0.05, 4)


def random_rows(rng, count, users, buckets, share=0.3):
    return Rows(rng.integers(users, size=count), rng.integers(buckets, size=count), rng.random(count) < share)


def by_hand(rows, values, correlation):
    """The estimator as the manual states it, row by row."""
    periods, open_rows = [], []
    for bucket in sorted(set(rows.bucket)):
        open_rows += list(np.flatnonzero(rows.bucket == bucket))
        if min(rows.canary[open_rows].sum(), (~rows.canary[open_rows]).sum()) >= 5:
            periods.append(open_rows)
            open_rows = []
    periods[-1] += open_rows
    weight = np.array([1 / (1 + correlation * ((rows.user == user).sum() - 1)) for user in rows.user])
    scores, pulls, squares, information = {}, {}, 0, 0
    for period in periods:
        share = np.average(rows.canary[period], weights=weight[period])
        mean = np.average(values[period], weights=weight[period])
        for row in period:
            pull = weight[row] * (rows.canary[row] - share)
            scores[rows.user[row]] = scores.get(rows.user[row], 0) + pull * (values[row] - mean)
            pulls[rows.user[row]] = pulls.get(rows.user[row], 0) + pull
            squares += pull**2
            information += pull * (rows.canary[row] - share)
    return (
        sum(scores.values()) / information,
        sum(score**2 for score in scores.values()) / information**2,
        (0.8 * squares + 0.2 * sum(pull**2 for pull in pulls.values())) / information**2,
    )


@pytest.mark.parametrize("seed", range(8))
def test_the_sums_equal_a_count_by_hand(seed):
    rng = np.random.default_rng(seed)
    rows, values = random_rows(rng, 300, 70, 5 + 20 * seed), rng.lognormal(size=300)
    sums = usual_design(rows).sums(values)
    assert (sums.difference, sums.observed_variance, sums.variance_factor) == pytest.approx(by_hand(rows, values, 0.2))


@pytest.mark.parametrize("share_set", [0, 0.1, 0.9, 1])
def test_flags_have_the_sums_of_the_same_zeros_and_ones(share_set):
    rng = np.random.default_rng(0)
    design, flags = usual_design(random_rows(rng, 300, 70, 20)), rng.random(300) < share_set
    assert astuple(design.sums(flags)) == pytest.approx(astuple(design.sums(flags.astype(float))))


@pytest.mark.parametrize("count", [1, 2, 20, 60, 5000])
@pytest.mark.parametrize("choices", [[-0.0, 0.0, 1e-300, 1e12], np.arange(1000, 1010, 0.01), np.geomspace(1, 1e6, 999)])
def test_a_plain_quantile_is_the_nearest_rank(count, choices):
    rng = np.random.default_rng(count)
    rows = Rows(np.arange(2 * count), rng.integers(9, size=2 * count), np.arange(2 * count) % 2 == 1)
    values = rng.choice(choices, 2 * count)
    for quantile, canary in product((0.5, 0.95), (False, True)):
        expected = np.quantile(values[rows.canary == canary], quantile, method="inverted_cdf")
        assert Distributions(rows, values).plain(quantile, canary=canary) == expected


@pytest.mark.parametrize("choices", [[-0.0, 0.0, 1e-300, 1e12], np.arange(1000, 1010, 0.25), np.geomspace(1, 1e6, 40)])
def test_the_share_from_a_level_is_that_of_the_sums(choices):
    rng = np.random.default_rng(0)
    rows, values = random_rows(rng, 600, 150, 10), rng.choice(choices, 600)
    design, distributions = usual_design(rows), Distributions(rows, values)
    for level in choices:
        sums = design.sums(values >= level)
        shares = [distributions.share_from(design, level, canary=canary) for canary in (False, True)]
        assert shares == pytest.approx([sums.control, sums.canary])


@pytest.mark.parametrize("prior", [HARM, SAFETY, ANY_SIZE])
@pytest.mark.parametrize("effect", [-0.02, 0.0, 0.01, 0.05])
def test_the_evidence_is_the_likelihood_ratio_averaged_over_the_prior(effect, prior):
    spread = 0.014
    ratios = [stats.norm.pdf(effect, size * 0.03, spread) / stats.norm.pdf(effect, 0, spread) for size in prior]
    assert sum(prior.values()) == pytest.approx(1)
    evidence = np.exp(Side(spread**2, 0.03, prior, 0.05).log_evidence(effect))
    assert evidence == pytest.approx(np.dot(ratios, list(prior.values())))


@pytest.mark.parametrize("prior", [HARM, SAFETY, ANY_SIZE])
@pytest.mark.parametrize("alpha", [1e-9, 0.0125, 0.05, 0.25])
def test_a_radius_is_where_its_test_turns(prior, alpha):
    side = Side(np.geomspace(1e-10, 100, 300), 0.03, prior, alpha)
    assert side.log_evidence(side.radius()) == pytest.approx(-np.log(alpha))
    assert side.p_value(-side.radius()) == pytest.approx(2 * alpha)


def test_a_ramp_over_a_drifting_baseline_shows_no_difference():
    rng = np.random.default_rng(1)
    bucket = np.repeat(np.arange(3), 20_000)
    canary = rng.random(bucket.size) < np.array([0.05, 0.25, 0.5])[bucket]
    values = (rng.random(bucket.size) < np.array([0.02, 0.08, 0.16])[bucket]).astype(float)
    assert values[canary].mean() - values[~canary].mean() > 0.035
    bounds = guard_mean(usual_design(Rows(np.arange(bucket.size), bucket, canary)).sums(values), 0.02, RISK, share=True)
    assert bounds.lower < 0 < bounds.upper < 0.02


def test_one_user_with_hundreds_of_failures_proves_no_harm():
    user = np.concatenate([np.arange(2000), np.full(400, 2000)])
    rows = Rows(user, np.zeros_like(user), (user % 2 == 0))
    values = ((user % 40 < 2) | (user == 2000)).astype(float)
    assert values[rows.canary].mean() > 0.3
    bounds = guard_mean(usual_design(rows).sums(values), 0.02, RISK, share=True)
    assert bounds.lower < 0 < bounds.difference < 0.006


def test_a_small_canary_with_no_events_is_not_yet_within_the_margin():
    user = np.arange(5000)
    rows = Rows(user, np.zeros_like(user), user < 60)
    bounds = guard_mean(usual_design(rows).sums((user >= 4990).astype(float)), 0.02, RISK, share=True)
    assert bounds.upper > 0.02


def test_values_that_never_vary_give_no_bounds():
    rows = random_rows(np.random.default_rng(0), 500, 200, 10)
    bounds = watch_mean(usual_design(rows).sums(np.full(500, 0.1)), 0.05)
    assert (bounds.difference, bounds.lower, bounds.upper, bounds.p_value) == (0, -np.inf, np.inf, None)


@pytest.mark.parametrize(("slowdown", "proven_worse", "within_margin"), [(1, False, True), (1.3, True, False)])
def test_latency_is_bounded_in_milliseconds(slowdown, proven_worse, within_margin):
    rng = np.random.default_rng(2)
    rows = Rows(np.arange(30_000), rng.integers(50, size=30_000), rng.random(30_000) < 0.3)
    values = rng.lognormal(7, 0.5, 30_000) * np.where(rows.canary, slowdown, 1)
    truth = stats.lognorm.ppf(0.95, 0.5, scale=np.exp(7)) * (slowdown - 1)
    bounds, *_ = bound_quantile(usual_design(rows), Distributions(rows, values), 0.95, 0.15, RISK)
    assert bounds.lower < truth < bounds.upper
    assert (bounds.lower > 0, bounds.upper <= bounds.margin) == (proven_worse, within_margin)


@pytest.mark.parametrize("share_set", [None, 0.05, 0.9])
def test_the_single_look_test_is_welchs_on_users_means(share_set):
    rng = np.random.default_rng(3)
    rows = random_rows(rng, 400, 90, 10)
    values = rng.normal(size=400) if share_set is None else rng.random(400) < share_set
    means = [
        [values[arm & (rows.user == user)].mean() for user in np.unique(rows.user[arm])]
        for arm in (rows.canary, ~rows.canary)
    ]
    assert single_look_p_value(rows, values) == pytest.approx(stats.ttest_ind(*means, equal_var=False).pvalue)


@pytest.mark.parametrize(
    ("difference", "own_upper", "upper", "safe"),
    [(1, 10, 5, True), (1, 20, 10, True), (1, 22, 11, False), (8, 10, 8, True), (12, 10, 12, False)],
)
def test_a_promotion_tests_bound_is_shown_against_the_shown_margin(difference, own_upper, upper, safe):
    bounds = promoted_by(Bounds(difference, -3, difference + 1, margin=10), Bounds(2, -9, own_upper, margin=20))
    assert (bounds.difference, bounds.lower, bounds.margin) == (difference, -3, 10)
    assert (bounds.upper, bounds.proves_safety) == (pytest.approx(upper), safe)


@pytest.mark.parametrize("seed", range(4))
def test_the_p_value_agrees_with_the_interval_in_both_directions(seed):
    rng = np.random.default_rng(seed)
    design, seen = usual_design(random_rows(rng, 6000, 3000, 10)), set()
    base = rng.lognormal(6, 0.4, 6000)
    for factor in np.linspace(0.8, 1.2, 41):
        values = base * np.where(design.rows.canary, factor, 1)
        tied = np.ceil(values / 400) * 400
        for bounds in (
            bound_quantile(design, Distributions(design.rows, values), 0.95, 0.15, RISK)[0],
            bound_quantile(design, Distributions(design.rows, tied), 0.95, 0.15, RISK)[0],
            guard_mean(design.sums(values), 60, RISK, share=False),
        ):
            better, worse = bounds.upper < 0, bounds.lower > 0
            seen.add((better, worse))
            if bounds.difference < 0:
                assert better == (bounds.p_value < 2 * RISK.promotion)
            elif worse:
                assert bounds.p_value < 2 * RISK.rollback
    assert len(seen) == 3


def test_a_latency_that_never_varies_and_has_fallen_has_a_small_p_value():
    design = usual_design(random_rows(np.random.default_rng(0), 6000, 3000, 10))
    bounds, *_ = bound_quantile(
        design, Distributions(design.rows, np.where(design.rows.canary, 400.0, 500.0)), 0.95, 0.15, RISK
    )
    assert (bounds.upper, bounds.p_value < 0.001) == (-100, True)


@pytest.mark.parametrize("count", range(100, 1100, 100))
def test_a_tail_share_that_equals_the_quantiles_own_has_not_fallen(count):
    """Its sum is the quantile's tail but for rounding, which must not choose the test."""
    user = np.arange(2 * count)
    design = usual_design(Rows(user, np.zeros_like(user), user >= count))

    def p_value(rest):
        values = np.where(design.rows.canary, np.where(user % 20 == 0, 2000.0, rest), 1000.0)
        return bound_quantile(design, Distributions(design.rows, values), 0.95, 0.15, RISK)[1].p_value

    assert p_value(900) == p_value(1000) < 1


@pytest.mark.parametrize("count", range(100, 1100, 100))
def test_a_median_exactly_on_its_margin_has_no_amount_of_data_that_would_decide(count):
    user = np.arange(2 * count)
    design = usual_design(Rows(user, user // 2 % 7, user >= count))
    values = np.where(design.rows.canary, np.where(user % 2 == 0, 2000.0, 1100.0), 1000.0)
    assert bound_quantile(design, Distributions(design.rows, values), 0.5, 0.15, RISK)[0].growth is None


def test_two_trials_work_out_their_designs_at_the_same_time(monkeypatch):
    both = Barrier(2, timeout=10)
    monkeypatch.setattr(trial, "Design", lambda *_: both.wait())
    trials = [trial.Trial(random_rows(np.random.default_rng(0), 600, 300, 2), ignore_time=False) for _ in range(2)]
    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(lambda each: each.design(USER_CORRELATION), trials)) == [0, 1]


def test_flags_that_are_changed_in_place_are_summed_afresh():
    user = np.arange(100)
    design, flags = usual_design(Rows(user, np.zeros_like(user), user % 2 == 1)), user < 10
    assert design.sums(flags).pooled_mean == pytest.approx(0.1)
    flags[:30] = True
    assert design.sums(flags).pooled_mean == pytest.approx(0.3)
