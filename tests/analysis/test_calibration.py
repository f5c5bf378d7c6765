"""A quick calibration, and proof that the benchmark's fast path decides as the product does."""

from dataclasses import astuple, replace

import numpy as np
import pytest
from scipy import stats

from benchmarks.calibration import peers, product
from benchmarks.calibration.broken import runs as broken_runs
from benchmarks.calibration.broken import worlds as broken_worlds
from benchmarks.calibration.reducer import Reducer
from benchmarks.calibration.results import Result, share
from benchmarks.calibration.runs import agrees_from_events, run
from benchmarks.calibration.traffic import HEAVY_SESSIONS, LOOKS, World, simulate
from benchmarks.calibration.watching import Watcher
from benchmarks.calibration.worlds import BY_KEY, MARGINS, Target
from canaryloop.analysis.statistics.bounds import FEWEST_USERS
from canaryloop.analysis.statistics.rows import Rows
from canaryloop.analysis.statistics.trial import Trial

SEED = 1


def traffic_in(key, **changes):
    return simulate(replace(BY_KEY[key].world, **changes), (SEED,))


def result_in(key, runs, *, with_peers=False):
    row = BY_KEY[key]
    return Result([run(row, SEED, number, with_peers=with_peers, confirm=False) for number in range(runs)], row)


@pytest.mark.parametrize("key", ["same-1", "same-sticky-ramp", "same-request", "same-sixty-session", "same-one-user"])
@pytest.mark.slow
def test_the_reducer_gives_the_sums_of_the_products_design(key):
    table = traffic_in(key).sessions
    reducer, compared = Reducer(table), 0
    for look in [*range(2, 30), *range(30, LOOKS, 13)]:
        so_far = slice(table.counts[look])
        rows = Rows(table.user[so_far], table.bucket[so_far], table.canary[so_far])
        for column, correlation, cap in (("handoff", 0.2, None), ("cost", 0.05, None), ("cost", 0.05, 20)):
            trial = Trial(rows, ignore_time=False)
            design = trial.design(correlation)
            assert reducer.testable[look] == bool(design and min(design.rows.users) >= FEWEST_USERS)
            if reducer.testable[look]:
                design, caps = (trial.capped_design(cap), np.array([cap])) if cap else (design, None)
                sums, periods = reducer.sums(column, np.array([look]), correlation, caps=caps)
                values = trial.tested(table.columns[column][so_far])
                assert np.ravel(astuple(sums)) == pytest.approx(astuple(design.sums(values)), rel=1e-8)
                for fast, own in zip(astuple(periods.at(0)), astuple(design.periods(values)), strict=True):
                    assert fast == pytest.approx(own, rel=1e-8)
                compared += 1
    assert compared > 20


@pytest.mark.parametrize(
    ("key", "changes", "verdicts"),
    [
        ("same-25", {"users": 8000}, {"wait", "promote"}),
        ("drift-latency_p95", {"users": 4000, "harm": {"latency_p95": 0.25}}, {"wait", "rollback"}),
        ("heavy-cost", {"users": 3000, "harm": {"cost": 0.6, "handoff": 0.1, "completion": 0.2}}, {"wait", "rollback"}),
        ("half-outcomes", {"users": 8000, "harm": {}}, {"wait"}),
    ],
)
@pytest.mark.slow
def test_the_fast_path_has_the_products_proofs_and_verdicts(key, changes, verdicts):
    traffic = traffic_in(key, **changes)
    watcher, looks = Watcher(traffic), np.arange(1, LOOKS, 6)
    proofs = {name: (guard.harmed(looks), guard.safe(looks)) for name, guard in watcher.guards.items()}
    fast = dict.fromkeys(watcher.promotions(looks), "promote") | dict.fromkeys(watcher.rollbacks(looks), "rollback")
    seen = set()
    for look in looks:
        findings = product.findings_at(traffic, look)
        seen.add(findings.verdict)
        assert fast.get(look, "wait") == findings.verdict
        for guard in findings.guards:
            harmed, safe = proofs[guard.metric.key]
            assert (look in harmed) == guard.harm.proves_harm
            assert look in safe or not guard.harm.proves_safety
    assert seen >= verdicts


@pytest.mark.parametrize(("key", "users"), [("broken", 1000), ("same-request", 600), ("no-outcomes", 600)])
@pytest.mark.slow
def test_a_run_from_events_gives_the_same_numbers_and_verdicts(store, key, users):
    assert agrees_from_events(store, traffic_in(key, users=users), key)


