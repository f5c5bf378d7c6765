"""Evidence that holds however often it is read: normal mixtures over the size of an effect.

The guarantee is large-sample (Waudby-Smith et al., arXiv 2103.06476). `scale` is the size of effect that a test finds
soonest; it changes how long a proof takes, never how often one is wrong. Every function takes numbers or arrays.
"""

from typing import Any

import numpy as np
from scipy.special import log_ndtr

Numbers = Any  # A float or an array of them; numpy's stubs cannot say "the same shape as was given".


def log_evidence(effect: Numbers, variance: Numbers, scale: Numbers) -> Numbers:
    """Log evidence that the effect is positive. Where it is not, 1/alpha is ever reached with chance alpha at most."""
    gain = scale**2 / variance
    score = effect * np.sqrt(gain / (1 + gain) / variance)
    return np.log(2) + log_ndtr(score) + score**2 / 2 - np.log1p(gain) / 2


def one_sided_radius(variance: Numbers, scale: Numbers, alpha: Numbers) -> Numbers:
    """The estimate at which `log_evidence` reaches 1/alpha. For alpha up to a half."""
    gain = scale**2 / variance
    level = np.log1p(gain) - 2 * np.log(2 * alpha)
    score = np.sqrt(level + 2 * np.log(2))
    for _ in range(6):  # Newton's method on score^2 + 2 log Phi(score) = level, from above.
        log_phi = log_ndtr(score)
        slope = 2 * score + 2 * np.exp(-(score**2) / 2 - log_phi) / np.sqrt(2 * np.pi)
        score = score - (score**2 + 2 * log_phi - level) / slope
    return score * np.sqrt(variance * (1 + 1 / gain))


def two_sided_radius(variance: Numbers, scale: Numbers, alpha: Numbers) -> Numbers:
    gain = scale**2 / variance
    return np.sqrt(variance * (1 + 1 / gain) * (np.log1p(gain) - 2 * np.log(alpha)))


def two_sided_p_value(effect: Numbers, variance: Numbers, scale: Numbers) -> Numbers:
    gain = scale**2 / variance
    return np.exp(np.minimum(0, np.log1p(gain) / 2 - effect**2 * gain / (1 + gain) / variance / 2))
