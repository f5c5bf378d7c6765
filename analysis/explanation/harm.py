"""Holds the metric that is to be explained, as a value on each row of which more is worse."""

from functools import cached_property

import numpy as np

from canaryloop.analysis.explanation.observations import Observations
from canaryloop.analysis.metrics.definitions import Metric
from canaryloop.analysis.statistics.arrays import Floats, Indexes

Figures = tuple[float | None, float | None]
"""A plain value on control, and on the canary."""

_CUT_QUANTILE = 0.998
_EVIDENT_STRENGTH = 2


class Harm:
    """A metric's values on some observations. `is_proven` says that a verdict's tests have found it worse."""

    def __init__(self, metric: Metric, observed: Observations, *, is_proven: bool = False) -> None:
        self.metric, self.observed, self.design, self.is_proven = metric, observed, observed.design, is_proven
        self._plain = observed.numbers(f"value: {metric.key}")
        self._per = observed.numbers(f"per: {metric.key}") if metric.per else np.ones(observed.size)
        self.known = np.isfinite(self._plain)
        # A failed call is a fact at once, whereas a session's outcome needs time.
        if metric.table == "sessions" and metric.key != "tool_error":
            self.known &= observed.numbers("mature") > 0
        self.rows = np.flatnonzero(self.known)
        self.overall = self.design.contrast(self.values, self.rows)
        self.is_evident = self.overall.difference > 0 and (is_proven or self.overall.strength >= _EVIDENT_STRENGTH)

    @cached_property
    def values(self) -> Floats:
        """Each row's value. A rate of something good becomes the rate of its lack, and extreme amounts are cut."""
        values, metric = np.where(self.known, self._plain, 0), self.metric
        if metric.unit in ("usd", "ms") and self.rows.size:
            values = np.minimum(values, np.quantile(values[self.rows], _CUT_QUANTILE))
        if metric.per and (per := self._per[self.rows].sum()):
            ratio = values[self.rows].sum() / per
            values = ratio + (values - ratio * self._per) * self.rows.size / per
        return values if metric.better == "lower" else metric.is_rate - values

    def among(self, rows: Indexes) -> Indexes:
        """Return those of some rows on which the metric is known."""
        return rows[self.known[rows]]

    def figures(self, rows: Indexes) -> Figures:
        """Return the metric's plain values on some rows."""
        if self.metric.quantile is None:
            return ratios(self.observed, self._plain, self._per, rows)
        control, canary = (
            float(np.quantile(self._plain[own], self.metric.quantile)) if own.size else None
            for own in split(self.observed, rows)
        )
        return control, canary

    def part(self, difference: float, rows: Indexes) -> float | None:
        """Return the part of the harm that a difference on some rows makes up, or None if there is no harm in all."""
        if self.overall.difference <= 0:
            return None
        reach = self.design.canary_weight(rows) / self.design.canary_weight(self.rows)
        return difference * reach / self.overall.difference


def split(observed: Observations, rows: Indexes) -> tuple[Indexes, Indexes]:
    """Return control's rows among some, and the canary's."""
    canary = observed.design.canary[rows]
    return rows[~canary], rows[canary]


def ratios(observed: Observations, amounts: Floats, per: Floats | None, rows: Indexes) -> Figures:
    """Return each side's total of `amounts` on some rows, over its total of `per` or else its number of rows."""
    control, canary = (
        float(amounts[own].sum() / total) if (total := own.size if per is None else per[own].sum()) else None
        for own in split(observed, rows)
    )
    return control, canary
