"""From rows to sums: one estimator of canary minus control that needs no knowledge of the router.

Versions are compared only within periods of time, so a ramp over a drifting baseline does not bias it.
Variance is taken between users, so a user's many rows do not pass for independent evidence.
"""

from dataclasses import dataclass, replace

import numpy as np

from canaryloop.analysis.statistics.evidence import Numbers
from canaryloop.analysis.statistics.rows import Floats, Indexes, Rows, Values, mostly_set, sum_of_products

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
        self._sizes, self._size_matrix = sizes, rows.matrix(sizes)
        self.weight = user_weights(rows, correlation)
        counts = rows.cells.counts if sizes is None else rows.matrix(sizes > 0).by_cell(np.ones_like(self.weight))
        self._period = _periods(counts)
        mass = self._size_matrix.by_cell(self.weight)
        self._period_mass = self._by_period(mass)
        share = np.bincount(self._period, mass[1]) / self._period_mass
        information = float(np.sum(self._period_mass * share * (1 - share)))
        self.pull: Floats = ((np.array([[0], [1]]) - share[self._period]) / information).ravel()
        """By cell. A row's contrast is this times its user's weight, and the difference is the sum of the values
        times their contrasts. Each version's contrasts add up to one, control's negative."""
        ones = rows.matrix(None)
        by_user = self.weight * ones.by_user(self.pull)
        apart, together = sum_of_products(self.weight**2, ones.by_user(self.pull**2)), sum_of_products(by_user, by_user)
        self._variance_factor = (1 - USER_CORRELATION) * apart + USER_CORRELATION * together

    def sums(self, values: Values) -> Sums:
        flags = values.dtype == bool and self._sizes is None
        if flags and mostly_set(values):
            turned = self.sums(np.logical_not(values))
            return replace(turned.mirrored(), pooled_mean=1 - turned.pooled_mean)
        matrix = self.rows.matrix(values)
        totals = matrix.by_cell(self.weight)
        period_totals = self._by_period(totals)
        mean = float(period_totals.sum() / self._period_mass.sum())
        expected = np.tile((period_totals / self._period_mass)[self._period], 2)
        # Each user's part of the difference, less what it would be if every row had its period's mean.
        scores = matrix.by_user(self.pull)
        scores -= self._size_matrix.by_user(self.pull * expected)
        scores *= self.weight
        return Sums(
            control=0.0 - float(np.sum(self.pull[: totals.shape[1]] * totals[0])),
            difference=float(scores.sum()),
            pooled_mean=mean,
            pooled_variance=mean * (1 - mean) if flags else self._variance_about(mean, values),
            observed_variance=sum_of_products(scores, scores),
            variance_factor=self._variance_factor,
        )

    def _variance_about(self, mean: float, values: Values) -> float:
        squares = values - (mean if self._sizes is None else mean * self._sizes)
        squares *= squares
        mass = self._period_mass if self._sizes is None else self.rows.matrix(None).by_cell(self.weight)
        return float(self.rows.matrix(squares).by_cell(self.weight).sum() / mass.sum())

    def _by_period(self, by_cell: Floats) -> Floats:
        return np.bincount(self._period, by_cell.sum(axis=0)).astype(float)


def user_weights(rows: Rows, correlation: float) -> Floats:
    """By user. A user's rows say less the more there are of them, so that no one user decides or blocks a verdict."""
    control, canary = rows.counts_by_user
    return 1 / (1 + correlation * np.maximum(control + canary - 1, 0))


def _periods(counts: Indexes | Floats) -> Indexes:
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
