"""Bounds the difference between the versions. A verdict reads only these bounds, so their plot agrees with it."""

from dataclasses import dataclass, field, replace

import numpy as np

from canaryloop.analysis.statistics.arrays import Flags
from canaryloop.analysis.statistics.design import Design, Sums
from canaryloop.analysis.statistics.distributions import SHARE_ROUNDING, Distributions
from canaryloop.analysis.statistics.evidence import ANY_SIZE, HARM, LATE_HARM, SAFETY, Numbers, Prior, Side

FEWEST_USERS = 20
# The part of a guard's chance of a wrong rollback that goes to harms that begin late. Their test needs so much
# evidence in any case that a small part slows it little.
_LATE_SHARE = 0.05
# Most estimates are suspect from this many standard errors above zero.
SUSPECT_ERRORS = 2
# A session that costs this many times control's mean is a runaway.
_RUNAWAY = 30
# Rounding leaves a trace in the variance of values that are all the same.
_ROUNDING = 1e-12
# Multiples of the data so far, among which to look for the first that would decide.
_GROWTHS = np.geomspace(1.02, 1000, 100)


@dataclass(frozen=True)
class Bounds:
    """An estimate of canary minus control, and its proven bounds. An end is infinite where nothing is proven."""

    difference: float
    lower: float = -np.inf
    upper: float = np.inf
    p_value: float | None = None
    margin: float | None = None
    growth: float | None = None
    """How many times the data so far would decide a guard if the estimate held, or None if over 1,000."""

    @property
    def past_margin(self) -> bool:
        return self.margin is not None and self.difference > self.margin

    @property
    def proves_harm(self) -> bool:
        return self.lower > 0 and self.past_margin

    @property
    def proves_safety(self) -> bool:
        return self.margin is not None and self.upper <= self.margin

    def mirrored(self) -> "Bounds":
        """Return the bounds on control minus canary."""
        return replace(self, difference=0.0 - self.difference, lower=0.0 - self.upper, upper=0.0 - self.lower)


@dataclass(frozen=True)
class Risk:
    """The chance of each wrong verdict that one guard may take."""

    rollback: float
    promotion: float
    late: float = 0.0
    """The chance of a wrong rollback by the tests of a harm that begins late, all together."""
    harms: Prior = field(default_factory=lambda: HARM)

    @classmethod
    def shared(cls, alpha: float, guards: float) -> "Risk":
        """Return the risk of a guard that has one part in `guards` of the chance of a wrong rollback.

        Any guard can roll back, so they split alpha. All must pass for a promotion, so there each may use all of it.
        """
        own = alpha / max(1, guards)
        return cls(own * (1 - _LATE_SHARE), alpha, own * _LATE_SHARE)

    def from_start(self, weight: float) -> "Risk":
        """Return the risk of the test from one late start, which has this share of all starts' weight."""
        return Risk(self.late * weight, self.promotion, harms=LATE_HARM)


@dataclass(frozen=True)
class Margin:
    """The harm that a guard tolerates: a share of control's level, within limits. More is worse in that level."""

    least: float
    most: float = np.inf
    share: float = 0.0

    def at(self, control: Numbers) -> Numbers:
        return np.clip(self.share * control, self.least, self.most)


def runaway_cost(control: Numbers, margin: Numbers) -> Numbers:
    """Return the level at which the canary's costs are cut, for the test that rolls back.

    One runaway session would otherwise swell the variance and hide a plain rise. Cutting only the canary's can only
    understate its harm, so what is proven of the cut costs holds of the real ones.
    """
    return _RUNAWAY * np.maximum(control, margin)


def mean_sides(harm: Sums, margin: Numbers, risk: Risk, *, share: bool) -> tuple[Side, Side]:
    """Return the test that rolls back, on the difference, and the test that promotes, on the margin less that.

    More is worse in `harm`. `share` says whether the values lie between 0 and 1.
    """
    if share:
        # A canary on the margin has this variance, even if it has had no event so far.
        rate = np.minimum(harm.control + margin, 1 - margin / 2)
        on_margin = np.maximum(harm.pooled_variance, rate * (1 - rate))
        pooled = np.where(harm.pooled_variance > _ROUNDING, harm.pooled_variance, on_margin)
    else:
        pooled = on_margin = np.maximum(harm.pooled_variance, margin**2)
    return (
        Side(harm.variance(pooled), margin, risk.harms, risk.rollback),
        Side(harm.variance(on_margin), margin, SAFETY, risk.promotion),
    )


def guard_mean(harm: Sums, margin: float, risk: Risk, *, share: bool, cut: Sums | None = None) -> Bounds:
    """Return the bounds of a guard that is a mean. `cut` has the sums with the canary's runaway costs cut, if any."""
    cut = cut or harm
    rollback, _ = mean_sides(cut, margin, risk, share=share)
    _, promotion = mean_sides(harm, margin, risk, share=share)
    past = harm.difference > margin
    # Each direction's p-value is of the test that gives the bound on that side, or the two could disagree.
    p_value = rollback.p_value(max(cut.difference, 0)) if harm.difference > 0 else promotion.p_value(harm.difference)
    return Bounds(
        harm.difference,
        float(cut.difference - rollback.radius()),
        float(harm.difference + promotion.radius()),
        float(p_value),
        margin,
        _growth(rollback, cut.difference) if past else _growth(promotion, margin - harm.difference),
    )


