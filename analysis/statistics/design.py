"""Reduces rows to the sums that estimate canary minus control, with no knowledge of the router.

Versions are compared only within periods of time, so a ramp over a drifting baseline does not bias it.
Variance is taken between users, so a user's many rows do not pass for independent evidence.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import coo_array

from canaryloop.analysis.statistics.arrays import Floats, Indexes, Values, mostly_set, sum_of_products
from canaryloop.analysis.statistics.evidence import Numbers
from canaryloop.analysis.statistics.rows import Rows, by_cell, by_user

ROWS_PER_PERIOD = 5
# The correlation within a user that weights assume by default, and the floor under the variance always.
USER_CORRELATION = 0.2
# In the test that promotes, one user counts in full up to this part of the canary's rows.
_LARGEST_USER = 1 / 700


@dataclass(frozen=True)
class Sums:
    """All that a test needs to know of one metric. Fields may be arrays, to hold many looks at once."""

    control: float
    """Control's level, over the mix of periods in which the comparison is made."""
    difference: float
    pooled_mean: float
    pooled_variance: float
    observed_variance: float
    """The variance of the difference, as estimated from how much users differ."""
    variance_factor: float
    """The factor that turns a row's variance into the variance that the difference should have."""

    @property
    def canary(self) -> float:
        return self.control + self.difference

    def mirrored(self) -> "Sums":
        """Return the sums of one minus each value, which turns a metric of which more is better into a harm."""
        return replace(self, control=1 - self.control, difference=0.0 - self.difference)

    def variance(self, row_variance: Numbers) -> Numbers:
        """Return the difference's variance, with a floor, since a small, quiet arm looks more certain than it is."""
        return np.maximum(self.observed_variance, row_variance * self.variance_factor)


@dataclass(frozen=True)
class Periods:
    """Weighted totals by period, oldest first. The tables have a row for control and one for the canary."""

    mass: Floats
    totals: Floats
    canary_rows: Floats
    variance_factor: float
    """The same factor as in `Sums`."""
    independent_factor: float
    """What that factor would be if a user's rows were independent."""

    @property
    def information(self) -> Floats:
        """Each period's weight in the difference."""
        information: Floats = self.mass.prod(axis=0) / self.mass.sum(axis=0)
        return information

    @property
    def scores(self) -> Floats:
        """Each period's difference, times its information."""
        scores: Floats = (self.totals[1] * self.mass[0] - self.totals[0] * self.mass[1]) / self.mass.sum(axis=0)
        return scores

    def mirrored(self) -> "Periods":
        """Return the totals of one minus each value."""
        return replace(self, totals=self.mass - self.totals)


@dataclass(frozen=True)
class Weights:
    """The weights of some rows: one for each user, times a factor for each row where a user's rows differ."""

    rows: Rows
    by_user: Floats
    by_row: Floats | None = None

    def of_rows(self, places: Indexes | slice = slice(None)) -> Floats:
        weights: Floats = self.by_user[self.rows.user[places]]
        return weights if self.by_row is None else weights * self.by_row[places]

    def matrix(self, values: Values | None = None) -> coo_array:
        """Return `Rows.matrix` with the rows' factors applied, which leaves only the users' weights to apply."""
        if self.by_row is None:
            return self.rows.matrix(values)
        return self.rows.matrix(self.by_row if values is None else self.by_row * values)

    def by_cell(self, values: Values | None = None) -> Floats:
        """Return the weighted totals by bucket, in a row for control and one for the canary."""
        return by_cell(self.matrix(values), self.by_user)


