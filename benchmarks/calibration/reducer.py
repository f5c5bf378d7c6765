"""Computes the product's `Sums` at many looks, in compiled loops. The tests hold the result equal to `Design`'s.

One rule is left out, that a version's long pause is not tested, since no world here has such a pause.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit

from benchmarks.calibration.traffic import Table
from canaryloop.analysis.statistics.arrays import Flags, Floats, Indexes
from canaryloop.analysis.statistics.bounds import FEWEST_USERS
from canaryloop.analysis.statistics.design import ROWS_PER_PERIOD, USER_CORRELATION, Periods, Sums
from canaryloop.analysis.statistics.rows import BUCKET_SECONDS

_compiled = njit(cache=True, error_model="numpy", fastmath={"reassoc", "contract"})


class Reducer:
    """Reduces one table to sums at many looks. The methods take looks in order, and only `testable` ones."""

    def __init__(self, table: Table) -> None:
        self.table = table
        buckets = int(max(table.bucket[-1] + 1, table.counted_until[-1] // BUCKET_SECONDS))
        sizes = np.bincount(table.bucket * 2 + table.canary, minlength=2 * buckets)
        # A cell is one version's rows in one bucket. Cell c is the rows from starts[c] to starts[c + 1].
        starts = np.concatenate([[0], np.cumsum(sizes)])
        present = sizes.reshape(-1, 2) > 0
        first = int(present.argmax(axis=0).max())
        latest = np.maximum.accumulate(np.where(present, np.arange(1, buckets + 1)[:, None], 0)).min(axis=1)
        self._ends = np.concatenate([[0], latest])[table.counted_until // BUCKET_SECONDS] - first
        self._starts = starts[2 * first :].astype(np.uint32)
        self._user = table.user.astype(np.uint32)
        enough = _row_with_enough_users(self._user, table.canary, starts[2 * first], FEWEST_USERS)
        self.testable: Flags = self._starts[2 * np.maximum(self._ends, 0)] > enough

    def sums(
        self,
        column: str,
        looks: Indexes,
        correlation: float = USER_CORRELATION,
        *,
        caps: Floats | None = None,
        variance: bool = True,
        cut_at: Floats | None = None,
        above: tuple[Floats, Floats] | None = None,
    ) -> tuple[Sums, "PeriodTotals"]:
        """Return a column's sums and its totals by period, at each look.

        `cut_at` caps the canary's values. With `above`, a value is whether it exceeds its version's level. With `caps`,
        users are capped and not discounted. Without `variance`, which is most of the work, the fields on the
        difference's variance are NaN.
        """
        levels = np.full((looks.size, 2), np.inf)
        if above:
            levels[:, 0], levels[:, 1] = above
        elif cut_at is not None:
            levels[:, 1] = cut_at
        rows = (self._user, self._starts, self._ends[looks], self.table.columns[column])
        settings = (*_weighing(looks, correlation, caps), ROWS_PER_PERIOD, USER_CORRELATION)
        fields, periods = _sums(*rows, levels, bool(above), variance, *settings)
        return Sums(*fields[:6]), PeriodTotals(periods, fields[5], fields[6])

    def tail(self, looks: Indexes, tail: float, margin: float, caps: Floats | None = None) -> tuple[Floats, Floats]:
        """Return control's latency with the share `tail` above it, and the canary's share past that and a margin."""
        settings = (tail, margin, *_weighing(looks, USER_CORRELATION, caps), ROWS_PER_PERIOD)
        level, past = _tail(self._user, self._starts, self._ends[looks], *self._slowest_first, *settings)
        return level, past

    def canary_rows(self, looks: Indexes) -> Indexes:
        """Return how many of the canary's rows are tested at each look."""
        return np.concatenate([[0], np.cumsum(np.diff(self._starts)[1::2])])[self._ends[looks]]

    @cached_property
    def _slowest_first(self) -> tuple[np.ndarray, ...]:
        table = self.table
        # Latencies fit 32 bits, whose order is that of integers. Sorting them with their row is quicker than argsort.
        bits = table.columns["latency_p95"].astype(np.float32).view(np.int32).astype(np.int64)
        order = np.sort(bits << 32 | np.arange(bits.size))[::-1] & 0xFFFFFFFF
        cell = table.bucket * 2 + table.canary - 2 * table.bucket[self._starts[0]]
        return table.columns["latency_p95"][order], self._user[order], cell[order]


