"""Reads a rollout at every look. The sums come from the reducer, and every test and warning is the product's own."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from benchmarks.calibration import product
from benchmarks.calibration.reducer import PeriodTotals, Reducer
from benchmarks.calibration.traffic import LOOKS, Traffic
from benchmarks.calibration.worlds import ALPHA, MARGINS
from canaryloop.analysis.comparison.guard_tests import spread_of
from canaryloop.analysis.metrics.definitions import Metric, metric_named
from canaryloop.analysis.statistics import checks
from canaryloop.analysis.statistics.arrays import Flags, Floats, Indexes
from canaryloop.analysis.statistics.bounds import Risk, mean_sides, runaway_cost, tail_sides, watch_side
from canaryloop.analysis.statistics.changes import CHANGE_ERRORS, SCREEN_SLACK, suspect_starts
from canaryloop.analysis.statistics.design import Sums, promotion_cap
from canaryloop.analysis.statistics.evidence import Numbers, Side
from canaryloop.analysis.statistics.rows import Rows

_RISK = Risk.shared(ALPHA, len(MARGINS))
# Looks are taken this many at a time, so that little is worked out past a rollback.
_BLOCK = 40
# No start in these worlds has more of the weight than this.
_HEAVIEST_START = 0.1
_RUNAWAY_ROOM = 1.5


@dataclass(frozen=True)
class Ending:
    """The first look with each verdict, or LOOKS for never. A promotion counts only before any rollback."""

    rollback: int
    promotion: int


class MeanGuard:
    """Finds the looks at which a guard on a mean proves harm or safety."""

    def __init__(self, key: str, reducer: Reducer, traffic: Traffic) -> None:
        self._metric, self._reducer, self._traffic = metric_named(key), reducer, traffic
        self._margin = product.GUARDS[key].margin

    def harmed(self, looks: Indexes) -> Indexes:
        looks = looks[self._reducer.testable[looks]]
        sums, periods = self.sums(looks, variance=False)
        margin = self._margin.at(sums.control)
        past = sums.difference > margin
        # Runaway costs, which the product cuts first, can make the variance look several times what it finds.
        variance = sums.pooled_variance / (_RUNAWAY_ROOM if self._metric.relative_margin else 1)
        wanted = past | _may_be_late(periods, variance, -1 if self._metric.better == "higher" else 1)
        if not wanted.any():
            return looks[wanted]
        ceiling = runaway_cost(sums.control, margin)[wanted] if self._metric.relative_margin else None
        cut, periods = self.sums(looks[wanted], cut_at=ceiling)
        rollback, _ = mean_sides(cut, margin[wanted], _RISK, share=self._metric.is_rate)
        proven = past[wanted] & _proves(rollback, cut.difference)
        return _with_late_harms(self._traffic, self._metric, looks[wanted], proven, cut, periods)

    def safe(self, looks: Indexes) -> Indexes:
        """Return the looks that pass the test that promotes. The product may still hold some for its estimates."""
        looks = looks[self._reducer.testable[looks]]
        sums, _ = self.sums(looks, caps=promotion_cap(self._metric.full_rows, self._reducer.canary_rows(looks)))
        margin = self._margin.at(sums.control)
        _, promotion = mean_sides(sums, margin, _RISK, share=self._metric.is_rate)
        return looks[_proves(promotion, margin - sums.difference)]

    def sums(self, looks: Indexes, **options: object) -> tuple[Sums, PeriodTotals]:
        sums, periods = self._reducer.sums(self._metric.key, looks, self._metric.correlation, **options)
        return sums.mirrored() if self._metric.better == "higher" else sums, periods


class TailGuard:
    """Finds the looks at which a guard on a quantile proves harm or safety."""

    def __init__(self, key: str, reducer: Reducer, traffic: Traffic) -> None:
        self._metric, self._reducer, self._traffic = metric_named(key), reducer, traffic
        self._key, self._margin, self._tail = key, MARGINS[key], 1 - self._metric.quantile

    def harmed(self, looks: Indexes) -> Indexes:
        looks = looks[self._reducer.testable[looks]]
        level, past_margin = self._reducer.tail(looks, self._tail, self._margin)
        past = past_margin > self._tail + 1e-9
        slow, periods = self._reducer.sums(self._key, looks, above=(level, level), variance=False)
        wanted = past | _may_be_late(periods, slow.pooled_variance, 1)
        if not wanted.any():
            return looks[wanted]
        slow, periods = self._reducer.sums(self._key, looks[wanted], above=(level[wanted], level[wanted]))
        rollback, _ = tail_sides(slow, slow, self._tail, _RISK)
        proven = past[wanted] & _proves(rollback, slow.canary - self._tail)
        return _with_late_harms(self._traffic, self._metric, looks[wanted], proven, slow, periods)

    def safe(self, looks: Indexes) -> Indexes:
        """Return the looks that pass the test that promotes. The product may still hold some for its estimates."""
        looks = looks[self._reducer.testable[looks]]
        caps = promotion_cap(self._metric.full_rows, self._reducer.canary_rows(looks))
        level, _ = self._reducer.tail(looks, self._tail, self._margin, caps)
        past_margin, _ = self._reducer.sums(self._key, looks, caps=caps, above=(level, level + self._margin * level))
        _, promotion = tail_sides(past_margin, past_margin, self._tail, _RISK)
        return looks[_proves(promotion, self._tail - past_margin.canary)]


def _may_be_late(periods: PeriodTotals, row_variance: Floats, sign: int) -> Flags:
    """Return a mask of the looks at which the product's screen for a late harm could pass, at its heaviest start."""
    squared_errors = -2 * np.log(_RISK.late * _HEAVIEST_START) / SCREEN_SLACK
    return periods.has_late_rise(sign, squared_errors * row_variance, CHANGE_ERRORS**2 * row_variance)


