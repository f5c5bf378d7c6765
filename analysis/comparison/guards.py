"""Chooses the guards of a comparison: each one's margin, its part of alpha, and whether a promotion waits for it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from canaryloop.analysis.comparison.options import Rules
from canaryloop.analysis.metrics.definitions import DEFAULT_GUARDS, JUDGE_KEY, UNITS, Metric, metric_named
from canaryloop.analysis.statistics.bounds import Margin, Risk

JUDGE_MARGIN = 0.05
# A sign of failure has risen far when it is half as common again.
_SIGN_RISE = 0.5
# Only a large rise in a sign rolls back, which needs little of alpha. All of them together take about one guard's.
_SIGN_WEIGHT = 1 / 8
# Completion's margin is whole where control shows this share of failures. Below it, the margin shrinks in proportion.
_PLAIN_FAILURES = 0.12
# It shrinks to no less than this part of itself, unless that would tolerate more than this rise in visible failures.
_NARROWEST_PART, _LARGEST_RISE = 1 / 6, 0.75
_SMALLEST_MARGIN = 0.0001


@dataclass(frozen=True)
class Guard:
    """A metric's role in the verdict."""

    margin: Margin
    holds_promotion: bool
    """Whether a promotion needs proof that the harm is within the margin. If not, the guard is only watched."""
    weight: float = 1.0
    """The guard's part of the chance of a wrong rollback, beside the other guards' weights."""


def choose_guards(rules: Rules, *, calibrated_judge: bool = False) -> dict[str, Guard]:
    """Return the guards that the rules name, by key. A calibrated judge's score is one of the default guards."""
    margins = rules.guard_margins()
    guards = {key: guard_on(metric_named(key), margins.get(key)) for key in rules.guard_keys()}
    if not any(guard.holds_promotion for guard in guards.values()):
        # Signs that are named as the only guards are what a promotion is to prove.
        guards |= {key: replace(guard, holds_promotion=True) for key, guard in guards.items() if key not in margins}
    if calibrated_judge and guards.keys() >= set(DEFAULT_GUARDS):
        guards.setdefault(JUDGE_KEY, Guard(Margin(JUDGE_MARGIN, JUDGE_MARGIN), holds_promotion=False))
    return guards


def guard_on(metric: Metric, margin: float | None) -> Guard:
    """Return a metric's guard. Only a sign of failure can go without a margin, and is then watched."""
    if margin is None:
        assert metric.least_margin
        return Guard(
            Margin(metric.least_margin, metric.widest_margin, _SIGN_RISE), holds_promotion=False, weight=_SIGN_WEIGHT
        )
    if metric.relative_margin:
        return Guard(Margin(UNITS[metric.unit].smallest_margin, share=margin), metric.holds_promotion)
    return Guard(Margin(margin, margin), metric.holds_promotion)


def narrowed(guard: Guard, share: float) -> Guard:
    """Return the guard of a sign that only this share of sessions can have, with its least margin in proportion."""
    return replace(guard, margin=replace(guard.margin, least=max(guard.margin.least * share, _SMALLEST_MARGIN)))


def completion_margin(margin: float, *, declared: float, telling: float, failing: float) -> Margin:
    """Return completion's margin, where only the share `declared` of sessions has an outcome.

    Most other sessions pass as completed, which shrinks any harm to completion. They do not shrink the ratio of the
    versions' visible failures, so the margin follows `failing`, control's share of sessions that visibly fail.
    `informative` is control's share of sessions that show anything, good or bad.
    """
    narrowest = min(margin * _NARROWEST_PART, max(failing * _LARGEST_RISE, margin * telling))
    return Margin(min(max(margin * declared, narrowest, _SMALLEST_MARGIN), margin), margin, margin / _PLAIN_FAILURES)


def share_alpha(guards: Mapping[str, Guard], alpha: float) -> dict[str, Risk]:
    """Return the risk that each of these guards may take."""
    total = sum(guard.weight for guard in guards.values())
    return {key: Risk.shared(alpha, total / guard.weight) for key, guard in guards.items()}