@dataclass(frozen=True)
class PeriodTotals:
    """The product's `Periods` at many looks."""

    table: Floats
    """By look: control's mass, the canary's, their two totals and the canary's rows, each by period and then zeros."""
    variance_factor: Floats
    independent_factor: Floats

    def at(self, place: int) -> Periods:
        table = self.table[place][:, self.table[place, 4] > 0]
        return Periods(table[:2], table[2:4], table[4], self.variance_factor[place], self.independent_factor[place])

    def has_late_rise(self, sign: int, least_harm: Floats, least_rise: Floats) -> Flags:
        """Return, by look, whether some late span has both a harm and a rise since the span before it.

        Each is squared and divided by its variance factor, were rows independent, and must pass the least given.
        """
        return _has_late_rise(self.table, self.independent_factor, sign, least_harm, least_rise)


def _weighing(looks: Indexes, correlation: float, caps: Floats | None) -> tuple[float, Floats]:
    return (correlation, np.full(looks.size, np.inf)) if caps is None else (0.0, caps.astype(float))


@_compiled
def _has_late_rise(table, independent_factor, sign, least_harm, least_rise):
    found = np.zeros(table.shape[0], np.bool_)
    for look in range(found.size):
        control, canary, on_control, on_canary = table[look, :4, : np.count_nonzero(table[look, 4])]
        scores = np.cumsum((sign * (on_canary * control - on_control * canary) / (control + canary))[::-1])
        information = np.cumsum((control * canary / (control + canary))[::-1])
        for later in range(scores.size - 1):
            part, harm = information[later] / information[-1], scores[later] / information[later]
            rise = harm - (scores[-1] - scores[later]) / (information[-1] - information[later])
            factor = independent_factor[look] / part
            if harm > 0 and rise > 0 and harm**2 > least_harm[look] * factor:
                found[look] |= rise**2 > least_rise[look] * factor / (1 - part)
    return found


@_compiled
def _row_with_enough_users(user, canary, start, fewest):
    seen, users = np.zeros((user.max() + 1, 2), np.bool_), np.zeros(2, np.intp)
    for row in range(start, user.size):
        arm = int(canary[row])
        users[arm] += not seen[user[row], arm]
        seen[user[row], arm] = True
        if users.min() >= fewest:
            return row
    return user.size


@_compiled
def _reweigh(user, start, stop, counts, weight, correlation, cap):
    for row in range(start, stop):
        weight[user[row]] = 1 / (1 + correlation * counts[user[row]])
        counts[user[row]] += 1
    if cap < np.inf:
        for person in range(counts.size):
            weight[person] = min(1.0, cap / max(counts[person], 1.0))


@_compiled
def _periods(starts, buckets, least):
    period = np.empty(buckets, np.intp)
    number = control = canary = opened = 0
    for bucket in range(buckets):
        period[bucket] = number
        control += int(starts[2 * bucket + 1]) - int(starts[2 * bucket])
        canary += int(starts[2 * bucket + 2]) - int(starts[2 * bucket + 1])
        if control >= least and canary >= least:
            number, control, canary, opened = number + 1, 0, 0, bucket + 1
    period[opened:] = max(number - 1, 0)
    return period


@_compiled
def _by_period(cells, period):
    """Return the cells' totals by period, for control and for the canary."""
    totals = np.zeros((2, period[-1] + 1))
    for cell in range(cells.size):
        totals[cell & 1, period[cell >> 1]] += cells[cell]
    return totals


@_compiled
def _contrasts(mass):
    """Return what a row's weight is multiplied by, for each version in each period."""
    share = mass[1] / (mass[0] + mass[1])
    return np.stack((-share, 1 - share)) / np.sum(mass[0] * share)


