"""Each metric's entry in a report, from the sample of its table."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np
from propcache import cached_property

from canaryloop.analysis.metrics import Metric
from canaryloop.analysis.report import Comparison, MetricResult, Status
from canaryloop.analysis.samples import Sample, Samples
from canaryloop.analysis.statistics.arrays import Values
from canaryloop.analysis.statistics.bounds import (
    FEWEST_USERS,
    Bounds,
    Risk,
    bound_quantile,
    cost_margin,
    guard_mean,
    promoted_by,
    runaway_cost,
    watch_mean,
)
from canaryloop.analysis.statistics.classic import plain_values, single_look_p_value
from canaryloop.analysis.statistics.design import Design
from canaryloop.analysis.statistics.distributions import Distributions
from canaryloop.analysis.statistics.rows import Rows


@dataclass(frozen=True)
class Measurement:
    metric: Metric
    result: MetricResult
    harm: Bounds
    """Turned so that more is worse. Unbounded where nothing was tested."""
    users: tuple[int, int] = (0, 0)
    """Of control and of the canary, among the rows that were tested."""

    def unproven(self) -> "Measurement":
        return replace(self, harm=Bounds(self.harm.difference, margin=self.harm.margin))


@dataclass(frozen=True)
class Yardstick:
    """What a report measures, which is the same for the total and for each segment."""

    metrics: Sequence[Metric]
    kinds_sent: set[str]
    margins: Mapping[str, float]
    ignore_time: bool

    @property
    def unmeasured_guards(self) -> list[str]:
        return [each.key for each in self.metrics if each.key in self.margins and not each.is_measured(self.kinds_sent)]

    def expressions(self, table: str) -> set[str]:
        return {sql for each in self.metrics if each.table == table for sql in (each.value, each.per) if sql}

    def measure(self, samples: Samples, alpha: float) -> list[Measurement]:
        return self.in_order(self.measure_table(table, sample, alpha) for table, sample in samples.items())

    def measure_table(self, table: str, sample: Sample, alpha: float) -> list[Measurement]:
        risk = Risk.shared(alpha, len(self.margins) - len(self.unmeasured_guards))
        measured = [each for each in self.metrics if each.table == table and each.is_measured(self.kinds_sent)]
        found: list[Measurement] = []
        # One value at a time, since what a measurer works out is as large as the sample.
        for value, metrics in groupby(sorted(measured, key=attrgetter("value")), attrgetter("value")):
            measurer = _Measurer(sample, value, risk, self.ignore_time)
            found += [measurer.measure(metric, self.margins.get(metric.key)) for metric in metrics]
        return found

    def in_order(self, tables: Iterable[list[Measurement]]) -> list[Measurement]:
        """Of every metric, with an empty one for each that no table measured."""
        found = {each.metric.key: each for table in tables for each in table}
        return [
            found.get(metric.key)
            or Measurement(metric, MetricResult(unit=metric.unit, better=metric.better), Bounds(0.0))
            for metric in self.metrics
        ]


class _Measurer:
    """Measures the metrics of one value. Plain values use all its rows, and tests those that ran side by side."""

    def __init__(self, sample: Sample, expression: str, risk: Risk, ignore_time: bool) -> None:
        self._sample, self._risk = sample, risk
        self._values = sample.known_values(expression)
        self._trial = sample.trial(expression, ignore_time=ignore_time)

    def measure(self, metric: Metric, margin: float | None) -> Measurement:
        """With a margin, the metric is a guard."""
        values, trial = self._values, self._trial
        sizes = None if metric.per is None else self._sample.known_values(metric.per, beside=metric.value)
        if metric.quantile is None:
            plain = _plain(trial.rows, values, sizes)
        else:
            plain = _comparison([self._all.plain(metric.quantile, canary=canary) for canary in (False, True)])
        fields: dict[str, Any] = dict(plain) | {
            "unit": metric.unit,
            "better": metric.better,
            "guard": margin is not None,
        }
        if not metric.relative_margin:
            fields["margin"] = margin
        if metric.quantile is not None and plain.control is not None:
            slow = _plain(trial.rows, values > plain.control)
            fields |= {"tail_share": slow, "single_look_p_value": slow.single_look_p_value}

        design = trial.design(metric.correlation, sizes)
        if design is None:
            return Measurement(metric, MetricResult(**fields), Bounds(0.0))

        tested = trial.tested(values)
        harm, tail = self._bound(metric, design, tested, margin)
        if margin is not None and metric.promotion_correlation is not None:
            stricter = trial.design(metric.promotion_correlation, sizes)
            assert stricter
            harm = promoted_by(harm, self._bound(metric, stricter, tested, margin)[0])
        if min(design.rows.users) < FEWEST_USERS:
            harm, tail = Bounds(harm.difference, margin=harm.margin), tail and Bounds(tail.difference)
        status = _status(harm) if metric.better else "undecided"
        shown = harm.mirrored() if metric.better == "higher" else harm
        fields |= _fields(shown, status, share=metric.unit == "share") | {"margin": harm.margin}
        if tail:
            fields["tail_share"] = fields["tail_share"].model_copy(update=_fields(tail, status, share=True))
        return Measurement(metric, MetricResult(**fields), harm, design.rows.users)

    @cached_property
    def _all(self) -> Distributions:
        return Distributions(self._trial.rows, self._values.astype(float, copy=False))

    @cached_property
    def _tested(self) -> Distributions:
        rows = self._trial.tested_rows
        return self._all if rows is self._trial.rows else Distributions(rows, self._trial.tested(self._all.values))

    def _bound(
        self, metric: Metric, design: Design, values: Values, margin: float | None
    ) -> tuple[Bounds, Bounds | None]:
        if metric.quantile is not None:
            return bound_quantile(design, self._tested, metric.quantile, margin, self._risk)
        sums, cut = design.sums(values), None
        if metric.better == "higher":
            sums = sums.mirrored()
        if margin is None:
            return watch_mean(sums, self._risk.promotion), None
        if metric.relative_margin:
            margin = float(cost_margin(margin, sums.control))
            ceiling = runaway_cost(sums.control, margin)
            if (runaways := design.rows.canary & (values > ceiling)).any():
                cut = design.sums(np.where(runaways, ceiling, values))
        return guard_mean(sums, margin, self._risk, share=metric.unit == "share", cut=cut), None


def _plain(rows: Rows, values: Values, sizes: Values | None = None) -> Comparison:
    # A user's mean leaves out rows that have no size, and with them a part of the metric.
    testable = sizes is None or sizes.all()
    return _comparison(
        plain_values(rows, values, sizes), single_look_p_value(rows, values, sizes) if testable else None
    )


def _comparison(plain: Sequence[float | None], p_value: float | None = None) -> Comparison:
    control, canary = plain
    status: Status = "no_data" if None in plain else "undecided"
    return Comparison(control=control, canary=canary, single_look_p_value=p_value, status=status)


def _status(harm: Bounds) -> Status:
    if harm.upper < 0:
        return "better"
    if harm.proves_safety:
        return "within_margin"
    return "worse" if harm.lower > 0 else "undecided"


def _fields(bounds: Bounds, status: Status, *, share: bool) -> dict[str, Any]:
    widest = 1 if share else np.inf
    lower, upper = (
        float(np.clip(end, -widest, widest)) if np.isfinite(end) else None for end in (bounds.lower, bounds.upper)
    )
    interval = None if lower is None and upper is None else (lower, upper)
    return {"difference": bounds.difference, "interval": interval, "p_value": bounds.p_value, "status": status}
