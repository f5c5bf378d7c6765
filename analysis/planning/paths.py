"""Simulated rollouts, without their rows: each guard's estimate is a Gaussian path, read by the verdict's own tests."""

import zlib
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy.special import ndtr, ndtri

from canaryloop.analysis.guards import guard_on
from canaryloop.analysis.metrics import Metric
from canaryloop.analysis.planning.traffic import Crowd
from canaryloop.analysis.statistics.arrays import Flags, Floats
from canaryloop.analysis.statistics.bounds import FEWEST_USERS, Risk, mean_sides, tail_sides
from canaryloop.analysis.statistics.design import USER_CORRELATION, Sums
from canaryloop.analysis.statistics.evidence import Numbers, Side

RUNS = 1000
LOOKS = 240


@dataclass(frozen=True)
class Baseline:
    """A metric on control."""

    metric: Metric
    level: float
    spread: float
    """For money, standard deviation over mean. For a quantile, p95 over median. For a number, standard deviation."""
    correlation: float
    coverage: float = 1.0
    """The share of sessions or turns that have a value."""

    def harmed(self, harm: float) -> float:
        """The canary's level. A harm is in the unit of the metric's margin."""
        if self.metric.relative_margin:
            return self.level * (1 + harm)
        return self.level + (-harm if self.metric.better == "higher" else harm)

    def variance(self, level: Numbers) -> Numbers:
        """Of one row's value, where the mean is `level`."""
        if self.metric.unit == "share":
            return _rate_variance(level)
        return (self.spread * (level if self.metric.relative_margin else 1)) ** 2

    def tail(self, ratio: float) -> float:
        """The share of values above control's quantile, once all are multiplied by `ratio`. They are lognormal."""
        sigma = max(np.log(self.spread) / ndtri(0.95), 1e-9)
        return float(ndtr(np.log(ratio) / sigma - ndtri(self.metric.quantile or 0.5)))


@dataclass(frozen=True)
class Proofs:
    """By run and look, what one guard has proven."""

    harm: Flags
    safety: Flags


class GuardPaths:
    """One guard's runs. The same seeded noise serves every harm and margin, so that their results can be compared."""

    def __init__(self, baseline: Baseline, crowd: Crowd, risk: Risk) -> None:
        self.baseline, metric = baseline, baseline.metric
        self._shown = _Estimate(baseline, crowd, risk, metric.correlation)
        self._promoting = _Estimate(baseline, crowd, risk, 0.4 / metric.full_rows)

    def proofs(self, margin: float, harm: float = 0.0) -> Proofs:
        shown = self._shown.proofs(margin, harm)
        return replace(shown, safety=self._promoting.proofs(margin, harm).safety) if self._promoting else shown


