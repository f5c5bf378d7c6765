"""From rows to sums: one estimator of canary minus control that needs no knowledge of the router.

Versions are compared only within periods of time, so a ramp over a drifting baseline does not bias it.
Variance is taken between users, so a user's many rows do not pass for independent evidence.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from canaryloop.analysis.statistics.evidence import Numbers

Floats = NDArray[np.float64]
Indexes = NDArray[np.intp]
Flags = NDArray[np.bool_]

BUCKET_SECONDS = 300
ROWS_PER_PERIOD = 5
# The correlation within a user that weights assume by default, and the floor under the variance always.
USER_CORRELATION = 0.2


@dataclass(frozen=True)
class Rows:
    """Sessions or turns, without their values. Users are numbered from zero, and buckets count from any origin."""

    user: Indexes
    bucket: Indexes
    canary: Flags

    def where(self, kept: Flags) -> "Rows":
        return self if kept.all() else Rows(self.user[kept], self.bucket[kept], self.canary[kept])

    @cached_property
    def users(self) -> tuple[int, int]:
        """Of control and of the canary. One who met both counts in both."""
        control, canary = (int(np.count_nonzero(np.bincount(self.user[arm]))) for arm in (~self.canary, self.canary))
        return control, canary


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

    def __init__(self, rows: Rows, correlation: float, sizes: Floats | None = None) -> None:
        self.rows = rows
        self._sizes = sizes
        self._period = _periods(rows, None if sizes is None else sizes > 0)
        self._weight = user_weights(rows, correlation)
        mass = self._weight if sizes is None else self._weight * sizes
        self._period_mass = np.bincount(self._period, mass)
        share = np.bincount(self._period, mass * rows.canary) / self._period_mass
        information = float(np.sum(self._period_mass * share * (1 - share)))
        # The difference is the sum of the values times these. Each version's add up to one, control's negative.
        self.contrast: Floats = self._weight * (rows.canary - share[self._period]) / information
        by_user = np.bincount(rows.user, self.contrast)
        self._variance_factor = float(
            (1 - USER_CORRELATION) * np.sum(self.contrast**2) + USER_CORRELATION * np.sum(by_user**2)
        )

    def sums(self, values: Floats | Flags) -> Sums:
        totals = np.bincount(self._period, self._weight * values)
        mean = float(totals.sum() / self._period_mass.sum())
        sizes = 1 if self._sizes is None else self._sizes
        scores = np.bincount(
            self.rows.user, self.contrast * (values - (totals / self._period_mass)[self._period] * sizes)
        )
        return Sums(
            control=0.0 - float(np.sum(self.contrast * values, where=~self.rows.canary)),
            difference=float(scores.sum()),
            pooled_mean=mean,
            pooled_variance=float(np.average((values - mean * sizes) ** 2, weights=self._weight)),
            observed_variance=float(np.sum(scores**2)),
            variance_factor=self._variance_factor,
        )


def user_weights(rows: Rows, correlation: float) -> Floats:
    """A user's rows say less the more there are of them, so that no one user decides or blocks a verdict."""
    weights: Floats = (1 / (1 + correlation * np.maximum(np.bincount(rows.user) - 1, 0)))[rows.user]
    return weights


def _periods(rows: Rows, counted: Flags | None) -> Indexes:
    """Each row's period: neighbouring buckets, merged until they hold enough rows of both versions."""
    bucket = rows.bucket - rows.bucket.min()
    count = int(bucket.max()) + 1
    ends = []
    for arm in (~rows.canary, rows.canary):
        before = np.cumsum(np.bincount(bucket[arm if counted is None else arm & counted] + 1, minlength=count + 1))
        ends.append(np.searchsorted(before, before + ROWS_PER_PERIOD))
    end_of = np.maximum(*ends)
    opens = np.zeros(count, dtype=np.intp)
    start = end_of[0]
    # A last period that never fills joins the one before it.
    while start < count and end_of[start] <= count:
        opens[start] = 1
        start = end_of[start]
    period: Indexes = np.cumsum(opens)[bucket]
    return period
