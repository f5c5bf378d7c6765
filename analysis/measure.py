"""One metric's entry in a report, from the sample of its table."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from canaryloop.analysis.metrics import Metric
from canaryloop.analysis.report import Comparison, MetricResult, Status
from canaryloop.analysis.samples import Sample
from canaryloop.analysis.statistics.bounds import (
    SMALLEST_COST_MARGIN,
    Bounds,
    Risk,
    bound_quantile,
    guard_mean,
    watch_mean,
)
from canaryloop.analysis.statistics.classic import plain_value, single_look_p_value
from canaryloop.analysis.statistics.design import Design, Flags, Floats, Rows
from canaryloop.analysis.statistics.overlap import mostly_apart, side_by_side

FEWEST_USERS = 20


@dataclass(frozen=True)
class Measurement:
    metric: Metric
    result: MetricResult
    harm: Bounds | None = None
    """Turned so that more is worse. None where nothing was tested."""
    users: tuple[int, int] = (0, 0)
    """Of control and of the canary, among the rows that were tested."""


def unmeasured(metric: Metric) -> Measurement:
    return Measurement(metric, MetricResult(unit=metric.unit, better=metric.better))


class Measurer:
    """Measures metrics on one sample. Plain values use all its rows, and tests those that ran side by side."""

    def __init__(self, sample: Sample, risk: Risk, *, ignore_time: bool = False) -> None:
        self._sample = sample
        self._risk = risk
        self._rows = replace(sample.rows, bucket=np.zeros_like(sample.rows.bucket)) if ignore_time else sample.rows
        self._designs: dict[tuple[str | None, str | None, float], tuple[Flags, Design | None]] = {}

    def measure(self, metric: Metric, margin: float | None) -> Measurement:
        """With a margin, the metric is a guard."""
        known, values = self._sample.known(metric.value), self._sample.values(metric.value)
        sizes = None if metric.per is None else self._sample.values(metric.per)
        plain = _plain(self._rows.where(known), values[known], _at(sizes, known), metric.quantile)
        result = MetricResult(unit=metric.unit, better=metric.better, guard=margin is not None, **dict(plain))
        key = (None if known.all() else metric.value, metric.per, metric.correlation)
        if key not in self._designs:
            self._designs[key] = _design(self._rows, known, metric, sizes)
        tested, design = self._designs[key]
        tail_share = None
        if metric.quantile is not None and plain.control is not None:
            tail_share = _plain(self._rows.where(known), (values[known] > plain.control).astype(float))
            result = result.model_copy(
                update={"tail_share": tail_share, "single_look_p_value": tail_share.single_look_p_value}
            )
        if design is None:
            return Measurement(metric, result)

        enough = min(design.rows.users) >= FEWEST_USERS
        harm, tail = self._bound(metric, design, values[tested], margin)
        if not enough:
            harm, tail = Bounds(harm.difference, margin=harm.margin), tail and Bounds(tail.difference)
        status = _status(harm) if metric.better else "undecided"
        update = _fields(harm.mirrored() if metric.better == "higher" else harm, status) | {"margin": harm.margin}
        if tail and tail_share:
            update["tail_share"] = tail_share.model_copy(update=_fields(tail, status))
        return Measurement(metric, result.model_copy(update=update), harm, design.rows.users)

    def _bound(
        self, metric: Metric, design: Design, values: Floats, margin: float | None
    ) -> tuple[Bounds, Bounds | None]:
        if metric.quantile is not None:
            return bound_quantile(design, values, metric.quantile, margin, self._risk)
        sums = design.sums(values)
        if margin is None:
            bounds = watch_mean(sums, self._risk.promotion)
            return bounds.mirrored() if metric.better == "higher" else bounds, None
        if metric.relative_margin:
            margin = max(margin * sums.control, SMALLEST_COST_MARGIN)
        if metric.better == "higher":
            sums = replace(sums, control=1 - sums.control, difference=0.0 - sums.difference)
        return guard_mean(sums, margin, self._risk, share=metric.unit == "share"), None


def _at(sizes: Floats | None, kept: Flags) -> Floats | None:
    return None if sizes is None else sizes[kept]


def _plain(rows: Rows, values: Floats, sizes: Floats | None = None, quantile: float | None = None) -> Comparison:
    control, canary = (plain_value(values[arm], _at(sizes, arm), quantile) for arm in (~rows.canary, rows.canary))
    # A user's mean leaves out rows that have no size, and with them a part of the metric.
    testable = quantile is None and (sizes is None or sizes.all())
    return Comparison(
        control=control,
        canary=canary,
        single_look_p_value=single_look_p_value(rows, values, sizes) if testable else None,
        status="no_data" if control is None or canary is None else "undecided",
    )


def _design(rows: Rows, known: Flags, metric: Metric, sizes: Floats | None) -> tuple[Flags, Design | None]:
    """The rows that can be tested, and their design if there are such rows of both versions."""
    tested, having = known.copy(), rows.where(known)
    tested[known] = inside = side_by_side(having)
    counted = rows.canary[tested if sizes is None else tested & (sizes > 0)]
    if mostly_apart(having, inside) or counted.all() or not counted.any():
        return tested, None
    return tested, Design(rows.where(tested), metric.correlation, _at(sizes, tested))


def _status(harm: Bounds) -> Status:
    if harm.upper < 0:
        return "better"
    if harm.margin is not None and harm.upper <= harm.margin:
        return "within_margin"
    return "worse" if harm.lower > 0 else "undecided"


def _fields(bounds: Bounds, status: Status) -> dict[str, Any]:
    lower, upper = (end if np.isfinite(end) else None for end in (bounds.lower, bounds.upper))
    interval = None if lower is None and upper is None else (lower, upper)
    return {"difference": bounds.difference, "interval": interval, "p_value": bounds.p_value, "status": status}
