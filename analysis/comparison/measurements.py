"""Measures each metric's entry in a report, from the sample of its table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np
from propcache import cached_property

from canaryloop.analysis.comparison.guard_tests import MetricOutcome, Tester
from canaryloop.analysis.comparison.guards import Guard, share_alpha
from canaryloop.analysis.comparison.report import Comparison, MetricResult, Onset, Status
from canaryloop.analysis.comparison.samples import Sample, Samples
from canaryloop.analysis.metrics.definitions import DEFAULT_MARGINS, Metric
from canaryloop.analysis.statistics.arrays import Values
from canaryloop.analysis.statistics.bounds import Bounds, Risk
from canaryloop.analysis.statistics.classic import plain_values, single_look_p_value
from canaryloop.analysis.statistics.distributions import Distributions
from canaryloop.analysis.statistics.rows import Rows


@dataclass(frozen=True)
class Measurement:
    """A metric's result, with what the verdict needs to know beyond that."""

    metric: Metric
    result: MetricResult
    harm: Bounds
    """The bounds, turned so that more is worse. They are infinite where nothing was tested."""
    users: tuple[int, int] = (0, 0)
    """The number of control's users and of the canary's, among the rows that were tested."""
    measured_users: tuple[int, int] = (0, 0)
    """The same numbers among all rows that have a value, at any time."""
    is_sampled: bool = False
    """Whether both versions have more rows than the tests use, so that more traffic will not narrow the bounds."""

    @property
    def holds_promotion(self) -> bool:
        return self.result.guard and not self.result.watched


@dataclass(frozen=True)
class MetricSet:
    """What a report measures, which is the same for the total and for each segment."""

    metrics: Sequence[Metric]
    kinds_sent: set[str]
    guards: Mapping[str, Guard]
    ignore_time: bool

    @cached_property
    def measured(self) -> dict[str, Metric]:
        """The metrics for which the agent sends something, by key."""
        return {each.key: each for each in self.metrics if each.is_measured(self.kinds_sent)}

    @property
    def unmeasured_guards(self) -> list[str]:
        """The keys of the guards that the agent sends nothing for. Few agents send every sign, so signs are omitted."""
        return [
            key
            for key, guard in self.guards.items()
            if key not in self.measured and (guard.holds_promotion or key in DEFAULT_MARGINS)
        ]

    def expressions(self, table: str) -> set[str]:
        """Return the SQL expressions that the metrics need in a table's sample."""
        return {sql for each in self.metrics if each.table == table for sql in (each.value, each.per) if sql}

    def measure(self, samples: Samples, alpha: float) -> list[Measurement]:
        """Return a measurement of every metric, in order. That of an unmeasured metric is empty."""
        risks = share_alpha({key: guard for key, guard in self.guards.items() if key in self.measured}, alpha)
        found = {
            each.key: Measurement(each, MetricResult(unit=each.unit, better=each.better), Bounds(0.0))
            for each in self.metrics
        }
        # One value at a time, since what a measurer works out is as large as the sample.
        column = attrgetter("table", "value")
        for (table, value), metrics in groupby(sorted(self.measured.values(), key=column), column):
            measurer = _Measurer(samples[table], value, self.ignore_time)
            for metric in metrics:
                risk = risks.get(metric.key, Risk(alpha, alpha))
                found[metric.key] = measurer.measure(metric, self.guards.get(metric.key), risk)
        return list(found.values())


