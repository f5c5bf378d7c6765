"""How a judge's passes compare with labels. Every interval is 95%.

Those of kappa and of the bias are drawn from the posterior under Jeffreys' prior. A bootstrap would have no width
where a cell is empty, as it often is with a few dozen labels.
"""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binomtest

from canaryloop.regression.judge.calibrations import Counts, Estimate

_DRAWS = 20_000
_PRIOR = 0.5


class Rated(NamedTuple):
    label: bool
    passed: bool
    length: int


def share(part: int, whole: int) -> Estimate:
    """Return a share with Wilson's interval."""
    low, high = binomtest(part, whole).proportion_ci(method="wilson")
    return Estimate(value=part / whole, interval=(low, high))


def kappa(counts: Counts) -> Estimate:
    """Return Cohen's kappa, which is undefined unless both labels occur."""
    cells = np.array([counts.both_pass, counts.only_judge_passes, counts.only_label_passes, counts.both_fail], float)
    return _estimate(float(_kappa(cells)), _kappa(np.random.default_rng(0).dirichlet(cells + _PRIOR, _DRAWS).T))


def length_bias(rated: Sequence[Rated]) -> Estimate | None:
    """Return how much more often the judge passes the longer half of the answers than the shorter half.

    Each label is measured apart, since good answers may really be longer. The result is None if the answers of each
    label are equally long.
    """
    random = np.random.default_rng(0)
    value, draws, total = 0.0, np.zeros(_DRAWS), 0.0
    for label in (False, True):
        halves = _halves([each for each in rated if each.label == label])
        if all(halves):
            weight = 1 / sum(1 / len(half) for half in halves)
            total += weight
            for sign, half in zip((-1, 1), halves, strict=True):
                value += weight * sign * sum(half) / len(half)
                draws += weight * sign * random.beta(sum(half) + _PRIOR, half.count(False) + _PRIOR, _DRAWS)
    return _estimate(value / total, draws / total) if total else None


def _halves(rated: Sequence[Rated]) -> tuple[list[bool], list[bool]]:
    """Split the judge's passes into those of shorter and longer answers. The median length goes to the smaller side."""
    middle = median([each.length for each in rated] or [0])
    shorter = [each.passed for each in rated if each.length < middle]
    longer = [each.passed for each in rated if each.length > middle]
    min(shorter, longer, key=len).extend(each.passed for each in rated if each.length == middle)
    return shorter, longer


def _kappa(cells: NDArray[np.float64]) -> NDArray[np.float64]:
    both, judge, label, neither = cells
    by_chance = (both + judge) * (judge + neither) + (both + label) * (label + neither)
    return np.asarray(2 * (both * neither - judge * label) / by_chance)


def _estimate(value: float, draws: NDArray[np.float64]) -> Estimate:
    low, high = np.quantile(draws, [0.025, 0.975])
    return Estimate(value=value, interval=(min(low, value), max(high, value)))
