"""From rows to sums: one estimator of canary minus control that needs no knowledge of the router.

Versions are compared only within periods of time, so a ramp over a drifting baseline does not bias it.
Variance is taken between users, so a user's many rows do not pass for independent evidence.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import coo_array

from canaryloop.analysis.statistics.evidence import Numbers
from canaryloop.analysis.statistics.rows import Floats, Indexes, Rows, Values

ROWS_PER_PERIOD = 5
# The correlation within a user that weights assume by default, and the floor under the variance always.
USER_CORRELATION = 0.2


@dataclass(frozen=True)
class Sums:
    """All that a test needs to know of one metric. Fields may be arrays, to hold many looks at once."""

    control: float
    """Control's level, over the mix of periods in which the comparison is made."""
    difference: float
    pooled_mean: float
    pooled_variance: float
    observed_variance: float
    """Of the difference, from how much users differ."""
    variance_factor: float
    """Times a row's variance, this gives the variance that the difference should have."""

    @property
    def canary(self) -> float:
        return self.control + self.difference

    def mirrored(self) -> "Sums":
        """The sums of one minus each value, which turns a metric of which more is better into a harm."""
        return replace(self, control=1 - self.control, difference=0.0 - self.difference)

    def variance(self, row_variance: Numbers) -> Numbers:
        """The floor matters: a small arm with few events looks more certain than it is."""
        return np.maximum(self.observed_variance, row_variance * self.variance_factor)


class Design:
    """The periods and weights of some rows, which every metric on those rows shares. Both versions must have rows.

    With `sizes`, the metric is the ratio of the values' total to the sizes' total.
    """

    def __init__(self, rows: Rows, correlation: float, sizes: Values | None = None) -> None:
        self.rows = rows
        self._sizes = sizes
        buckets = rows.by_bucket
        self._period = _periods(buckets.counts if sizes is None else buckets.totals(sizes > 0))
        self._weight = user_weights(rows, correlation)
        mass = buckets.totals(self._weight if sizes is None else self._weight * sizes)
        self._period_mass = self._by_period(mass)
        share = np.bincount(self._period, mass[1]) / self._period_mass
        information = float(np.sum(self._period_mass * share * (1 - share)))
        self._pull = (np.array([[0], [1]]) - share[self._period]) / information
        # The difference is the sum of the values times these. Each version's add up to one, control's negative.
        self.contrast: Floats = self._weight * buckets.spread(self._pull)
        self._variance_factor = (1 - USER_CORRELATION) * _sum_of_squares(self.contrast) + (
            USER_CORRELATION * _sum_of_squares(np.bincount(rows.user, self.contrast))
        )

    def sums(self, values: Values) -> Sums:
        buckets, user = self.rows.by_bucket, self.rows.user
        # Most flags are seldom set, and then it is much quicker to visit only those rows.
        places = np.flatnonzero(values) if values.dtype == bool and self._sizes is None else None
        if places is None:
            totals = buckets.totals(self._weight * values)
        else:
            totals = buckets.totals_at(places, self._weight[places])
        period_totals = self._by_period(totals)
        mean = float(period_totals.sum() / self._period_mass.sum())
        expected = (period_totals / self._period_mass)[self._period]
        if places is None:
            sizes = 1 if self._sizes is None else self._sizes
            scores = np.bincount(user, self.contrast * (values - buckets.spread(expected) * sizes))
            pooled_variance = float(np.sum((values - mean * sizes) ** 2 * self._weight) / self._weight.sum())
        else:
            scores = -(self._contrast_by_user_and_cell @ np.tile(expected, 2))
            scores += np.bincount(user[places], self.contrast[places], scores.size)
            pooled_variance = mean * (1 - mean)
        return Sums(
            control=0.0 - float(np.sum(self._pull[0] * totals[0])),
            difference=float(scores.sum()),
            pooled_mean=mean,
            pooled_variance=pooled_variance,
            observed_variance=_sum_of_squares(scores),
            variance_factor=self._variance_factor,
        )

    @cached_property
    def _contrast_by_user_and_cell(self) -> coo_array:
        users, buckets = self.rows.by_user, self.rows.by_bucket
        return coo_array((self.contrast, (self.rows.user, buckets.of_row)), (users.keys[-1] + 1, buckets.counts.size))

    def _by_period(self, by_cell: Floats) -> Floats:
        return np.bincount(self._period, by_cell.sum(axis=0)).astype(float)


def user_weights(rows: Rows, correlation: float) -> Floats:
    """A user's rows say less the more there are of them, so that no one user decides or blocks a verdict."""
    return rows.by_user.spread(1 / (1 + correlation * (rows.by_user.counts.sum(axis=0) - 1)))


def _sum_of_squares(values: ArrayLike) -> float:
    """Not by a dot product, whose last bit depends on how many threads work it out."""
    array = np.asarray(values)
    return float(np.einsum("i,i", array, array))


def _periods(counts: Indexes) -> Indexes:
    """Each bucket's period: neighbours are merged until they hold enough rows of both versions."""
    count = counts.shape[1]
    befores = np.cumsum(np.pad(counts, ((0, 0), (1, 0))), axis=1)
    end_of = np.maximum(*(np.searchsorted(before, before + ROWS_PER_PERIOD) for before in befores))
    opens = np.zeros(count, dtype=np.intp)
    start = end_of[0]
    # A last period that never fills joins the one before it.
    while start < count and end_of[start] <= count:
        opens[start] = 1
        start = end_of[start]
    return np.cumsum(opens)