@_compiled
def _sums(user, starts, ends, values, levels, indicator, variance, correlation, caps, least, floor_correlation):
    people = user.max() + 1
    counts, weight, counted = np.zeros(people), np.zeros(people), starts[0]
    fields, periods = np.full((7, ends.size), np.nan), np.zeros((ends.size, 5, starts.size // 2))
    for look, buckets in enumerate(ends):
        _reweigh(user, counted, starts[2 * buckets], counts, weight, correlation, caps[look])
        counted = starts[2 * buckets]
        cell_mass, cell_total, cell_squares = np.empty((3, 2 * buckets))
        squares = 0.0
        for cell in range(2 * buckets):
            level, weights, weighted, weight_squares = levels[look, cell & 1], 0.0, 0.0, 0.0
            for row in range(starts[cell], starts[cell + 1]):
                value = np.float64(values[row] > level) if indicator else min(values[row], level)
                weights += weight[user[row]]
                weight_squares += weight[user[row]] ** 2
                weighted += weight[user[row]] * value
                squares += weight[user[row]] * value * value
            cell_mass[cell], cell_total[cell], cell_squares[cell] = weights, weighted, weight_squares
        period = _periods(starts, buckets, least)
        mass, total = _by_period(cell_mass, period), _by_period(cell_total, period)
        contrast, mean = _contrasts(mass), total.sum() / mass.sum()
        fields[0, look] = -np.sum(contrast[0] * total[0])
        fields[1, look] = np.sum(contrast * total)
        fields[2, look] = mean
        fields[3, look] = max(squares / mass.sum() - mean**2, 0.0)
        fields[6, look] = np.sum(contrast**2 * _by_period(cell_squares, period))
        periods[look, :2, : period[-1] + 1], periods[look, 2:4, : period[-1] + 1] = mass, total
        periods[look, 4, : period[-1] + 1] = _by_period(np.diff(starts[: 2 * buckets + 1]).astype(np.float64), period)[
            1
        ]
        if not variance:
            continue
        means, by_user = (total[0] + total[1]) / (mass[0] + mass[1]), np.zeros((people, 3))
        for cell in range(2 * buckets):
            level, factor = levels[look, cell & 1], contrast[cell & 1, period[cell >> 1]]
            usual = means[period[cell >> 1]]
            for row in range(starts[cell], starts[cell + 1]):
                value = np.float64(values[row] > level) if indicator else min(values[row], level)
                by_user[user[row], 0] += factor * (value - usual)
                by_user[user[row], 1] += factor
                by_user[user[row], 2] += factor * factor
        observed = expected = 0.0
        for person in range(people):
            score, together, apart = by_user[person, 0], by_user[person, 1], by_user[person, 2]
            observed += (weight[person] * score) ** 2
            expected += weight[person] ** 2 * ((1 - floor_correlation) * apart + floor_correlation * together**2)
        fields[4, look], fields[5, look] = observed, expected
    return fields, periods


@_compiled
def _tail(user, starts, ends, slowest, their_user, their_cell, tail, margin, correlation, caps, least):
    people = user.max() + 1
    counts, weight, counted = np.zeros(people), np.zeros(people), starts[0]
    found = np.zeros((2, ends.size))
    for look, buckets in enumerate(ends):
        _reweigh(user, counted, starts[2 * buckets], counts, weight, correlation, caps[look])
        counted = starts[2 * buckets]
        cell_mass = np.empty(2 * buckets)
        for cell in range(2 * buckets):
            weights = 0.0
            for row in range(starts[cell], starts[cell + 1]):
                weights += weight[user[row]]
            cell_mass[cell] = weights
        period = _periods(starts, buckets, least)
        contrast = _contrasts(_by_period(cell_mass, period))
        # The last place is for the rows that do not count at this look.
        of_cell = np.zeros((2, 2 * buckets + 1))
        for cell in range(2 * buckets):
            of_cell[cell & 1, cell] = abs(contrast[cell & 1, period[cell >> 1]])
        rank, above = -1, 0.0
        while above <= tail + 1e-9:
            rank += 1
            above += weight[their_user[rank]] * of_cell[0, min(max(their_cell[rank], -1), 2 * buckets)]
        level, rank, above = slowest[rank], 0, 0.0
        while slowest[rank] > level + margin * level:
            above += weight[their_user[rank]] * of_cell[1, min(max(their_cell[rank], -1), 2 * buckets)]
            rank += 1
        found[0, look], found[1, look] = level, above
    return found
