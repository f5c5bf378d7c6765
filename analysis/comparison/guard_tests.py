"""Runs the tests of one metric: over the whole span, with heavy users counted in full, and from late starts."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from propcache import cached_property

from canaryloop.analysis.comparison.guards import Guard
from canaryloop.analysis.metrics.definitions import Metric
from canaryloop.analysis.statistics.arrays import Flags, Values
from canaryloop.analysis.statistics.bounds import (
    FEWEST_USERS,
    Bounds,
    Margin,
    Risk,
    bound_quantile,
    guard_mean,
    is_suspect,
    on_scale_of,
    promoted_by,
    runaway_cost,
    watch_mean,
)
from canaryloop.analysis.statistics.changes import Spread, suspect_starts
from canaryloop.analysis.statistics.classic import plain_value, plain_values
from canaryloop.analysis.statistics.design import Design, Sums, promotion_cap
from canaryloop.analysis.statistics.distributions import Distributions
from canaryloop.analysis.statistics.trial import Trial


class LateHarm(NamedTuple):
    """The bucket in which a harm began, and each version's plain value from then on."""

    bucket: int
    control: float | None
    canary: float | None


@dataclass(frozen=True)
class MetricOutcome:
    """What the tests of one metric found. Every number is turned so that more is worse."""

    harm: Bounds
    tail: Bounds | None = None
    """The bounds on the share of values above control's, where the metric is a quantile."""
    suspect: bool = False
    """Whether a watched guard looks harmed, though that may not be proven."""
    late: LateHarm | None = None
    """The onset, where the bounds are those of a harm that began late."""


@dataclass(frozen=True)
class _Estimate:
    harm: Bounds
    tail: Bounds | None
    sums: Sums
    """The sums of `values`."""
    values: Values
    """What the test that rolls back compares: costs with runaways cut, whether a turn is slow, or else the values."""


