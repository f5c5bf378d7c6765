"""Bounds on a difference. A verdict reads nothing else, so a plot of them cannot disagree with it."""

from dataclasses import dataclass, replace

import numpy as np

from canaryloop.analysis.statistics.design import Design, Floats, Sums
from canaryloop.analysis.statistics.evidence import Numbers, one_sided_radius, two_sided_p_value, two_sided_radius

SMALLEST_COST_MARGIN = 0.0001
# Rounding leaves a trace in the variance of values that are all the same.
_ROUNDING = 1e-12
# Multiples of the data so far, among which to look for the first that would decide.
_GROWTHS = np.geomspace(1.02, 1000, 200)


@dataclass(frozen=True)
class Bounds:
    """Canary minus control, and what is proven of it. An end is infinite where nothing is."""

    difference: float
    lower: float = -np.inf
    upper: float = np.inf
    p_value: float | None = None
    margin: float | None = None
    growth: float | None = None
    """For a guard: how many times the data so far would decide it, if the estimate held. None if over 1,000."""

    def mirrored(self) -> "Bounds":
        return replace(self, difference=0.0 - self.difference, lower=0.0 - self.upper, upper=0.0 - self.lower)


@dataclass(frozen=True)
class Side:
    """One of a guard's two one-sided tests."""

    variance: float
    scale: float
    alpha: float

    def radius(self, growth: Numbers = 1.0) -> Numbers:
        """How far an estimate must lie from a value to rule it out, with `growth` times the data so far."""
        return one_sided_radius(self.variance / growth, self.scale, self.alpha)


@dataclass(frozen=True)
class Risk:
    """The chance of each wrong verdict that one guard may take."""

    rollback: float
    promotion: float

    @classmethod
    def shared(cls, alpha: float, guards: int) -> "Risk":
        """Any guard can roll back, so they split alpha. All must pass to promote, so there each may use all of it."""
        return cls(alpha / guards, alpha)


def mean_sides(harm: Sums, margin: float, risk: Risk, *, share: bool) -> tuple[Side, Side]:
    """The tests that roll back and that promote, on values of which more is worse."""
    if share:
        # A canary on the margin has this variance, even if it has had no event so far.
        rate = np.minimum(harm.control + margin, 1 - margin / 2)
        on_margin = np.maximum(harm.pooled_variance, rate * (1 - rate))
        pooled = np.where(harm.pooled_variance > _ROUNDING, harm.pooled_variance, on_margin)
    else:
        pooled = on_margin = np.maximum(harm.pooled_variance, margin**2)
    return Side(harm.variance(pooled), 1.5 * margin, risk.rollback), Side(
        harm.variance(on_margin), margin, risk.promotion
    )


def guard_mean(harm: Sums, margin: float, risk: Risk, *, share: bool) -> Bounds:
    rollback, promotion = mean_sides(harm, margin, risk, share=share)
    return Bounds(
        harm.difference,
        float(harm.difference - rollback.radius()),
        float(harm.difference + promotion.radius()),
        float(two_sided_p_value(harm.difference, rollback.variance, rollback.scale)),
        margin,
        _growth(rollback, harm.difference)
        if harm.difference > margin
        else _growth(promotion, margin - harm.difference),
    )


def watch_mean(sums: Sums, alpha: float) -> Bounds:
    """For a metric that guards nothing. Values that never vary give no bounds: nothing says how far they could."""
    spread = np.sqrt(sums.pooled_variance)
    if spread <= _ROUNDING * abs(sums.pooled_mean):
        return Bounds(0.0)
    variance = sums.variance(sums.pooled_variance)
    # A score that is centred on zero has no size of its own to take a tenth of.
    scale = max(abs(sums.pooled_mean) / 10, spread / 1000)
    radius = float(two_sided_radius(variance, scale, alpha))
    p_value = float(two_sided_p_value(sums.difference, variance, scale))
    return Bounds(sums.difference, sums.difference - radius, sums.difference + radius, p_value)


def tail_sides(slow: Sums, past_margin: Sums, tail: float, risk: Risk) -> tuple[Side, Side]:
    """The tests that roll back and that promote a quantile with the share `tail` above it.

    `slow` counts the values above control's quantile. `past_margin` allows the canary its margin on top of that.
    """
    floor = tail * (1 - tail)
    stretch = np.sqrt(floor / (0.05 * 0.95))
    return (
        Side(slow.variance(np.maximum(slow.pooled_variance, floor)), 0.03 * stretch, risk.rollback),
        Side(past_margin.variance(floor), 0.02 * stretch, risk.promotion),
    )


def bound_quantile(
    design: Design, values: Floats, quantile: float, margin_share: float | None, risk: Risk
) -> tuple[Bounds, Bounds]:
    """Bounds on a quantile, and on the share of values above control's quantile. With a margin it is a guard.

    The 95th percentile is above T exactly when over 5% of the values are. So the tests are on that share, and their
    bounds are read back through the canary's own distribution.
    """
    on_canary = design.rows.canary
    tail = 1 - quantile
    level = _Distribution(values[~on_canary], -design.contrast[~on_canary]).with_tail(tail)
    canary = _Distribution(values[on_canary], design.contrast[on_canary])
    slow = design.sums(values > level)
    excess = slow.control + slow.difference - tail
    margin = growth = None
    if margin_share is None:
        variance, scale = slow.variance(max(slow.pooled_variance, tail * quantile)), tail / 10
        below = above = float(two_sided_radius(variance, scale, risk.promotion))
    else:
        margin = margin_share * level
        past_margin = design.sums(values > level + margin * on_canary)
        rollback, promotion = tail_sides(slow, past_margin, tail, risk)
        variance, scale = rollback.variance, rollback.scale
        below, above = float(rollback.radius()), float(promotion.radius())
        room = tail - past_margin.control - past_margin.difference
        growth = _growth(rollback, excess) if room < 0 else _growth(promotion, room)
    p_value = float(two_sided_p_value(slow.difference, variance, scale))
    difference, lower, upper = (canary.with_tail(share) - level for share in (tail, tail + below, tail - above))
    return (
        Bounds(difference, lower, upper, p_value, margin, growth),
        Bounds(slow.difference, slow.difference - below, slow.difference + above, p_value),
    )


class _Distribution:
    """Values whose weights add up to one."""

    def __init__(self, values: Floats, weights: Floats) -> None:
        order = np.argsort(values, kind="stable")
        self._values = values[order]
        self._up_to = np.cumsum(weights[order])

    def with_tail(self, share: float) -> float:
        """The least value that has at most this share above it."""
        if not 0 <= share < 1:
            return np.inf if share < 0 else -np.inf
        return float(self._values[min(np.searchsorted(self._up_to, 1 - share - 1e-9), self._values.size - 1)])


def _growth(side: Side, effect: float) -> float | None:
    enough = _GROWTHS[np.less(side.radius(_GROWTHS), effect)]
    return float(enough[0]) if enough.size else None