class _Estimate:
    """A guard's paths, where users' weights assume the correlation `discount`."""

    def __init__(self, baseline: Baseline, crowd: Crowd, risk: Risk, discount: float) -> None:
        self.baseline, self._share, self._risk = baseline, crowd.share, risk
        metric = baseline.metric
        rows = baseline.coverage * (crowd.traffic.turns_per_session if metric.table == "turns" else 1)
        self._factor = crowd.variance_factor(rows, discount, baseline.correlation)
        self._floor = crowd.variance_factor(rows, discount, USER_CORRELATION)
        self._enough = np.minimum(crowd.canary_users, crowd.control_users) >= FEWEST_USERS - 0.5
        # An estimate times its information is a Brownian motion in that information.
        information = np.maximum.accumulate(1 / self._factor)
        steps = _noise(metric.key)[:, : information.size] * np.sqrt(np.diff(information, prepend=0))
        self._noise = np.cumsum(steps, axis=1) * np.sqrt(self._factor / information)

    def proofs(self, margin: float, harm: float = 0.0) -> Proofs:
        prove = self._prove_quantile if self.baseline.metric.quantile else self._prove_mean
        harmed, safe = prove(margin, harm)
        return Proofs(harmed & self._enough, safe & self._enough)

    def _prove_mean(self, margin: float, harm: float) -> tuple[Flags, Flags]:
        baseline, metric = self.baseline, self.baseline.metric
        if metric.relative_margin:
            margin, harm = float(guard_on(metric, margin).margin.at(baseline.level)), harm * baseline.level
        control = 1 - baseline.level if metric.better == "higher" else baseline.level
        variances = baseline.variance(control), baseline.variance(control + harm)
        difference = harm + self._error(*variances)
        # A rate's variance is estimated from the same events as the rate, so a run that looks worse looks noisier.
        seen = _rate_variance(control + difference) if metric.unit == "share" else variances[1]
        sums = self._sums(control, difference, variances[0], seen)
        rollback, promotion = mean_sides(sums, margin, self._risk, share=metric.unit == "share")
        return (difference > _radius(rollback)) & (difference > margin), margin - difference > _radius(promotion)

    def _prove_quantile(self, margin: float, harm: float) -> tuple[Flags, Flags]:
        tail = self.baseline.tail(1)
        slow, past_margin = (self._tail_sums(tail, self.baseline.tail((1 + harm) / by)) for by in (1, 1 + margin))
        rollback, promotion = tail_sides(slow, past_margin, tail, self._risk)
        harmed = np.greater(slow.difference, _radius(rollback)) & np.greater(past_margin.difference, 0)
        return harmed, -past_margin.difference > _radius(promotion)

    def _tail_sums(self, control: float, canary: float) -> Sums:
        # Control's noise moves the threshold, and reaches the canary's share through its density there.
        slope = np.exp((ndtri(control) ** 2 - ndtri(canary) ** 2) / 2)
        difference = canary - control + self._error(_rate_variance(control) * slope**2, _rate_variance(canary))
        return self._sums(control, difference, _rate_variance(control), _rate_variance(control + difference))

    def _error(self, control_variance: float, canary_variance: float) -> Numbers:
        return self._noise * np.sqrt(self._share * control_variance + (1 - self._share) * canary_variance)

    def _sums(self, control: float, difference: Numbers, control_variance: float, canary_variance: Numbers) -> Sums:
        """What `Design.sums` would give. It takes residuals from the mean of both versions."""
        share = self._share
        on_control = control_variance + (share * difference) ** 2
        on_canary = canary_variance + ((1 - share) * difference) ** 2
        factor: Numbers = self._floor
        return Sums(
            control=control,
            difference=difference,
            pooled_mean=control + share * difference,
            pooled_variance=(1 - share) * on_control + share * on_canary,
            observed_variance=(share * on_control + (1 - share) * on_canary) * self._factor,
            variance_factor=factor,
        )


def first_verdicts(guards: list[tuple[Metric, Proofs]]) -> tuple[Floats, Flags]:
    """For each run, the look of its first verdict (infinite if it has none), and whether that is a rollback."""
    harmed = np.any([proofs.harm for _, proofs in guards], axis=0)
    holding = [proofs.safety for metric, proofs in guards if metric.holds_promotion]
    decided = harmed | (np.all(holding, axis=0) if holding else False)
    look = decided.argmax(axis=1)
    return np.where(decided.any(axis=1), look, np.inf), harmed[np.arange(RUNS), look]


def _rate_variance(rate: Numbers) -> Numbers:
    return np.maximum(rate * (1 - rate), 0)


@lru_cache(maxsize=8)
def _noise(key: str) -> Floats:
    """Runs come in mirrored pairs, which steadies a median."""
    half = np.random.default_rng(zlib.crc32(key.encode(errors="replace"))).standard_normal((RUNS // 2, LOOKS))
    return np.vstack([half, -half])


def _radius(side: Side) -> Numbers:
    """`side.radius()`, which is smooth in the variance, read off a table since there are so many."""
    variance = np.log(side.variance)
    table = np.linspace(variance.min(), variance.max(), 200)
    return np.interp(variance, table, replace(side, variance=np.exp(table)).radius())
