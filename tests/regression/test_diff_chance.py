from itertools import product
from math import comb, prod

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from canaryloop.regression.diff.chance import LEVEL, Counts, fallen, fisher_p_value, pooled_p_value, sign_p_value
from tests.support import ROOT


def trials(most):
    return st.integers(1, most).flatmap(lambda count: st.tuples(st.integers(0, count), st.just(count)))


def counts(most):
    return st.builds(lambda old, new: Counts(*old, *new), trials(most), trials(most))


@given(counts(30))
def test_fishers_test_is_scipys(each):
    table = [[each.old_passes, each.old_trials - each.old_passes], [each.new_passes, each.new_trials - each.new_passes]]
    assert fisher_p_value(each) == pytest.approx(stats.fisher_exact(table, "greater").pvalue)


@pytest.mark.parametrize(("better", "worse"), [(92, 83), (0, 7), (3, 3), (1, 0), (2500, 2300)])
def test_the_sign_test_is_scipys(better, worse):
    assert sign_p_value(better, worse) == pytest.approx(stats.binomtest(better, better + worse).pvalue)


@given(st.lists(counts(4), max_size=4))
def test_the_pooled_test_equals_a_count_of_every_arrangement(cases):
    def arrangements(each):
        passes, old, new = each.old_passes + each.new_passes, each.old_trials, each.new_trials
        for kept in range(min(passes, new) + 1):
            ways = comb(new, kept) * comb(old, passes - kept) / comb(old + new, passes)
            yield max(0, (passes - kept) * new - kept * old), ways

    observed = sum(max(0, each.loss) for each in cases)
    expected = sum(
        prod(chance for _, chance in chosen)
        for chosen in product(*map(arrangements, cases))
        if sum(loss for loss, _ in chosen) >= observed
    )
    assert pooled_p_value(cases) == pytest.approx(expected)


def test_steady_cases_and_single_slips_cost_no_power():
    steady = {f"steady{n}": Counts(10, 10, 10, 10) for n in range(5000)}
    slips = {f"slip{n}": Counts(10, 10, 9, 10) for n in range(200)}
    assert fallen(steady | slips | {"broken": Counts(10, 10, 4, 10)}) == {"broken"}


def test_many_wavering_cases_raise_the_bar_but_hide_no_outright_fall():
    wavering = {f"coin{n}": Counts(5, 10, 5, 10) for n in range(500)}
    assert fallen(wavering | {"dip": Counts(10, 10, 4, 10), "broken": Counts(3, 3, 0, 3)}) == {"broken"}


def alarms(old_rates, new_rates, repeats, rounds):
    """The shares of simulated comparisons that block: by anything, and by the two tests with no outright fall."""
    random, blocked, tested = np.random.default_rng(7), 0, 0
    for _ in range(rounds):
        drawn = zip(*(random.binomial(repeats, rates).tolist() for rates in (old_rates, new_rates)), strict=True)
        cases = {str(n): Counts(old, repeats, new, repeats) for n, (old, new) in enumerate(drawn)}
        found, pooled = fallen(cases), pooled_p_value(list(cases.values())) <= LEVEL
        blocked += bool(found) or pooled
        tested += pooled or any(not cases[name].fell_outright for name in found)
    return blocked / rounds, tested / rounds


# Cases that always pass or always fail change neither test, and are left out for speed.
WAVERING = np.linspace(0.5, 0.95, 20)
SCENES = {
    "Nothing changed, 20 cases waver": (WAVERING, WAVERING),
    "Nothing changed, 200 cases waver": (np.tile(WAVERING, 10), np.tile(WAVERING, 10)),
    "20 waver, and one more falls from 100% to 0%": ([*WAVERING, 1], [*WAVERING, 0]),
    "20 waver, and one more falls from 100% to 20%": ([*WAVERING, 1], [*WAVERING, 0.2]),
    "20 waver, and ten more fall from 100% to 60%": ([*WAVERING, *[1] * 10], [*WAVERING, *[0.6] * 10]),
}


@pytest.mark.slow
@pytest.mark.parametrize("scene", SCENES)
def test_the_manual_gives_the_simulated_rates(scene):
    rates = [alarms(*SCENES[scene], repeats, 2000) for repeats in (1, 3, 5, 10)]
    if scene.startswith("Nothing"):
        assert max(tested for _, tested in rates) <= 2 * LEVEL
    row = f"| {scene} | {' | '.join(f'{blocked:.1%}' for blocked, _ in rates)} |"
    assert row in (ROOT / "docs/evidence/regression.md").read_text(encoding="utf-8")


def test_false_alarms_stay_under_five_percent_with_ten_repeats():
    assert alarms(WAVERING, WAVERING, 10, 500)[0] <= 2 * LEVEL
