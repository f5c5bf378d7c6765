"""Computes the textbook sample size of a two-sided test that is read once, on two equal groups."""

import math

from scipy.special import ndtri

from canaryloop.analysis.planning.paths import Baseline


def size_for_rates(control: float, canary: float, alpha: float, power: float) -> int:
    """Return the rows that each group needs, for a z-test with a pooled variance and no continuity correction."""
    pooled = (control + canary) / 2
    apart = control * (1 - control) + canary * (1 - canary)
    return _size(canary - control, 2 * pooled * (1 - pooled), apart, alpha, power)


def fixed_sample_size(baseline: Baseline, change: float, alpha: float, power: float) -> int:
    """Return the rows that each group needs to tell control's level from that level plus `change`."""
    control, canary = baseline.level, baseline.level + change
    if baseline.metric.quantile:
        return size_for_rates(baseline.tail(1), baseline.tail(canary / control), alpha, power)
    if baseline.metric.unit == "share":
        return size_for_rates(control, canary, alpha, power)
    variance = baseline.variance(control) + baseline.variance(canary)
    return _size(change, variance, variance, alpha, power)


def _size(difference: float, variance_if_equal: float, variance: float, alpha: float, power: float) -> int:
    reach = -ndtri(alpha / 2) * math.sqrt(variance_if_equal) + ndtri(power) * math.sqrt(variance)
    return max(2, math.ceil((reach / difference) ** 2))
