"""Finds when the usual tests would first raise an alarm, on the same traffic and at the same looks.

Each alarms only on harm, and not before both versions have as many users as the product asks for.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numba import njit
from scipy.special import ndtri, stdtr

from benchmarks.calibration.traffic import LOOKS, Table, Traffic
from benchmarks.calibration.worlds import ALPHA, MARGINS
from canaryloop.analysis.statistics.arrays import Flags, Floats
from canaryloop.analysis.statistics.bounds import FEWEST_USERS

ONE_SIDED = ALPHA / len(MARGINS)
GBSTATS_SETTINGS = list(product(("absolute", "relative"), (1_250, 2_500, 5_000, 10_000, 20_000, 40_000, 80_000)))
"""The type of difference, and the tuning parameter."""
GBSTATS_DEFAULT = GBSTATS_SETTINGS.index(("relative", 5_000))

KAYENTA_CONFIDENCE = 0.98
KAYENTA_TOLERANCE = 0.25
KAYENTA_FEWEST_POINTS = 10


@dataclass(frozen=True)
class Alarms:
    """The first look at which each peer raises an alarm, or LOOKS where it never does."""

    gbstats: tuple[int, ...]
    """For each of GBSTATS_SETTINGS."""
    t_test: int
    kayenta: int


class Ratios:
    """A metric as a ratio of users' totals to their numbers of rows. The arrays are by version, then look."""

    def __init__(self, table: Table, guard: str) -> None:
        self.totals = _user_totals(table.user, table.canary, table.columns[guard], table.counts)
        self.users, values, squares, rows, row_squares, products = self.totals
        self.enough: Flags = self.users.min(axis=0) >= FEWEST_USERS
        self.means = values / rows
        residuals = squares - 2 * self.means * products + self.means**2 * row_squares
        self.variances = residuals / rows**2 * self.users / (self.users - 1)

    def gbstats_bounds(self, kind: str, tuning: float) -> tuple[Floats, Floats]:
        """Return the estimate and half-width of gbstats' SequentialTwoSidedTTest, or NaN where it gives no answer."""
        (control, canary), alpha, users = self.means, 2 * ONE_SIDED, self.users.sum(axis=0)
        estimate, variance = canary - control, self.variances.sum(axis=0)
        if kind == "relative":
            estimate = estimate / control
            variance = self.variances[1] / control**2 + self.variances[0] * canary**2 / control**4
        gain = users * (np.log1p(-2 * np.log(alpha)) - 2 * np.log(alpha)) / tuning
        width = np.sqrt(variance * (1 + 1 / gain) * np.log((1 + gain) / alpha**2))
        return estimate, np.where(self.variances.min(axis=0) > 0, width, np.nan)

    def welch_p_value(self, sign: int) -> Floats:
        variance = self.variances.sum(axis=0)
        freedom = variance**2 / np.sum(self.variances**2 / (self.users - 1), axis=0)
        return stdtr(freedom, -sign * (self.means[1] - self.means[0]) / np.sqrt(variance))


def table_of(traffic: Traffic, guard: str) -> Table:
    return traffic.turns if guard == "latency_p95" else traffic.sessions


@np.errstate(divide="ignore", invalid="ignore")
def alarms(traffic: Traffic) -> Alarms:
    gbstats, t_test, kayenta = np.zeros((len(GBSTATS_SETTINGS), LOOKS), bool), np.zeros(LOOKS, bool), LOOKS
    for guard in MARGINS:
        table, sign = table_of(traffic, guard), -1 if guard == "completion" else 1
        ratios = Ratios(table, guard)
        for number, setting in enumerate(GBSTATS_SETTINGS):
            estimate, width = ratios.gbstats_bounds(*setting)
            gbstats[number] |= ratios.enough & (sign * estimate > width)
        t_test |= ratios.enough & (ratios.welch_p_value(sign) < ONE_SIDED)
        series = sign * _series(table.canary, table.baseline, table.columns[guard], table.counts)
        kayenta = _kayenta(series, guard, ratios.enough & (np.arange(LOOKS) < kayenta), kayenta)
    return Alarms(tuple(map(_first, gbstats)), _first(t_test), kayenta)


def kayenta_fails(baseline: Floats, canary: Floats) -> bool:
    """Return whether Mann-Whitney's lower bound on the Hodges-Lehmann shift is past Kayenta's tolerance."""
    pairs, points = baseline.size * canary.size, baseline.size + canary.size
    ties = sum(np.sum(counts**3 - counts) for _, counts in (np.unique_counts(each) for each in (baseline, canary)))
    spread = np.sqrt(pairs / 12 * (points + 1 - ties / (points * (points - 1))))
    rank = int(np.ceil(pairs / 2 - 0.5 - ndtri((1 + KAYENTA_CONFIDENCE) / 2) * spread)) - 1
    shifts = np.subtract.outer(canary, baseline).ravel()
    if np.count_nonzero(shifts <= 0) > rank:
        return False
    return bool(np.partition(shifts, rank)[rank] > KAYENTA_TOLERANCE * abs(np.median(shifts)))


def _kayenta(series: Floats, guard: str, wanted: Flags, otherwise: int) -> int:
    """Return the first wanted look at which Kayenta fails a series in which more is worse, or else `otherwise`.

    The margin serves as Kayenta's allowed effect size, which is on the means.
    """
    known = ~np.isnan(series)
    points = np.cumsum(known, axis=1)
    baseline, canary = np.nancumsum(series, axis=1) / points
    allowed = MARGINS[guard] * (1 if guard in ("completion", "handoff") else baseline)
    for look in np.flatnonzero(wanted & (points.min(axis=0) >= KAYENTA_FEWEST_POINTS) & (canary - baseline >= allowed)):
        if kayenta_fails(*(each[: look + 1][~np.isnan(each[: look + 1])] for each in series)):
            return int(look)
    return otherwise


def _first(alarmed: Flags) -> int:
    return int(alarmed.argmax()) if alarmed.any() else LOOKS


@njit(cache=True)
def _user_totals(user, canary, values, counts):
    """Return the count of users, then their sums of value, its square, rows, their square, value times rows."""
    by_user, running = np.zeros((user.max() + 1, 2, 2)), np.zeros((6, 2))
    totals, start = np.zeros((6, 2, counts.size)), 0
    for look, stop in enumerate(counts):
        for row in range(start, stop):
            arm, value = int(canary[row]), values[row]
            total, rows = by_user[user[row], arm, 0], by_user[user[row], arm, 1]
            running[0, arm] += rows == 0
            running[1, arm] += value
            running[2, arm] += value * (2 * total + value)
            running[3, arm] += 1
            running[4, arm] += 2 * rows + 1
            running[5, arm] += total + value * (rows + 1)
            by_user[user[row], arm, 0], by_user[user[row], arm, 1] = total + value, rows + 1
        totals[:, :, look], start = running, stop
    return totals


@njit(cache=True)
def _series(canary, baseline, values, counts):
    """Return the baseline's and the canary's mean between each look and the one before, or NaN with no rows."""
    totals, rows, start = np.zeros((2, counts.size)), np.zeros((2, counts.size)), 0
    for look, stop in enumerate(counts):
        for row in range(start, stop):
            if canary[row] or baseline[row]:
                totals[int(canary[row]), look] += values[row]
                rows[int(canary[row]), look] += 1
        start = stop
    return totals / rows