def test_a_simulated_harm_is_as_large_as_it_is_said_to_be():
    traffic = simulate(World(400_000, (0.5,), "session", MARGINS, sessions_each=2, drift="improves"), (SEED,))

    def arms(table, column):
        return table.columns[column][~table.canary], table.columns[column][table.canary]

    completion, handoff, cost = ([arm.mean() for arm in arms(traffic.sessions, key)] for key in list(MARGINS)[:3])
    control, canary = (np.quantile(arm, 0.95) for arm in arms(traffic.turns, "latency_p95"))
    assert (completion[0] - completion[1], handoff[1] - handoff[0]) == pytest.approx((0.03, 0.02), abs=0.003)
    assert (cost[1] / cost[0], canary / control) == pytest.approx((1.15, 1.15), abs=0.012)


def test_harm_to_heavy_users_spares_the_others_and_adds_up_to_its_size():
    sessions = traffic_in("heavy-handoff", users=200_000, shares=(0.5,)).sessions
    handoff, light = sessions.columns["handoff"], np.bincount(sessions.user)[sessions.user] < HEAVY_SESSIONS
    assert handoff[sessions.canary].mean() == pytest.approx(0.08, abs=0.004)
    assert handoff[sessions.canary & light].mean() == pytest.approx(0.05, abs=0.002)


@pytest.mark.slow
def test_identical_versions_are_seldom_rolled_back_where_the_t_test_often_would():
    keys = ("same-50", "same-sticky-ramp", "same-one-user", "same-rare")
    runs = [each for key in keys for each in result_in(key, 25, with_peers=True).runs]
    assert share([each.rollback for each in runs]) <= 0.05
    assert share([each.t_test for each in runs]) > 0.2


@pytest.mark.slow
def test_an_identical_canary_is_promoted():
    # The full calibration holds the rate to 90%. So few runs can show only that it is not clearly under that.
    promoted = np.isfinite(result_in("same-10", 30).promotions)
    assert stats.binomtest(int(promoted.sum()), promoted.size, 0.9, alternative="less").pvalue > 0.05


@pytest.mark.slow
def test_a_canary_on_its_margin_or_hiding_a_signal_is_seldom_promoted():
    results = [result_in(key, 6) for key, row in BY_KEY.items() if row.target is Target.HELD]
    assert share([users for result in results for users in result.promotions]) <= 0.05
    # Each row alone too, or one that is always promoted could hide among the others.
    assert max(share(result.promotions) for result in results) < 0.5


@pytest.mark.parametrize(
    ("key", "most_users"),
    [("harm-handoff", 1000), ("harm-completion", 1200), ("harm-cost", 1500), ("harm-latency_p95", 400), ("broken", 60)],
)
@pytest.mark.slow
def test_a_harmful_canary_is_soon_rolled_back(key, most_users):
    result = result_in(key, 9)
    assert share(result.rollbacks) > 0.85
    assert result.median_users <= most_users


@pytest.mark.parametrize("key", [key for key, row in broken_worlds.BY_KEY.items() if not row.from_events])
def test_a_broken_canary_is_not_promoted_and_its_healthy_twin_is_not_rolled_back(key):
    row = broken_worlds.BY_KEY[key]
    ended = broken_runs.run(row, SEED, 0)
    if key.startswith("healthy"):
        assert np.isinf(ended.rollback)
    else:
        assert np.isinf(ended.promotion)
        assert np.isfinite(ended.rollback) or row.target is broken_worlds.Target.HELD


@pytest.mark.parametrize("key", ["pushback", "declines", "empty", "session-id"])
def test_a_broken_canary_is_rolled_back_from_its_events(store, key):
    ended = broken_runs.run(broken_worlds.BY_KEY[f"broken-{key}-events"], SEED, 0, store)
    assert (ended.rollback < 1000, ended.promotion) == (True, np.inf)


@pytest.mark.slow
def test_the_t_test_is_welchs_where_users_have_one_session():
    table = simulate(World(2000, (0.2,), harm={"cost": 0.1}, sessions_each=1), (SEED,)).sessions
    cost, canary = table.columns["cost"][: table.counts[-1]], table.canary[: table.counts[-1]]
    with np.errstate(divide="ignore", invalid="ignore"):
        ours = peers.Ratios(table, "cost").welch_p_value(1)[-1]
    assert ours == pytest.approx(
        stats.ttest_ind(cost[canary], cost[~canary], equal_var=False, alternative="greater")[1]
    )


@pytest.mark.slow
def test_kayentas_rule_is_mann_whitney_at_a_shift_of_its_tolerance():
    random, outcomes = np.random.default_rng(SEED), set()
    for shift in np.linspace(0, 1.5, 60):
        baseline, canary = random.normal(size=40), random.normal(shift, size=30)
        tolerated = 0.25 * abs(np.median(np.subtract.outer(canary, baseline)))
        test = stats.mannwhitneyu(canary - tolerated, baseline, alternative="greater", method="asymptotic")
        assert peers.kayenta_fails(baseline, canary) == (test.pvalue < 0.01)
        outcomes.add(bool(test.pvalue < 0.01))
    assert outcomes == {False, True}
