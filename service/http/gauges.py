"""Turns stored results into samples, in base units. A value that is not known gives no sample."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple, get_args

from canaryloop.analysis.comparison.guard_ranking import harmful_sign
from canaryloop.analysis.comparison.report import MetricResult, Unit, Verdict
from canaryloop.analysis.metrics.definitions import metric_named
from canaryloop.analysis.metrics.recent import Window
from canaryloop.analysis.rollouts.models import RolloutReport
from canaryloop.monitoring import catalogue as named
from canaryloop.monitoring.catalogue import Series
from canaryloop.monitoring.overview import AgentOverview, Overview
from canaryloop.notifications.outbox import DeliveryCounts
from canaryloop.review.queue.workload import Workload

_BASE_UNITS: dict[Unit, tuple[str, float]] = {
    "share": ("ratio", 1),
    "usd": ("usd", 1),
    "ms": ("seconds", 1000),
    "number": ("number", 1),
}
_OTHER_THAN_SHARES: dict[str, tuple[Series, list[str]]] = {
    "cost": (named.VERSION_COST, ["session"]),
    "cost_per_completion": (named.VERSION_COST, ["completion"]),
    "latency_p50": (named.VERSION_LATENCY, ["50"]),
    "latency_p95": (named.VERSION_LATENCY, ["95"]),
    "steps": (named.VERSION_STEPS, []),
}


class Sample(NamedTuple):
    series: Series
    labels: tuple[str, ...]
    value: float | datetime | None


def rollout_samples(report: RolloutReport, *, hides_rollback: bool) -> Iterator[Sample]:
    of = (report.rollout, report.agent)
    yield Sample(named.ROLLOUT_INFO, (*of, report.control, report.canary), 1)
    for verdict in get_args(Verdict):
        yield Sample(named.ROLLOUT_VERDICT, (*of, verdict), verdict == report.verdict)
    yield Sample(named.ROLLOUT_START, of, report.started_at)
    yield Sample(named.ROLLOUT_EVALUATION, of, report.evaluated_at)
    yield Sample(named.ROLLOUT_STALE, of, report.stale)
    yield Sample(named.ROLLOUT_BY_HAND, of, report.override is not None)
    yield Sample(named.ROLLOUT_HIDDEN_ROLLBACK, of, hides_rollback)
    yield Sample(named.ROLLOUT_LACKS_EVIDENCE, of, report.lacks_evidence)
    yield Sample(named.ROLLOUT_SHARE, of, report.share)
    for warning in report.warnings:
        yield Sample(named.ROLLOUT_WARNING, (*of, warning.code, str(warning.blocks).lower()), 1)
    if report.evaluated_at is None:
        return
    for arm, counts in report.arms:
        yield Sample(named.ROLLOUT_USERS, (*of, arm, getattr(report, arm)), counts.users)
        yield Sample(named.ROLLOUT_SESSIONS, (*of, arm, getattr(report, arm)), counts.sessions)
    for key, result in report.metrics.items():
        yield from _metric_samples(report, key, result)


def _metric_samples(report: RolloutReport, key: str, result: MetricResult) -> Iterator[Sample]:
    of, (unit, per_base) = (report.rollout, report.agent, key), _BASE_UNITS[result.unit]

    def sample(series: Series, value: float | None, *labels: str) -> Sample:
        return Sample(series, (*of, unit, *labels), None if value is None else value / per_base)

    yield sample(named.ROLLOUT_VALUE, result.control, "control", report.control)
    yield sample(named.ROLLOUT_VALUE, result.canary, "canary", report.canary)
    yield sample(named.ROLLOUT_DIFFERENCE, result.difference)
    for bound, value in zip(("lower", "upper"), result.interval or (), strict=False):
        yield sample(named.ROLLOUT_INTERVAL, value, bound)
    if result.guard and result.margin is not None:
        yield sample(named.ROLLOUT_MARGIN, result.margin * harmful_sign(result))
    yield Sample(named.ROLLOUT_P_VALUE, of, result.p_value)
    if result.guard or result.status != "no_data":
        yield Sample(named.ROLLOUT_STATUS, (*of, str(result.guard).lower(), result.status), 1)
    if result.watched:
        yield Sample(named.ROLLOUT_WATCHED, of, 1)
    yield Sample(named.ROLLOUT_TESTED_SINCE, of, result.tested_since)
    if onset := result.onset:
        yield Sample(named.ROLLOUT_ONSET, of, onset.since)
        yield sample(named.ROLLOUT_ONSET_VALUE, onset.control, "control", report.control)
        yield sample(named.ROLLOUT_ONSET_VALUE, onset.canary, "canary", report.canary)


def overview_samples(overview: Overview, now: datetime) -> Iterator[Sample]:
    yield Sample(named.OVERVIEW_TIME, (), overview.time)
    yield Sample(named.OVERVIEW_STALE, (), overview.is_stale(now))
    if overview.is_stale(now):
        return
    yield Sample(named.SETTLE_LAG, (), overview.settle_lag_seconds)
    for agent in overview.agents:
        yield from _agent_samples(agent)
    for workload in overview.reviews:
        yield from _review_samples(workload)


def _agent_samples(agent: AgentOverview) -> Iterator[Sample]:
    yield Sample(named.AGENT_LAST_TURN, (agent.agent,), agent.last_turn)
    yield Sample(named.AGENT_ORPHANS, (agent.agent,), agent.orphans)
    for spend in agent.spend:
        of = (agent.agent, spend.period)
        yield Sample(named.AGENT_SPEND, of, spend.usd)
        yield Sample(named.AGENT_FORECAST, of, spend.forecast_usd)
        yield Sample(named.AGENT_BUDGET, of, spend.budget_usd)
        yield Sample(named.AGENT_UNPRICED, of, spend.unpriced_turns)
    for version in agent.versions:
        for name, window in version.windows.items():
            yield from _window_samples((agent.agent, version.version, name), window)


def _window_samples(of: tuple[str, ...], window: Window) -> Iterator[Sample]:
    yield Sample(named.VERSION_SESSIONS, of, window.sessions)
    yield Sample(named.VERSION_TURNS, of, window.turns)
    yield Sample(named.VERSION_SPEND, of, window.spend_usd)
    for key, value in window.metrics.items():
        unit = metric_named(key).unit
        series, labels = (named.VERSION_RATIO, [key]) if unit == "share" else _OTHER_THAN_SHARES[key]
        yield Sample(series, (*of, *labels), value / _BASE_UNITS[unit][1])


def _review_samples(workload: Workload) -> Iterator[Sample]:
    of = (workload.agent,)
    yield Sample(named.REVIEW_ITEMS, of, workload.open_items)
    yield Sample(named.REVIEW_OLDEST, of, workload.oldest_item)
    yield Sample(named.REVIEW_LAST, of, workload.last_review)
    for status, count in workload.cases.items():
        yield Sample(named.CASES, (*of, status), count)


def channel_samples(channel: str, tally: DeliveryCounts) -> Iterator[Sample]:
    yield Sample(named.NOTIFICATIONS_SENT, (channel,), tally.sent)
    yield Sample(named.NOTIFICATIONS_FAILED, (channel,), tally.failed)
    yield Sample(named.NOTIFICATIONS_ABANDONED, (channel,), tally.abandoned)
    yield Sample(named.NOTIFICATIONS_PENDING, (channel,), tally.pending)