class _Measurer:
    """Measures the metrics of one value. Plain values use all its rows, and tests those that can be compared."""

    def __init__(self, whole: Sample, expression: str, ignore_time: bool) -> None:
        self._whole, self._sample = whole, (sample := whole.for_metric(expression))
        self._for_tests = sample.for_tests(expression)
        self._values = sample.known_values(expression)
        trial = sample.trial(expression, ignore_time=ignore_time)
        self._rows = trial.rows
        if self._for_tests == expression:
            self._tester = Tester(trial, self._values)
        else:
            trial = sample.trial(self._for_tests, ignore_time=ignore_time)
            self._tester = Tester(trial, sample.known_values(self._for_tests))

    def measure(self, metric: Metric, guard: Guard | None, risk: Risk) -> Measurement:
        trial = self._tester.trial
        fields: dict[str, Any] = self._plain_fields(metric) | {"unit": metric.unit, "better": metric.better}
        error = self._make_exact(metric, fields)
        if guard:
            fields |= {"guard": True, "watched": not guard.holds_promotion}
            # Any other margin follows control's level, and is known only once that is.
            if not metric.relative_margin and (guard.holds_promotion or guard.margin.least == guard.margin.most):
                fields["margin"] = guard.margin.most
        if 0 < sum(trial.rows.sizes) < sum(self._rows.sizes):
            fields["tested_since"] = self._time_of(int(trial.rows.bucket.min()))

        tested = self._tester.test(metric, guard, risk, self._sizes(metric))
        if tested is None:
            return Measurement(metric, MetricResult(**fields), Bounds(0.0), measured_users=self._rows.users)
        timed = self
        if guard and not tested.late and (found := self._latest_harm(metric, guard, risk)):
            timed, tested = found
        harm = tested.harm if tested.late else _widened(tested.harm, -error if metric.better == "higher" else error)
        status = _status(harm) if metric.better else "undecided"
        shown = harm.mirrored() if metric.better == "higher" else harm
        fields |= _fields(shown, status, share=metric.unit == "share") | {"margin": harm.margin}
        if tested.tail:
            fields["tail_share"] = fields["tail_share"].model_copy(update=_fields(tested.tail, status, share=True))
        if late := tested.late:
            fields["onset"] = Onset(since=timed._time_of(late.bucket), control=late.control, canary=late.canary)
        result = MetricResult(**fields, suspect=tested.suspect)
        return Measurement(metric, result, harm, trial.tested_rows.users, self._rows.users, max(self._sample.rates) < 1)

    def _sizes(self, metric: Metric) -> Values | None:
        sample = self._sample
        return None if metric.per is None else sample.known_values(sample.for_tests(metric.per), beside=self._for_tests)

    def _latest_harm(self, metric: Metric, guard: Guard, risk: Risk) -> "tuple[_Measurer, MetricOutcome] | None":
        """Look for a late harm in the fuller sample of the latest rows, if there is one. Return its measurer too."""
        latest = self._whole.latest()
        if latest is None or not all(latest.rows.sizes):
            return None
        measurer, sample = _Measurer(latest, metric.value, ignore_time=False), self._sample
        before = sample.estimate_count(sample.known(self._for_tests) & (sample.seconds < latest.seconds.min()))[1]
        found = measurer._tester.test_latest(metric, guard.margin, risk, measurer._sizes(metric), before)
        return (measurer, found) if found else None

    def _make_exact(self, metric: Metric, fields: dict[str, Any]) -> float:
        """Put all rows' plain values in place of a subsample's. Return by how much that raises their difference."""
        if (exact := self._whole.exact_values(metric)) is None:
            return 0.0
        drawn = fields["control"], fields["canary"]
        fields |= _comparison(exact.values).model_dump(include={"control", "canary", "status"})
        if tail := fields.get("tail_share"):
            fields["tail_share"] = tail.model_copy(update=dict(zip(("control", "canary"), exact.tails, strict=True)))
        return (
            0.0
            if None in (*drawn, *exact.values)
            else float(fields["canary"] - fields["control"] - (drawn[1] - drawn[0]))
        )

    def _plain_fields(self, metric: Metric) -> dict[str, Any]:
        if metric.quantile is None:
            sizes = None if metric.per is None else self._sample.known_values(metric.per, beside=metric.value)
            return dict(_plain(self._rows, self._values, sizes))
        plain = _comparison([self._all.plain(metric.quantile, canary=canary) for canary in (False, True)])
        if plain.control is None:
            return dict(plain)
        slow = _plain(self._rows, self._values > plain.control)
        return dict(plain) | {"tail_share": slow, "single_look_p_value": slow.single_look_p_value}

    @cached_property
    def _all(self) -> Distributions:
        if self._tester.trial.tested_rows is self._rows:
            return self._tester.distributions
        return Distributions(self._rows, self._values.astype(float, copy=False))

    def _time_of(self, bucket: int) -> datetime:
        return datetime.fromtimestamp(self._sample.second_of(bucket), UTC)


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


def _widened(harm: Bounds, error: float) -> Bounds:
    """Return the bounds with the upper one raised by any harm that a subsample missed, as in a few extreme rows."""
    return replace(harm, upper=harm.upper + error) if error > 0 else harm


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