class Design:
    """The periods and weights of some rows, which every metric on those rows shares. Both versions must have rows.

    With `sizes`, the metric is the ratio of the values' total to the sizes' total.
    """

    def __init__(self, rows: Rows, weights: Weights, sizes: Values | None = None) -> None:
        self.rows = rows
        self._sizes, self._size_matrix = sizes, weights.matrix(sizes)
        self.weights, weight = weights, weights.by_user
        counts = rows.cells.counts if sizes is None else by_cell(rows.matrix(sizes > 0))
        self._period = _periods(counts)
        mass = self._cell_mass = by_cell(self._size_matrix, weight)
        self._period_mass = self._by_period(mass)
        share = np.bincount(self._period, mass[1]) / self._period_mass
        information = float(np.sum(self._period_mass * share * (1 - share)))
        self.contrast: Floats = ((np.array([[0], [1]]) - share[self._period]) / information).ravel()
        """Each cell's contrast. A row's is this times its weight, and the difference is the sum of the values
        times their contrasts. Each version's contrasts add up to one, control's negative."""
        contrasts = weight * by_user(weights.matrix(), self.contrast)
        apart = sum_of_products(weight, weight, by_user(weights.matrix(weights.by_row), self.contrast**2))
        together = sum_of_products(contrasts, contrasts)
        self._independent_factor = apart
        self._variance_factor = (1 - USER_CORRELATION) * apart + USER_CORRELATION * together

    def sums(self, values: Values) -> Sums:
        """Return the sums of a value for each row."""
        flags = values.dtype == bool and self._sizes is None
        if flags and mostly_set(values):
            turned = self.sums(np.logical_not(values))
            return replace(turned.mirrored(), pooled_mean=1 - turned.pooled_mean)
        matrix = self.weights.matrix(values)
        totals = by_cell(matrix, self.weights.by_user)
        period_totals = self._by_period(totals)
        mean = float(period_totals.sum() / self._period_mass.sum())
        expected = np.tile((period_totals / self._period_mass)[self._period], 2)
        # Each user's part of the difference, less what it would be if every row had its period's mean.
        scores = by_user(matrix, self.contrast)
        scores -= by_user(self._size_matrix, self.contrast * expected)
        scores *= self.weights.by_user
        return Sums(
            control=0.0 - float(np.sum(self.contrast[: totals.shape[1]] * totals[0])),
            difference=float(scores.sum()),
            pooled_mean=mean,
            pooled_variance=mean * (1 - mean) if flags else self._variance_about(mean, values),
            observed_variance=sum_of_products(scores, scores),
            variance_factor=self._variance_factor,
        )

    def periods(self, values: Values) -> Periods:
        """Return the values' totals by period, from which the time of a change can be found."""
        if self._sizes is None and mostly_set(values):
            return self.periods(np.logical_not(values)).mirrored()
        mass, totals, rows = (
            np.array([np.bincount(self._period, each) for each in cells], float)
            for cells in (self._cell_mass, self.weights.by_cell(values), self.rows.cells.counts)
        )
        return Periods(mass, totals, rows[1], self._variance_factor, self._independent_factor)

    def first_bucket(self, period: int) -> int:
        return int(self.rows.cells.buckets[np.searchsorted(self._period, period)])

    def _variance_about(self, mean: float, values: Values) -> float:
        gaps = values - (mean if self._sizes is None else mean * self._sizes)
        squares = self.weights.by_cell(np.square(gaps, out=gaps))
        mass = self._period_mass if self._sizes is None else self.weights.by_cell()
        return float(squares.sum() / mass.sum())

    def _by_period(self, totals: Floats) -> Floats:
        return np.bincount(self._period, totals.sum(axis=0)).astype(float)


def user_weights(rows: Rows, correlation: float) -> Weights:
    """Return the weight of each user's rows. It falls with their number, so that no one user decides a rollback."""
    return _by_count(rows, lambda count: 1 / (1 + correlation * (count - 1)))


def capped_weights(rows: Rows, cap: float) -> Weights:
    """Return weights with which every row counts in full, but no user for more than `cap` rows."""
    return _by_count(rows, lambda count: np.minimum(1, cap / count))


def promotion_cap(full_rows: int, canary_rows: Numbers) -> Numbers:
    """Return the cap of the test that promotes. It grows faster than that test's precision, so it hides no harm."""
    return np.maximum(full_rows, canary_rows * _LARGEST_USER)


def _by_count(rows: Rows, weight_of: Callable[[Numbers], Numbers]) -> Weights:
    """Return the weights that follow from the number of rows of each row's user.

    In an uneven sample, the users of the thinner version would look lighter, and the versions would be compared on
    different mixes of users. So a user's other rows are counted among those drawn at the lower rate, and scaled up.
    """
    if rows.uneven is None:
        counts = rows.rows_by_user
        return Weights(rows, weight_of(np.maximum(np.arange(counts.max(initial=0) + 1), 1)).take(counts))
    surplus, ratio = rows.uneven
    drawn = np.bincount(rows.user, ~surplus)
    own, of_surplus = weight_of(1 + np.maximum(drawn - 1, 0) * ratio), weight_of(1 + drawn * ratio)
    return Weights(rows, own, np.where(surplus, (of_surplus / own)[rows.user], 1.0))


def _periods(counts: Indexes | Floats) -> Indexes:
    """Return each bucket's period. Neighbouring buckets are merged until they hold enough rows of both versions."""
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
