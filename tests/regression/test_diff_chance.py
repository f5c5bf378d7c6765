from itertools import product
from math import comb, prod

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks.diff_alarms import SCENES, alarms
from canaryloop.regression.diff.chance import LEVEL, Counts, fallen, fisher_p_value, pooled_p_value, sign_p_value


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


@pytest.mark.parametrize("repeats", [3, 10])
@pytest.mark.parametrize("scene", ["Nothing changed, 20 cases waver", "Nothing changed, 200 cases waver"])
def test_the_tests_seldom_raise_a_false_alarm(scene, repeats):
    assert alarms(*SCENES[scene], repeats, 200)[1] <= 2 * LEVEL


@pytest.mark.parametrize("scene", [scene for scene in SCENES if "fall" in scene])
def test_ten_repeats_catch_a_fall_among_wavering_cases(scene):
    assert alarms(*SCENES[scene], 10, 200)[0] > 0.85