def _with_late_harms(
    traffic: Traffic, metric: Metric, looks: Indexes, proven: Flags, sums: Sums, periods: PeriodTotals
) -> Indexes:
    """Return the proven looks, and those at which the product itself finds a late harm."""
    may_be_late = _may_be_late(periods, sums.pooled_variance, -1 if metric.better == "higher" else 1)
    for place in np.flatnonzero(may_be_late & ~proven):
        harm = periods.at(place).mirrored() if metric.better == "higher" else periods.at(place)
        if suspect_starts(harm, sums.pooled_variance[place], _RISK.late, spread_of(metric)):
            proven[place] = product.proves_harm(traffic, looks[place], metric.key)
    return looks[proven]


class Watcher:
    """Finds the first rollback and the first promotion of one simulated rollout."""

    def __init__(self, traffic: Traffic) -> None:
        self._traffic = traffic
        self._sessions = Reducer(traffic.sessions)
        self.guards = {
            key: TailGuard(key, Reducer(traffic.turns), traffic)
            if key == "latency_p95"
            else MeanGuard(key, self._sessions, traffic)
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
        """Return the looks that promote, among looks that have no rollback."""
        if product.mostly_mixed(self._traffic, looks).all():
            return ()
        looks = self._with_coverage(looks)
        # The order only saves time: the guard that is likeliest to fail goes first.
        for key in sorted(self.guards, key=lambda key: key not in self._traffic.world.harm):
            looks = self.guards[key].safe(looks) if looks.size else looks
        # The cheap checks spare most looks the product's whole analysis.
        return (
            int(look)
            for look in looks
            if not self._handoffs_overdue(look) and product.findings_at(self._traffic, look).verdict == "promote"
        )

    def _with_coverage(self, looks: Indexes) -> Indexes:
        looks = looks[self._sessions.testable[looks]]
        if self._traffic.sessions.columns["declared"].all():
            return looks
        sums, _ = self._sessions.sums("declared", looks)
        with np.errstate(divide="ignore", invalid="ignore"):
            return looks[~_proves(watch_side(sums, checks.COVERAGE_ALPHA), np.abs(sums.difference))]

    def _handoffs_overdue(self, look: int) -> bool:
        table = self._traffic.sessions
        so_far = slice(table.counts[look])
        rows = Rows(table.user[so_far], table.bucket[so_far], table.canary[so_far])
        return checks.overdue(rows, table.columns["handoff"][so_far] > 0) >= checks.OVERDUE_HANDOFFS


def _first(looks: Iterable[int]) -> int:
    return next(iter(looks), LOOKS)


def _proves(side: Side, effect: Numbers) -> Numbers:
    """Return whether an estimate is proof. This equals `effect > side.radius()`, and is cheaper."""
    return side.log_evidence(effect) > -np.log(side.alpha)
