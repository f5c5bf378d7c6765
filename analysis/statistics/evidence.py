"""Measures evidence that holds however often it is read: a likelihood ratio, averaged over sizes of effect.

Where there is no effect, the evidence ever reaches 1/alpha with chance at most alpha (Ville's inequality). The ratio
is a normal one, so the guarantee is large-sample (Waudby-Smith et al., arXiv 2103.06476).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

Numbers = Any  # A float or an array of them; numpy's stubs cannot say "the same shape as was given".

Prior = dict[float, float]
"""Weights that add up to one, by size of effect. They set how long a proof takes, never how often one is wrong."""

# In margins. Most weight is where a verdict is hardest to reach and matters most. The large sizes catch a broken
# canary within dozens of users, and the small ones let an interval go on narrowing.
HARM: Prior = {1 / 16: 0.005, 1 / 4: 0.005, 1 / 2: 0.01, 1: 0.02, 1.5: 0.84, 2.5: 0.05, 5: 0.03, 10: 0.02, 20: 0.02}
SAFETY: Prior = {1 / 16: 0.01, 1 / 8: 0.02, 1 / 4: 0.04, 1 / 2: 0.14, 1: 0.62, 2: 0.1, 4: 0.04, 10: 0.03}
# In margins, for a harm that begins late. Its test has so little of alpha that only large harms are worth its weight.
LATE_HARM: Prior = {1.5: 0.1, 3: 0.2, 5.5: 0.3, 10: 0.15, 18: 0.15, 36: 0.1}
# In standard deviations of a row, for metrics that have no margin.
ANY_SIZE: Prior = {2.0**power: 1 / 10 for power in range(-8, 2)}


@dataclass(frozen=True)
class Side:
    """A one-sided test that an effect is positive. Its numbers may be arrays, to hold many looks at once."""

    variance: Numbers
    unit: Numbers
    """What the prior's sizes are multiples of."""
    prior: Prior
    alpha: float

    def log_evidence(self, effect: Numbers) -> Numbers:
        slopes, offsets = self._lines(1)
        return np.logaddexp.reduce(slopes * np.expand_dims(effect / self.unit, -1) + offsets, axis=-1)

    def p_value(self, effect: Numbers) -> Numbers:
        """Return the two-sided p-value of an estimate."""
        return np.exp(np.minimum(0, np.log(2) - self.log_evidence(np.abs(effect))))

    def radius(self, growth: Numbers = 1.0) -> Numbers:
        """Return the least estimate that is proof, with `growth` times the data so far."""
        slopes, offsets = self._lines(growth)
        level = -np.log(self.alpha)
        # Log evidence is convex, so Newton's method falls to the root from where any one size would suffice.
        effect = np.min((level - offsets) / slopes, axis=-1, keepdims=True)
        for _ in range(6):
            terms = slopes * effect + offsets
            total = np.logaddexp.reduce(terms, axis=-1, keepdims=True)
            effect = effect - (total - level) / np.sum(slopes * np.exp(terms - total), axis=-1, keepdims=True)
        return effect[..., 0] * self.unit

    def _lines(self, growth: Numbers) -> tuple[Numbers, Numbers]:
        """Return each size's log likelihood ratio as a line in the estimate. The sizes are the last axis."""
        sizes, weights = np.array(list(self.prior.items())).T
        slopes = sizes * np.expand_dims(growth * self.unit**2 / self.variance, -1)
        return slopes, np.log(weights) - slopes * sizes / 2
