"""Describes and ranks the guards of a report, the worst first, for pages, the terminal and notifications."""

from collections.abc import Mapping
from math import inf

from canaryloop.analysis.comparison.report import MetricResult, Onset

ADJUSTED = (
    "Differences are adjusted for time, heavy users and one-sided reporting, "
    "so they may not equal the canary's value minus control's."
)
_CALM_STATUSES = ("undecided", "no_data", "within_margin", "better")


def harmful_sign(metric: MetricResult) -> int:
    return -1 if metric.better == "higher" else 1


def harm_in_margins(guard: MetricResult) -> float | None:
    """Return the estimated harm as a multiple of the margin, or None without an estimate or a margin."""
    if guard.difference is None or not guard.margin:
        return None
    return guard.difference * harmful_sign(guard) / guard.margin


def is_harmed(metric: MetricResult) -> bool:
    """Return whether a metric is a guard that is proven worse with its estimate past the margin, which rolls back."""
    return metric.guard and metric.status == "worse" and _is_past_margin(metric)


def is_quiet(metric: MetricResult) -> bool:
    """Return whether a metric is a watched guard that gives no cause for concern."""
    return metric.watched and metric.status != "worse" and not metric.suspect


def shown_status(metric: MetricResult) -> str:
    """Return the status to show a person. Nothing waits for a watched guard, so it never reads `undecided`."""
    if not metric.watched or metric.status != "undecided":
        return metric.status
    if metric.difference is None:
        return "not_compared"
    return "looks_worse" if metric.suspect else "watching"


def shown_values(metric: MetricResult) -> MetricResult | Onset:
    """Return the `control` and `canary` to show beside the difference. For a late harm they count from its onset."""
    return metric.onset or metric


def describe_span(metric: MetricResult) -> str:
    """Return from when the figures count, or nothing if they cover all of the report's traffic."""
    if metric.onset:
        return f"since about {metric.onset.since:%F %H:%M} UTC"
    return f"tested since {metric.tested_since:%F %H:%M} UTC" if metric.tested_since else ""


def worst_first(metrics: Mapping[str, MetricResult]) -> dict[str, MetricResult]:
    """Return the guards among the metrics, the worst first. In a tie, one that a promotion waits for comes first."""

    def place(key: str) -> tuple[bool, int, bool, float]:
        guard, harm = metrics[key], harm_in_margins(metrics[key])
        return is_quiet(guard), _severity_rank(guard), guard.watched, inf if harm is None else -harm

    return {key: metrics[key] for key in sorted(metrics, key=place) if metrics[key].guard}


def worst_guard(metrics: Mapping[str, MetricResult]) -> str | None:
    """Return the key of the worst of the guards that have an estimate."""
    return next((key for key, guard in worst_first(metrics).items() if guard.difference is not None), None)


def best_gain(metrics: Mapping[str, MetricResult]) -> str | None:
    """Return the key of the guard that is proven better by the most margins. A main guard goes before a watched one."""
    gains = [key for key, metric in metrics.items() if metric.guard and metric.status == "better"]
    return min(gains, key=lambda key: (metrics[key].watched, harm_in_margins(metrics[key]) or 0), default=None)


def _severity_rank(guard: MetricResult) -> int:
    if guard.status == "worse":
        return 0 if is_harmed(guard) else 1
    if guard.status == "undecided" and _is_past_margin(guard):
        return 2
    return 3 + _CALM_STATUSES.index(guard.status)


def _is_past_margin(guard: MetricResult) -> bool:
    return (guard.difference or 0) * harmful_sign(guard) > (guard.margin or 0)
