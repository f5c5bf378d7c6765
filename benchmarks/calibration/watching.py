"""Reads a rollout at every look. The sums come from the reducer, and every test and warning is the product's own."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from benchmarks.calibration import product
from benchmarks.calibration.reducer import Reducer
from benchmarks.calibration.traffic import LOOKS, Traffic
from benchmarks.calibration.worlds import ALPHA, MARGINS
from canaryloop.analysis.metrics import metric_named
from canaryloop.analysis.statistics import checks
from canaryloop.analysis.statistics.arrays import Floats, Indexes
from canaryloop.analysis.statistics.bounds import Risk, cost_margin, mean_sides, runaway_cost, tail_sides, watch_side
from canaryloop.analysis.statistics.design import Sums
from canaryloop.analysis.statistics.rows import Rows

_RISK = Risk.shared(ALPHA, len(MARGINS))
# Looks are taken this many at a time, so that little is worked out past a rollback.
_BLOCK = 40


@dataclass(frozen=True)
class Ending:
    """The first look with each verdict, or LOOKS for never. A promotion counts only before any rollback."""

    rollback: int
    promotion: int


class MeanGuard:
    def __init__(self, key: str, reducer: Reducer) -> None:
        self._metric, self._reducer = metric_named(key), reducer

    def harmed(self, looks: Indexes) -> Indexes:
        looks = looks[self._reducer.testable[looks]]
        sums = self.sums(looks, variance=False)
        margin = self._margin(sums)
        past = sums.difference > margin
        if not past.any():
            return looks[past]
        ceiling = runaway_cost(sums.control, margin)[past] if self._metric.relative_margin else None
        cut = self.sums(looks[past], cut_at=ceiling)
        rollback, _ = mean_sides(cut, margin[past], _RISK, share=self._metric.unit == "share")
        return looks[past][rollback.proves(cut.difference)]

    def safe(self, looks: Indexes) -> Indexes:
        looks = looks[self._reducer.testable[looks]]
        sums = self.sums(looks, self._metric.promotion_correlation)
        margin = self._margin(sums)
        _, promotion = mean_sides(sums, margin, _RISK, share=self._metric.unit == "share")
        looks = looks[promotion.proves(margin - sums.difference)]
        if self._metric.promotion_correlation is None:
            return looks
        shown = self.sums(looks, variance=False)
        return looks[shown.difference <= self._margin(shown)]

    def sums(self, looks: Indexes, correlation: float | None = None, **options: object) -> Sums:
        correlation = self._metric.correlation if correlation is None else correlation
        sums = self._reducer.sums(self._metric.key, looks, correlation, **options)
        return sums.mirrored() if self._metric.better == "higher" else sums

    def _margin(self, sums: Sums) -> Floats:
        margin = MARGINS[self._metric.key]
        return cost_margin(margin, sums.control) if self._metric.relative_margin else np.full_like(sums.control, margin)


class TailGuard:
    def __init__(self, key: str, reducer: Reducer) -> None:
        self._key, self._reducer, self._margin, self._tail = key, reducer, MARGINS[key], 1 - metric_named(key).quantile

    def harmed(self, looks: Indexes) -> Indexes:
        looks = looks[self._reducer.testable[looks]]
        level, past_margin = self._reducer.tail(looks, self._tail, self._margin)
        past = past_margin > self._tail + 1e-9
        if not past.any():
            return looks[past]
        slow = self._reducer.sums(self._key, looks[past], above=(level[past], level[past]))
        rollback, _ = tail_sides(slow, slow, self._tail, _RISK)
        return looks[past][rollback.proves(slow.canary - self._tail)]

    def safe(self, looks: Indexes) -> Indexes:
        looks = looks[self._reducer.testable[looks]]
        level, _ = self._reducer.tail(looks, self._tail, self._margin)
        past_margin = self._reducer.sums(self._key, looks, above=(level, level + self._margin * level))
        _, promotion = tail_sides(past_margin, past_margin, self._tail, _RISK)
        return looks[promotion.proves(self._tail - past_margin.canary)]


class Watcher:
    def __init__(self, traffic: Traffic) -> None:
        self._traffic = traffic
        self._sessions = Reducer(traffic.sessions)
        self.guards = {
            key: TailGuard(key, Reducer(traffic.turns)) if key == "latency_p95" else MeanGuard(key, self._sessions)
            for key in MARGINS
        }

    def ending(self) -> Ending:
        promotion = LOOKS
        for looks in np.split(np.arange(LOOKS), LOOKS // _BLOCK):
            rollback = _first(self.rollbacks(looks))
            if promotion == LOOKS:
                promotion = _first(self.promotions(looks[looks < rollback]))
            if rollback < LOOKS:
                break
        return Ending(rollback, promotion)

    def rollbacks(self, looks: Indexes) -> Iterable[int]:
        harmed = np.unique(np.concatenate([guard.harmed(looks) for guard in self.guards.values()]))
        return (int(look) for look in harmed if not product.ran_apart(self._traffic, look))

    def promotions(self, looks: Indexes) -> Iterable[int]:
        """Among looks that have no rollback."""
        if product.mostly_mixed(self._traffic, looks).all():
            return ()
        looks = self._with_coverage(looks)
        # The order only saves time: the guard that is likeliest to fail goes first.
        for key in sorted(self.guards, key=lambda key: key not in self._traffic.world.harm):
            looks = self.guards[key].safe(looks) if looks.size else looks
        # The cheap checks spare most looks the product's whole list of warnings.
        return (
            int(look)
            for look in looks
            if not self._handoffs_overdue(look)
            and not any(warning.blocks for warning in product.warnings_at(self._traffic, look))
        )

    def _with_coverage(self, looks: Indexes) -> Indexes:
        looks = looks[self._sessions.testable[looks]]
        if self._traffic.sessions.columns["declared"].all():
            return looks
        sums = self._sessions.sums("declared", looks)
        with np.errstate(divide="ignore", invalid="ignore"):
            return looks[~watch_side(sums, checks.COVERAGE_ALPHA).proves(np.abs(sums.difference))]

    def _handoffs_overdue(self, look: int) -> bool:
        table = self._traffic.sessions
        so_far = slice(table.counts[look])
        rows = Rows(table.user[so_far], table.bucket[so_far], table.canary[so_far])
        return checks.overdue_handoffs(rows, table.columns["handoff"][so_far] > 0) >= checks.OVERDUE_HANDOFFS


def _first(looks: Iterable[int]) -> int:
    return next(iter(looks), LOOKS)
