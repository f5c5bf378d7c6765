"""Tests whether a value differs between control and the canary, with users as the independent units."""

from dataclasses import dataclass
from math import inf, sqrt

import numpy as np
from scipy.optimize import minimize_scalar

from canaryloop.analysis.statistics.arrays import Flags, Floats, Indexes

# Below this many standard errors nothing is ever named, so the exact tail is not worth its time.
_WORTH_REFINING = 1.5
_NEGLIGIBLE = 1e-9


@dataclass(frozen=True)
class Contrast:
    """The canary's mean less control's, within periods."""

    difference: float = 0
    error: float = inf
    """The larger of the standard errors that are expected by chance and observed between users."""
    strength: float = 0
    """The evidence of a difference in its direction, as a normal deviate that is not negative."""


@dataclass(frozen=True)
class Design:
    """Says of each row whose it is, which side and period it is in, and how much it weighs."""

    user: Indexes
    canary: Flags
    period: Indexes
    weight: Floats

    def contrast(self, values: Floats, rows: Indexes) -> Contrast:
        """Compare the sides on some rows. `values` has an entry for every row of the design."""
        period, canary, weight = self.period[rows], self.canary[rows], self.weight[rows]
        total = np.maximum(np.bincount(period, weight), _NEGLIGIBLE)
        share = (np.bincount(period, weight * canary) / total)[period]
        mixed = (share > _NEGLIGIBLE) & (share < 1 - _NEGLIGIBLE)
        if not mixed.any():
            return Contrast()
        rows, period, canary, weight, share = rows[mixed], period[mixed], canary[mixed], weight[mixed], share[mixed]
        own = values[rows]
        if np.ptp(own) <= _NEGLIGIBLE * np.abs(own).max():
            return Contrast(0, 0)
        residual = weight * _centred(own, period, weight)
        information, excess = (weight * share * (1 - share)).sum(), residual[canary].sum()
        difference = excess / information

        # A user who met both sides counts once on each, which can only overstate the variance.
        _, first, cell = np.unique(self.user[rows] * 2 + canary, return_index=True, return_inverse=True)
        leverage = (np.bincount(period, weight**2, total.size) / total**2)[period]
        sums = np.bincount(cell, residual / np.sqrt(np.maximum(1 - leverage, _NEGLIGIBLE)))
        chance = np.bincount(cell, weight * share) / np.bincount(cell, weight)
        observed = np.bincount(cell, (canary - share) * (residual - weight * difference * (canary - share)))
        variance = max((chance * (1 - chance) * sums**2).sum(), (observed**2).sum())
        strength = _strength(abs(excess), np.sign(excess) * sums, chance, canary[first])
        return Contrast(float(difference), float(sqrt(variance) / information), strength)

    def slope(self, values: Floats, on: Floats, rows: Indexes, strata: Indexes | None = None) -> tuple[float, float]:
        """Return how much `values` rise with `on` within each side and stratum, and the standard error of that."""
        group, weight = self.canary[rows] + (0 if strata is None else 2 * strata[rows]), self.weight[rows]
        across, up = _centred(on[rows], group, weight), _centred(values[rows], group, weight)
        spread = (weight * across**2).sum()
        if spread <= _NEGLIGIBLE:
            return 0, inf
        slope = (weight * across * up).sum() / spread
        by_user = np.bincount(self.user[rows], weight * across * (up - slope * across))
        return float(slope), float(sqrt((by_user**2).sum()) / spread)

    def mean(self, values: Floats, rows: Indexes, *, canary: bool) -> float:
        """Return one side's weighted mean on some rows, or 0 if it has none of them."""
        own = rows[self.canary[rows] == canary]
        return float(np.average(values[own], weights=self.weight[own])) if own.size else 0

    def canary_weight(self, rows: Indexes) -> float:
        return float(self.weight[rows[self.canary[rows]]].sum())


def _centred(values: Floats, group: Indexes, weight: Floats) -> Floats:
    means = np.bincount(group, weight * values) / np.maximum(np.bincount(group, weight), _NEGLIGIBLE)
    centred: Floats = values - means[group]
    return centred


def _strength(excess: float, sums: Floats, chance: Floats, canary: Flags) -> float:
    """Return how unlikely the canary's excess is if each user fell to it by chance, as a normal deviate.

    This is the saddlepoint approximation, since the normal one is far off for rare events on a small canary. The user
    who adds most to the excess is left out, so that no one user makes a cause.
    """
    added = (canary - chance) * sums
    heaviest = added.argmax()
    excess -= added[heaviest]
    sums, chance = np.delete(sums, heaviest), np.delete(chance, heaviest)
    deviation = sqrt((chance * (1 - chance) * sums**2).sum())
    if excess <= 0 or deviation <= _NEGLIGIBLE:
        return 0
    excess, sums = excess / deviation, sums / deviation
    if excess < _WORTH_REFINING:
        return float(excess)
    off, on, target = np.log1p(-chance), np.log(chance), excess + (chance * sums).sum()

    def log_bound(tilt: float) -> float:
        return float(np.logaddexp(off, on + tilt * sums).sum() - tilt * target)

    least = minimize_scalar(log_bound, bounds=(0, 2 * excess), method="bounded", options={"xatol": 0.05})
    return sqrt(max(0, -2 * least.fun))
