"""A random part of a large comparison's rows, which stands in for all of them in the tests.

Each row has a lot, a hash of its ids between 0 and 1, and is in a sample if its lot is under that sample's rate. So the
samples of the total, of a small segment and of a rarely known value overlap, and all come from one reading, the pool.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from canaryloop.analysis.comparison.samples import ON_CANARY, ROW_KEYS, Counts, PlainValues, Rates, Sample, lot_sql
from canaryloop.analysis.comparison.sampling.totals import Scope, Totals
from canaryloop.analysis.metrics.definitions import Metric
from canaryloop.analysis.statistics.arrays import Flags, Values

# Parts of the total's number of rows: the most for one segment or rarely known value, and for all segments together.
_SMALL_SAMPLE, _ALL_SEGMENTS = 0.25, 2
_NO_ROWS = {"on_canary": np.zeros(0, bool)}


def drawn_sql(table: str, rates: Rates) -> str:
    """Return SQL for whether a row is in the sample with these rates."""
    return f"{lot_sql(ROW_KEYS[table])} < if({ON_CANARY}, {rates[1]!r}, {rates[0]!r})"


def rates_for(sizes: Counts, most: float) -> Rates:
    """Return the rates that leave each version about `most` rows, so that a small canary keeps all of its own."""
    control, canary = (min(1.0, most / max(size, 1)) for size in sizes)
    return control, canary


@dataclass(frozen=True)
class SamplingPlan:
    """The rates of one table's samples. Only those segments and values are listed that need more than the total's."""

    table: str
    total: Rates
    segments: Mapping[Scope, Rates]
    values: Mapping[str, Rates]

    @classmethod
    def of(cls, table: str, totals: Mapping[Scope, Totals], guarded: Collection[str], most: int) -> "SamplingPlan":
        """Return the plan that gives the total about `most` rows a version. `guarded` is the SQL of the guards."""
        whole = totals[None]
        total = rates_for(whole.sizes, most)
        segments = {scope: each.sizes for scope, each in totals.items() if scope and any(each.sizes)}
        for_segment = most * min(_SMALL_SAMPLE, _ALL_SEGMENTS / max(len(segments), 1))

        def raised(sizes: Counts, wanted: float) -> Rates | None:
            rates = _higher(total, rates_for(sizes, wanted))
            return rates if any(sizes) and rates != total else None

        return cls(
            table,
            total,
            {scope: rates for scope, sizes in segments.items() if (rates := raised(sizes, for_segment))},
            {sql: rates for sql in guarded if (rates := raised(whole.known[sql], most * _SMALL_SAMPLE))},
        )

    @property
    def pool_sql(self) -> str:
        """SQL for whether a row is in any of the samples."""
        parts = [("true", self.total)]
        parts += [(f"{scope[0]} = {scope[1]}", rates) for scope, rates in self.segments.items() if scope]
        parts += [(f"({sql}) IS NOT NULL", rates) for sql, rates in self.values.items()]
        return "(" + " OR ".join(f"{condition} AND {drawn_sql(self.table, rates)}" for condition, rates in parts) + ")"


@dataclass
class Pool:
    """All that is read of one table: the rows of the plan's samples, the exact totals, and two further samples."""

    plan: SamplingPlan
    rows: Sample
    totals: Mapping[Scope, Totals]
    latest: Sample | None = None
    whole_users: Sample | None = None
    unknown: set[tuple[str, bool]] = field(default_factory=set)
    """The expressions that are marked as unknown, each with whether that is on the canary."""


class Subsample(Sample):
    """The sample of one scope of a pool. What restricts its tests restricts those of the whole pool."""

    def __init__(self, pool: Pool, scope: Scope = None) -> None:
        self._pool, self._scope, self._totals = pool, scope, pool.totals[scope]
        rates = pool.plan.segments.get(scope, pool.plan.total)
        super().__init__(pool.rows.columns_of(self._drawn(rates)), _NO_ROWS, rates)
        self.immature = self._totals.immature
        self._latest: Sample | None = None

    @property
    def sizes(self) -> Counts:
        return self._totals.sizes

    @property
    def users(self) -> Counts:
        return self._totals.users

    @property
    def whole_users(self) -> Sample:
        return self._pool.whole_users or self

    def count_known(self, expression: str) -> Counts:
        return self._totals.known[expression]

    def count_where(self, expression: str, value: int) -> int:
        return sum(self._pool.totals[expression, value].sizes)

    def exact_values(self, metric: Metric) -> PlainValues:
        values, tails = self._totals.plain[metric.key]
        unknown = [(metric.value, canary) in self._pool.unknown for canary in (False, True)]
        return PlainValues([None if hidden else value for value, hidden in zip(values, unknown, strict=True)], tails)

    def for_metric(self, expression: str) -> Sample:
        if (rates := _higher(self.rates, self._pool.plan.values.get(expression, self.rates))) == self.rates:
            return self
        rows = self._pool.rows
        return Sample(rows.columns_of(self._drawn(rates) & rows.known(expression)), _NO_ROWS, rates)

    def latest(self) -> Sample | None:
        if self._latest is None and (latest := self._pool.latest):
            self._latest = latest.where(*self._scope) if self._scope else latest
        return self._latest

    def restrict_tests(
        self,
        expression: str,
        *,
        rows: Callable[[Sample], Flags] | None = None,
        values: Callable[[Sample], Values] | None = None,
    ) -> None:
        super().restrict_tests(expression, rows=rows, values=values)
        for sample in filter(None, (self._pool.rows, self._pool.latest)):
            sample.restrict_tests(expression, rows=rows, values=values)

    def mark_unknown(self, expression: str, *, canary: bool) -> None:
        self._pool.unknown.add((expression, canary))
        super().mark_unknown(expression, canary=canary)
        for sample in filter(None, (self._pool.rows, self._pool.latest)):
            sample.mark_unknown(expression, canary=canary)

    def where(self, expression: str, value: int) -> Sample:
        return Subsample(self._pool, (expression, value))

    def _drawn(self, rates: Rates) -> Flags:
        """Return a mask of the pool's rows that are in the scope, and in the sample with these rates."""
        rows = self._pool.rows
        drawn: Flags = rows.known_values("lot") < np.where(rows.rows.canary, rates[1], rates[0])
        return drawn & (rows.known_values(self._scope[0]) == self._scope[1]) if self._scope else drawn


def _higher(one: Rates, other: Rates) -> Rates:
    return max(one[0], other[0]), max(one[1], other[1])