def promoted_by(shown: Bounds, stricter: Bounds) -> Bounds:
    """Return a guard's bounds, where the test that promotes has an estimate and a margin of its own."""
    return replace(
        shown,
        upper=max(on_scale_of(shown, stricter, stricter.upper), shown.difference),
        p_value=shown.p_value if shown.difference > 0 else stricter.p_value if stricter.difference < 0 else 1.0,
        growth=shown.growth if shown.past_margin else None if stricter.past_margin else stricter.growth,
    )


def on_scale_of(shown: Bounds, other: Bounds, harm: float) -> float:
    """Convert a harm from another test of the same guard, so that it is the same number of margins."""
    return harm * (shown.margin / other.margin) if shown.margin and other.margin else harm


def is_suspect(harm: Sums, margin: float, errors: float = SUSPECT_ERRORS) -> bool:
    """Return whether a harm is estimated past a margin, and over `errors` standard errors. That is no proof."""
    return bool(harm.difference > max(margin, errors * np.sqrt(harm.variance(harm.pooled_variance))))


def watch_side(sums: Sums, alpha: float) -> Side:
    """Return either half of the two-sided test of a metric that has no margin. The values must vary."""
    return Side(sums.variance(sums.pooled_variance), np.sqrt(sums.pooled_variance), ANY_SIZE, alpha / 2)


def watch_mean(sums: Sums, alpha: float) -> Bounds:
    """Return the bounds of a mean that is no guard. Constant values give none, since their spread is unknown."""
    if np.sqrt(sums.pooled_variance) <= _ROUNDING * max(abs(sums.pooled_mean), _ROUNDING):
        return Bounds(0.0)
    side = watch_side(sums, alpha)
    radius = float(side.radius())
    return Bounds(
        sums.difference, sums.difference - radius, sums.difference + radius, float(side.p_value(sums.difference))
    )


def tail_sides(slow: Sums, past_margin: Sums, tail: float, risk: Risk) -> tuple[Side, Side]:
    """Return the tests that roll back and that promote a quantile with the share `tail` above it.

    `slow` counts the values above control's quantile, and the first test is that the canary has over `tail` of them.
    `past_margin` allows the canary its margin on top of that, and the second is that it then has under `tail`.
    """
    floor = tail * (1 - tail)
    # With typical latencies, a margin of 15% moves the share above the 95th percentile up by 3 points or down by 2.
    stretch = np.sqrt(floor / (0.05 * 0.95))
    return (
        Side(slow.variance(np.maximum(slow.pooled_variance, floor)), 0.03 * stretch, risk.harms, risk.rollback),
        Side(past_margin.variance(floor), 0.02 * stretch, SAFETY, risk.promotion),
    )


def bound_quantile(
    design: Design, distributions: Distributions, quantile: float, margin_share: float | None, risk: Risk
) -> tuple[Bounds, Bounds, Sums, Flags]:
    """Return bounds on a quantile and on the share of values above control's, then that share's sums and its rows.

    With a margin, the quantile is a guard.

    The 95th percentile is above T exactly when over 5% of the values are. So the tests are on that share, and their
    bounds are read back through the canary's own distribution.
    """
    values, on_canary, tail = distributions.values, design.rows.canary, 1 - quantile
    level = distributions.with_tail(design, tail, canary=False)
    is_slow = values > level
    slow = design.sums(is_slow)
    margin = growth = None
    if margin_share is None:
        floored = replace(slow, pooled_variance=max(slow.pooled_variance, tail * quantile))
        rollback = promotion = watch_side(floored, risk.promotion)
    else:
        margin = margin_share * level
        past_margin = design.sums((is_slow & ~on_canary) | (values > level + margin))
        rollback, promotion = tail_sides(slow, past_margin, tail, risk)
        room = tail - past_margin.canary
        growth = _growth(rollback, slow.canary - tail) if room < -SHARE_ROUNDING else _growth(promotion, room)
    below, above = float(rollback.radius()), float(promotion.radius())
    # The quantile has fallen when too few values reach control's. Those that tie with it must count.
    fall = tail - distributions.share_from(design, level, canary=True)
    p_value = float(promotion.p_value(fall) if fall > SHARE_ROUNDING else rollback.p_value(max(slow.difference, 0)))
    difference, lower, upper = (
        distributions.with_tail(design, share, canary=True) - level for share in (tail, tail + below, tail - above)
    )
    return (
        Bounds(difference, lower, upper, p_value, margin, growth),
        Bounds(slow.difference, slow.difference - below, slow.difference + above, p_value),
        slow,
        is_slow,
    )


def _growth(side: Side, effect: float) -> float | None:
    """Return how many times the data so far would prove an effect of this size, or None if that is over 1,000."""
    enough = side.radius(_GROWTHS) < effect
    return float(_GROWTHS[int(enough.argmax())]) if enough.any() else None