class Tester:
    """Tests the metrics that are made of one value. `values` has an entry for each of the trial's rows."""

    def __init__(self, trial: Trial, values: Values) -> None:
        self.trial, self._all_values = trial, values
        self._values = trial.tested(values)

    def test(
        self, metric: Metric, guard: Guard | None, risk: Risk, sizes: Values | None = None
    ) -> MetricOutcome | None:
        """Test a metric, or return None where no rows ran side by side. `sizes` has an entry for each row."""
        design = self.trial.design(metric.correlation, sizes)
        if design is None:
            return None
        shown = self._estimate(metric, design, guard.margin if guard else None, risk)
        # Users who are too few to prove anything can still look harmed, while other guards have enough to promote.
        suspect = guard is not None and not guard.holds_promotion and self._is_suspect(metric, guard.margin, shown)
        if min(design.rows.users) < FEWEST_USERS:
            tail = shown.tail and Bounds(shown.tail.difference)
            return MetricOutcome(Bounds(shown.harm.difference, margin=shown.harm.margin), tail, suspect)
        if guard is None:
            return MetricOutcome(shown.harm, shown.tail)
        if late := self._late_harm(metric, guard.margin, risk, design, shown, sizes):
            return late
        if guard.holds_promotion:
            return MetricOutcome(self._with_heavy_users(metric, guard.margin, risk, shown.harm, sizes), shown.tail)
        return MetricOutcome(shown.harm, shown.tail, suspect)

    def test_latest(
        self, metric: Metric, margin: Margin, risk: Risk, sizes: Values | None, rows_before: int
    ) -> MetricOutcome | None:
        """Test only for a late harm, in rows that follow `rows_before` others of the canary. None means no proof."""
        design = self.trial.design(metric.correlation, sizes)
        if design is None or min(design.rows.users) < FEWEST_USERS:
            return None
        shown = self._estimate(metric, design, margin, risk)
        return self._late_harm(metric, margin, risk, design, shown, sizes, rows_before)

    @cached_property
    def distributions(self) -> Distributions:
        return Distributions(self.trial.tested_rows, self._values.astype(float, copy=False))

    def _estimate(self, metric: Metric, design: Design, margin: Margin | None, risk: Risk) -> _Estimate:
        values = self._values
        if metric.quantile is not None:
            share = margin.share if margin else None
            return _Estimate(*bound_quantile(design, self.distributions, metric.quantile, share, risk))
        sums = cut = _harm_sums(metric, design, values)
        if margin is None:
            return _Estimate(watch_mean(sums, risk.promotion), None, sums, values)
        size = float(margin.at(sums.control))
        if metric.relative_margin:
            ceiling = runaway_cost(sums.control, size)
            if (runaways := design.rows.canary & (values > ceiling)).any():
                values = np.where(runaways, ceiling, values)
                cut = design.sums(values)
        return _Estimate(guard_mean(sums, size, risk, share=metric.is_rate, cut=cut), None, cut, values)

    def _with_heavy_users(
        self, metric: Metric, margin: Margin, risk: Risk, shown: Bounds, sizes: Values | None
    ) -> Bounds:
        """Return the bounds with the upper one from the test that promotes, which does not discount heavy users.

        It caps the very heaviest, or they would leave nothing provable. So the estimate must also be within the margin
        with no cap on any user but the two heaviest, who may well be robots.
        """
        rows = self.trial.tested_rows
        heaviest, third_heaviest = rows.heaviest
        if heaviest == 1:
            return shown
        cap = float(promotion_cap(metric.full_rows, rows.sizes[1]))
        harm = promoted_by(shown, self._estimate(metric, self.trial.capped_design(cap, sizes), margin, risk).harm)
        if harm.proves_safety and third_heaviest > cap:
            whole = self._estimate(metric, self.trial.capped_design(third_heaviest, sizes), margin, risk).harm
            if whole.past_margin:
                return replace(harm, upper=on_scale_of(shown, whole, whole.difference), growth=None)
        return harm

    def _is_suspect(self, metric: Metric, margin: Margin, shown: _Estimate) -> bool:
        """Return whether a watched guard looks harmed, with heavy users either discounted or counted in full."""
        size = float(margin.at(shown.sums.control))
        if is_suspect(shown.sums, size, metric.suspect_errors):
            return True
        rows = self.trial.tested_rows
        control, canary = plain_values(rows, self._values)
        assert control is not None and canary is not None
        # The plain values cost nothing, and show whether the discount on heavy users may be hiding a harm.
        if rows.heaviest[1] == 1 or (control - canary if metric.better == "higher" else canary - control) < size / 2:
            return False
        caps = (float(promotion_cap(metric.full_rows, rows.sizes[1])), rows.heaviest[1])
        capped = (_harm_sums(metric, self.trial.capped_design(cap), self._values) for cap in caps)
        return any(is_suspect(sums, size, metric.suspect_errors) for sums in capped)

    def _late_harm(
        self,
        metric: Metric,
        margin: Margin,
        risk: Risk,
        design: Design,
        shown: _Estimate,
        sizes: Values | None,
        rows_before: int = 0,
    ) -> MetricOutcome | None:
        """Run the test that rolls back again on the rows from each suspect start, until one is proof."""
        periods = design.periods(shown.values)
        periods = periods.mirrored() if metric.better == "higher" else periods
        for start in suspect_starts(periods, shown.sums.pooled_variance, risk.late, spread_of(metric), rows_before):
            bucket = design.first_bucket(start.period)
            later: Flags = design.rows.bucket >= bucket
            tester = Tester(Trial(design.rows.where(later), ignore_time=False), self._values[later])
            own_sizes = None if sizes is None else self.trial.tested(sizes)[later]
            own = tester.trial.design(metric.correlation, own_sizes)
            if own is None or min(own.rows.users) < FEWEST_USERS:
                continue
            found = tester._estimate(metric, own, margin, risk.from_start(start.weight))
            if found.harm.proves_harm:
                # The p-value allows for having looked from every start.
                p_value = min(1.0, (found.harm.p_value or 0) * risk.rollback / (risk.late * start.weight))
                late = LateHarm(bucket, *tester._plain_values(metric, own_sizes))
                return MetricOutcome(replace(found.harm, p_value=p_value), found.tail, late=late)
        return None

    def _plain_values(self, metric: Metric, sizes: Values | None) -> list[float | None]:
        rows, values = self.trial.rows, self._all_values
        if metric.quantile is None:
            return plain_values(rows, values, sizes)
        return [plain_value(values[rows.canary == canary], quantile=metric.quantile) for canary in (False, True)]


def spread_of(metric: Metric) -> Spread:
    """Return how the variance of the values that a metric's test compares follows their mean."""
    return "rate" if metric.is_rate or metric.quantile else "proportional" if metric.unit == "usd" else "fixed"


def _harm_sums(metric: Metric, design: Design, values: Values) -> Sums:
    sums = design.sums(values)
    return sums.mirrored() if metric.better == "higher" else sums
