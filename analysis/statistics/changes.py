"""Finds the period in which the difference between the versions changed, as when a harm began or a fault was fixed."""

from typing import Literal, NamedTuple

import numpy as np

from canaryloop.analysis.statistics.arrays import Floats
from canaryloop.analysis.statistics.design import Periods
from canaryloop.analysis.statistics.evidence import Numbers

# A harm is looked for from every so many canary rows on, or from the next period.
_ROWS_PER_START = 20
# The starts after n canary rows together have (1 + n / _EARLY_ROWS) ** -_DECAY of the weight. It falls so slowly that
# a start after a week needs little more evidence than one after an hour.
_EARLY_ROWS = 200
_DECAY = 0.25
SCREEN_SLACK = 1.3
"""The test from a start weighs users afresh, and may find this much more evidence than the periods' totals show."""
_MOST_STARTS = 3
# Starts whose spans hold information within this factor of each other tell the same story.
_SAME_SPAN = 3
# Unless a harm has grown by this many standard errors since a start, the test of the whole span finds it sooner.
CHANGE_ERRORS = 3


Spread = Literal["rate", "proportional", "fixed"]
"""How a row's variance follows its mean: as a rate's does, as its square, or not at all."""


class Start(NamedTuple):
    """A period from which a late harm is tested."""

    period: int
    weight: float
    """The start's share of the chance of a wrong rollback. The weights are fixed ahead, and add up to one at most."""


def suspect_starts(
    harm: Periods, row_variance: float, alpha: float, spread: Spread, rows_before: int = 0
) -> list[Start]:
    """Return the few starts from which a test might prove a harm, the likeliest first. More is worse in `harm`.

    This only spares work. Each start's own test decides, and holds its error rate however the start was picked.
    `rows_before` is the number of the canary's rows before the first period.
    """
    information, scores = _from_each(harm.information), _from_each(harm.scores)
    part = information / information[0]
    # One or two events, or one costly session, make a short span look harmed unless its variance rises with them.
    level = _from_each(harm.totals[1]) / np.maximum(_from_each(harm.mass[1]), 1e-12)
    usual = max(harm.totals.sum() / harm.mass.sum(), 1e-12)
    risen = {"rate": level * (1 - level), "proportional": row_variance * (level / usual) ** 2, "fixed": 0 * level}
    variance = np.maximum(row_variance, risen[spread])
    # A short span holds few of each user's rows.
    factor = harm.independent_factor / part + max(harm.variance_factor - harm.independent_factor, 0)
    differences, variance = scores / information, np.maximum(variance * factor, 1e-300)
    weights = start_weights(harm.canary_rows, rows_before)
    with np.errstate(divide="ignore", invalid="ignore"):
        squares, needed = np.maximum(differences, 0) ** 2, -np.log(weights * alpha)
        rises = differences - (scores[0] - scores) / (information[0] - information)
        suspect = SCREEN_SLACK * squares / variance / 2 > needed
        suspect &= rises > CHANGE_ERRORS * np.sqrt(variance / (1 - part))
        # How well a change at each start explains the differences.
        fit = np.where(suspect, rises**2 * part * (1 - part), 0)
    starts: list[Start] = []
    while len(starts) < _MOST_STARTS and fit[period := int(fit.argmax())] > 0:
        starts.append(Start(period, float(weights[period])))
        fit[np.abs(np.log(part / part[period])) < np.log(_SAME_SPAN)] = 0
    return starts


def start_weights(canary_rows: Floats, rows_before: int = 0) -> Floats:
    """Return each period's weight as a start. The first has none, since the usual test begins there."""
    before = (rows_before + np.cumsum(canary_rows) - canary_rows) // _ROWS_PER_START * _ROWS_PER_START
    later = (1 + before / _EARLY_ROWS) ** -_DECAY
    return np.abs(np.diff(later, prepend=later[0]))


def period_of_fix(coverage: Periods) -> int | None:
    """Return the period from which a gap between the versions' shares of rows with a field has clearly closed."""
    information, scores = np.cumsum(coverage.information), np.cumsum(coverage.scores)
    last = int((scores**2 / information).argmax())
    if last == information.size - 1:
        return None
    rest = information[-1] - information[last]
    gap_before, gap_after = abs(scores[last] / information[last]), abs((scores[-1] - scores[last]) / rest)
    share = coverage.totals[:, : last + 1].sum() / coverage.mass[:, : last + 1].sum()
    error = np.sqrt(max(share * (1 - share), 0) * coverage.variance_factor * information[-1] / rest)
    return last + 1 if gap_after + 2 * error < gap_before / 2 else None


def _from_each(values: Floats) -> Numbers:
    """Return the total from each period to the last."""
    return np.cumsum(values[::-1])[::-1]
