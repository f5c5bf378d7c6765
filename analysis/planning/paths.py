"""Simulates rollouts without their rows. Each guard's estimate is a Gaussian path that the verdict's tests read."""

import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import lru_cache

import numpy as np
from propcache import cached_property
from scipy.special import ndtr, ndtri

from canaryloop.analysis.metrics.definitions import Metric
from canaryloop.analysis.planning.traffic import Exposure, Traffic
from canaryloop.analysis.statistics.arrays import Flags, Floats
from canaryloop.analysis.statistics.bounds import FEWEST_USERS, Margin, Risk, is_suspect, mean_sides, tail_sides
from canaryloop.analysis.statistics.design import USER_CORRELATION, Sums, promotion_cap
from canaryloop.analysis.statistics.evidence import Numbers, Side

RUNS = 1000
LOOKS = 240


@dataclass(frozen=True)
class Baseline:
    """A metric's level and variability on control."""

    metric: Metric
    level: float
    spread: float
    """For money, standard deviation over mean. For a quantile, p95 over median. For a number, standard deviation."""
    correlation: float
    coverage: float = 1.0
    """The share of sessions or turns that have a value."""

    def harmed(self, harm: float) -> float:
        """Return the canary's level under a harm, which is in the unit of the metric's margin."""
        if self.metric.relative_margin:
            return self.level * (1 + harm)
        return self.level + (-harm if self.metric.better == "higher" else harm)

    @property
    def harm_level(self) -> float:
        """Control's level as the tests read it, turned so that more is worse."""
        return 1 - self.level if self.metric.better == "higher" else self.level

    def tolerated(self, margin: Margin) -> float:
        """Return the harm that a margin allows at this level, in the unit of `harmed`."""
        return margin.share if self.metric.relative_margin else float(margin.at(self.harm_level))

    def rows_per_session(self, traffic: Traffic) -> float:
        return self.coverage * (traffic.turns_per_session if self.metric.table == "turns" else 1)

    def variance(self, level: Numbers) -> Numbers:
        """Return the variance of one row's value when the mean is `level`."""
        if self.metric.unit == "share":
            return _rate_variance(level)
        return (self.spread * (level if self.metric.relative_margin else 1)) ** 2

    def tail(self, ratio: float) -> float:
        """Return the share of lognormal values above control's quantile, once all are multiplied by `ratio`."""
        sigma = max(np.log(self.spread) / ndtri(0.95), 1e-9)
        return float(ndtr(np.log(ratio) / sigma - ndtri(self.metric.quantile or 0.5)))


@dataclass(frozen=True)
class _Reading:
    """An estimate by run and look, with the tests that read it."""

    sums: Sums
    margin: float
    excess: Numbers
    """How far the estimate is past the margin."""
    rollback: Side
    promotion: Side


class Proofs:
    """What one guard has proven, for each run and look."""

    def __init__(self, metric: Metric, shown: _Reading, promoting: Callable[[], _Reading], enough_users: Flags) -> None:
        self._suspect_errors = metric.suspect_errors
        self._shown, self._promoting, self._enough_users = shown, promoting, enough_users
        self._past_margin: Flags = np.greater(shown.excess, 0)
        self.harm: Flags = self._past_margin & enough_users & (shown.sums.difference > _radius(shown.rollback))

    @cached_property
    def safety(self) -> Flags:
        reading = self._promoting()
        safety: Flags = (-reading.excess > _radius(reading.promotion)) & self._enough_users
        return safety

    def suspect(self, asked: Flags) -> Flags:
        """Return where, among the runs and looks `asked` about, the guard looks harmed if it is only watched."""
        found, shown = asked & self._past_margin, self._shown
        columns = (np.broadcast_to(getattr(shown.sums, each.name), found.shape)[found] for each in fields(Sums))
        found[found] = [
            is_suspect(Sums(*each), shown.margin, self._suspect_errors) for each in zip(*columns, strict=True)
        ]
        return found


class GuardPaths:
    """One guard's runs. The same seeded noise serves every harm and margin, so that their results can be compared."""

    def __init__(self, baseline: Baseline, exposure: Exposure, risk: Risk) -> None:
        self.baseline, self._exposure, self._risk = baseline, exposure, risk
        self._shown = _Estimate(
            baseline, exposure, risk, lambda rows: 1 / (1 + baseline.metric.correlation * (rows - 1))
        )
        users = exposure.users_with(min(baseline.rows_per_session(exposure.traffic), 1))
        self._enough_users = np.minimum(*users) >= FEWEST_USERS - 0.5

    def proofs(self, margin: Margin, harm: float = 0.0) -> Proofs:
        shown = self._shown.read(margin, harm)
        return Proofs(self.baseline.metric, shown, lambda: self._promoting.read(margin, harm), self._enough_users)

    @cached_property
    def _promoting(self) -> "_Estimate":
        baseline, exposure = self.baseline, self._exposure
        cap = promotion_cap(
            baseline.metric.full_rows, exposure.canary_sessions * baseline.rows_per_session(exposure.traffic)
        )
        return _Estimate(baseline, exposure, self._risk, lambda rows: np.minimum(1, cap[:, None] / rows))


