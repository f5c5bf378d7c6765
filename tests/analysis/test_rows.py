from dataclasses import astuple

import numpy as np
import pytest

from canaryloop.analysis.statistics.bounds import Risk, bound_quantile
from canaryloop.analysis.statistics.checks import overdue
from canaryloop.analysis.statistics.classic import plain_values, single_look_p_value
from canaryloop.analysis.statistics.distributions import Distributions
from canaryloop.analysis.statistics.rows import Rows
from tests.analysis.given import usual_design

COUNT = 3000


def figures(rows):
    rng = np.random.default_rng(1)
    size = rows.user.size
    money, counts = rng.lognormal(size=size), rng.integers(1, 9, size, dtype="u4")
    rare, common = rng.random(size) < 0.1, rng.random(size) < 0.9
    found = [*rows.users, overdue(rows, rare & (rows.bucket < 15))]
    for values, sizes in (
        (money, None),
        (counts, None),
        (rare, None),
        (common, None),
        (money, counts),
        (money, common),
    ):
        found += [*astuple(usual_design(rows, sizes).sums(values)), *plain_values(rows, values, sizes)]
        found += [] if sizes is common else [single_look_p_value(rows, values, sizes)]
    distributions = Distributions(rows, money)
    bounds, *_ = bound_quantile(usual_design(rows), distributions, 0.95, 0.15, Risk.shared(0.05, 4))
    return [
        *found,
        bounds.difference,
        bounds.lower,
        bounds.upper,
        bounds.p_value,
        distributions.plain(0.5, canary=True),
    ]


def columns(*, in_order):
    """Some users have no row, and the first, the last and one between have hundreds."""
    rng = np.random.default_rng(0)
    user = np.concatenate([rng.integers(3, 1500, COUNT - 900), np.repeat([3, 700, 1500], 300)])
    return np.sort(user) if in_order else user, rng.integers(20, size=COUNT), rng.random(COUNT) < 0.3


def test_no_figure_depends_on_how_many_rows_are_weighted_at_once(monkeypatch):
    whole = figures(Rows(*columns(in_order=True)))
    monkeypatch.setattr("canaryloop.analysis.statistics.distributions._ROWS_AT_ONCE", 128)

    assert figures(Rows(*columns(in_order=True))) == pytest.approx(whole, rel=1e-9)


@pytest.mark.parametrize("in_order", [True, False])
def test_a_part_of_the_rows_keeps_its_users_apart(in_order):
    whole, kept = columns(in_order=in_order), np.arange(COUNT) % 3 == 0
    expected = figures(Rows(*(column[kept] for column in whole)))

    assert figures(Rows(*whole).where(kept)) == pytest.approx(expected, rel=1e-9)


def test_counts_are_summed_as_the_same_floats_are_even_past_32_bits():
    rows, counts = Rows(*columns(in_order=True)), np.random.default_rng(2).integers(2**32, size=COUNT, dtype="u4")
    design, floats = usual_design(rows), counts.astype(float)

    assert design.sums(counts) == design.sums(floats)
    assert plain_values(rows, counts) == pytest.approx([floats[~rows.canary].mean(), floats[rows.canary].mean()])
