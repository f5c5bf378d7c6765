"""Each metric's entry in a report, from the sample of its table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from canaryloop.analysis.metrics import Metric
from canaryloop.analysis.report import Comparison, MetricResult, Status
from canaryloop.analysis.samples import Sample, Samples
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
from canaryloop.analysis.statistics.classic import plain_value, single_look_p_value
from canaryloop.analysis.statistics.design import Design
from canaryloop.analysis.statistics.rows import Floats, Indexes, Rows, Values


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
        risk = Risk.shared(alpha, len(self.margins) - len(self.unmeasured_guards))
        measurers = {table: _Measurer(sample, risk, self.ignore_time) for table, sample in samples.items()}
        return [
            measurers[metric.table].measure(metric, self.margins.get(metric.key))
            if metric.is_measured(self.kinds_sent)
            else Measurement(metric, MetricResult(unit=metric.unit, better=metric.better), Bounds(0.0))
            for metric in self.metrics
        ]


class _Measurer:
    """Measures metrics on one sample. Plain values use all its rows, and tests those that ran side by side."""

    def __init__(self, sample: Sample, risk: Risk, ignore_time: bool) -> None:
        self._sample = sample
        self._risk = risk
        self._ignore_time = ignore_time

    def measure(self, metric: Metric, margin: float | None) -> Measurement:
        """With a margin, the metric is a guard."""
        known, values = self._sample.known(metric.value), self._sample.known_values(metric.value)
        sizes = None if metric.per is None else self._sample.values(metric.per)[known]
        trial = self._sample.trial(metric.value, ignore_time=self._ignore_time)
        plain = _plain(trial.rows, values, sizes, metric.quantile)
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

    def _bound(
        self, metric: Metric, design: Design, values: Values, margin: float | None
    ) -> tuple[Bounds, Bounds | None]:
        if metric.quantile is not None:
            return bound_quantile(design, values.astype(float, copy=False), metric.quantile, margin, self._risk)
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


def _at(sizes: Floats | None, places: Indexes) -> Floats | None:
    return None if sizes is None else sizes[places]


def _plain(rows: Rows, values: Values, sizes: Floats | None = None, quantile: float | None = None) -> Comparison:
    control, canary = (plain_value(values[arm], _at(sizes, arm), quantile) for arm in rows.arms)
    # A user's mean leaves out rows that have no size, and with them a part of the metric.
    testable = quantile is None and (sizes is None or sizes.all())
    return Comparison(
        control=control,
        canary=canary,
        single_look_p_value=single_look_p_value(rows, values, sizes) if testable else None,
        status="no_data" if control is None or canary is None else "undecided",
    )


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