class _Estimate:
    """A guard's paths, where `weight_of` gives a user's weight from that user's number of rows."""

    def __init__(
        self, baseline: Baseline, exposure: Exposure, risk: Risk, weight_of: Callable[[Floats], Floats]
    ) -> None:
        self.baseline, self._share, self._risk = baseline, exposure.share, risk
        rows = baseline.rows_per_session(exposure.traffic)
        self._factor = exposure.variance_factor(rows, weight_of, baseline.correlation)
        self._floor = exposure.variance_factor(rows, weight_of, USER_CORRELATION)
        # An estimate times its information is a Brownian motion in that information.
        information = np.maximum.accumulate(1 / self._factor)
        steps = _noise(baseline.metric.key)[:, : information.size] * np.sqrt(np.diff(information, prepend=0))
        self._noise = np.cumsum(steps, axis=1) * np.sqrt(self._factor / information)

    def read(self, margin: Margin, harm: float) -> _Reading:
        return (self._read_quantile if self.baseline.metric.quantile else self._read_mean)(margin, harm)

    def _read_mean(self, margin: Margin, harm: float) -> _Reading:
        baseline, metric, control = self.baseline, self.baseline.metric, self.baseline.harm_level
        size = float(margin.at(control))
        harm *= baseline.level if metric.relative_margin else 1
        variances = baseline.variance(control), baseline.variance(control + harm)
        difference = harm + self._error(*variances)
        # A rate's variance is estimated from the same events as the rate, so a run that looks worse looks noisier.
        seen = _rate_variance(control + difference) if metric.unit == "share" else variances[1]
        sums = self._sums(control, difference, variances[0], seen)
        return _Reading(sums, size, difference - size, *mean_sides(sums, size, self._risk, share=metric.is_rate))

    def _read_quantile(self, margin: Margin, harm: float) -> _Reading:
        tail = self.baseline.tail(1)
        slow, past = (self._tail_sums(tail, self.baseline.tail((1 + harm) / by)) for by in (1, 1 + margin.share))
        return _Reading(slow, 0.0, past.difference, *tail_sides(slow, past, tail, self._risk))

    def _tail_sums(self, control: float, canary: float) -> Sums:
        # Control's noise moves the threshold, and reaches the canary's share through its density there.
        slope = np.exp((ndtri(control) ** 2 - ndtri(canary) ** 2) / 2)
        difference = canary - control + self._error(_rate_variance(control) * slope**2, _rate_variance(canary))
        return self._sums(control, difference, _rate_variance(control), _rate_variance(control + difference))

    def _error(self, control_variance: float, canary_variance: float) -> Numbers:
        return self._noise * np.sqrt(self._share * control_variance + (1 - self._share) * canary_variance)

    def _sums(self, control: float, difference: Numbers, control_variance: float, canary_variance: Numbers) -> Sums:
        """Return what `Design.sums` would give, which takes residuals from the mean of both versions."""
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


def first_verdicts(
    proofs: Mapping[str, Proofs], holding: Mapping[str, Flags], may_promote: Flags
) -> tuple[Floats, Flags]:
    """Return the look of each run's first verdict (infinite if it has none), and whether that is a rollback.

    By look, `holding` says whether each guard holds a promotion, and `may_promote` whether one is possible at all.
    """
    harmed = np.zeros((RUNS, may_promote.size), bool)
    for each in proofs.values():
        harmed |= each.harm
    promoted = may_promote & np.any(list(holding.values()), axis=0) & ~np.logical_or.accumulate(harmed, axis=1)
    for key, holds in holding.items():
        if holds.any():
            promoted &= proofs[key].safety | ~holds
    for key, holds in holding.items():
        promoted &= ~proofs[key].suspect(promoted & ~holds)
    decided = harmed | promoted
    look = decided.argmax(axis=1)
    return np.where(decided.any(axis=1), look, np.inf), harmed[np.arange(RUNS), look]


def _rate_variance(rate: Numbers) -> Numbers:
    return np.maximum(rate * (1 - rate), 0)


@lru_cache(maxsize=8)
def _noise(key: str) -> Floats:
    """Return a metric's seeded noise. Runs come in mirrored pairs, which steadies a median."""
    half = np.random.default_rng(zlib.crc32(key.encode(errors="replace"))).standard_normal((RUNS // 2, LOOKS))
    return np.vstack([half, -half])


def _radius(side: Side) -> Numbers:
    """Return `side.radius()` by interpolation, since it is smooth in the variance and needed very often."""
    variance = np.log(side.variance)
    table = np.linspace(variance.min(), variance.max(), 200)
    return np.interp(variance, table, replace(side, variance=np.exp(table)).radius())
