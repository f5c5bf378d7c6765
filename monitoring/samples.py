"""Turns stored results into Prometheus samples, in base units. A value that is not known gives no sample."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple, get_args

from canaryloop.analysis.comparison.guard_ranking import harmful_sign
from canaryloop.analysis.comparison.report import MetricResult, Verdict
from canaryloop.analysis.metrics.definitions import UNITS, metric_named
from canaryloop.analysis.metrics.recent import Window
from canaryloop.analysis.rollouts.models import RolloutReport
from canaryloop.monitoring import catalogue
from canaryloop.monitoring.catalogue import Series
from canaryloop.monitoring.overview import AgentOverview, Overview
from canaryloop.review.queue.workload import Workload


class Sample(NamedTuple):
    """One value of a series. A time is exported as Unix seconds, and None is not exported."""

    series: Series
    labels: tuple[str, ...]
    value: float | datetime | None


def rollout_samples(report: RolloutReport, *, hides_rollback: bool) -> Iterator[Sample]:
    common = (report.rollout, report.agent)
    yield Sample(catalogue.ROLLOUT_INFO, (*common, report.control, report.canary), 1)
    for verdict in get_args(Verdict):
        yield Sample(catalogue.ROLLOUT_VERDICT, (*common, verdict), verdict == report.verdict)
    yield Sample(catalogue.ROLLOUT_START, common, report.started_at)
    yield Sample(catalogue.ROLLOUT_EVALUATION, common, report.evaluated_at)
    yield Sample(catalogue.ROLLOUT_STALE, common, report.stale)
    yield Sample(catalogue.ROLLOUT_BY_HAND, common, report.override is not None)
    yield Sample(catalogue.ROLLOUT_HIDDEN_ROLLBACK, common, hides_rollback)
    yield Sample(catalogue.ROLLOUT_LACKS_EVIDENCE, common, report.lacks_evidence)
    yield Sample(catalogue.ROLLOUT_SHARE, common, report.share)
    for warning in report.warnings:
        yield Sample(catalogue.ROLLOUT_WARNING, (*common, warning.code, str(warning.blocks).lower()), 1)
    if report.evaluated_at is None:
        return
    for arm, counts in report.arms:
        yield Sample(catalogue.ROLLOUT_USERS, (*common, arm, getattr(report, arm)), counts.users)
        yield Sample(catalogue.ROLLOUT_SESSIONS, (*common, arm, getattr(report, arm)), counts.sessions)
    for key, result in report.metrics.items():
        yield from _metric_samples(report, key, result)


def _metric_samples(report: RolloutReport, key: str, result: MetricResult) -> Iterator[Sample]:
    common, unit = (report.rollout, report.agent, key), UNITS[result.unit]

    def sample(series: Series, value: float | None, *labels: str) -> Sample:
        return Sample(series, (*common, unit.base_unit, *labels), None if value is None else value / unit.per_base_unit)

    yield sample(catalogue.ROLLOUT_VALUE, result.control, "control", report.control)
    yield sample(catalogue.ROLLOUT_VALUE, result.canary, "canary", report.canary)
    yield sample(catalogue.ROLLOUT_DIFFERENCE, result.difference)
    for bound, value in zip(("lower", "upper"), result.interval or (), strict=False):
        yield sample(catalogue.ROLLOUT_INTERVAL, value, bound)
    if result.guard and result.margin is not None:
        yield sample(catalogue.ROLLOUT_MARGIN, result.margin * harmful_sign(result))
    yield Sample(catalogue.ROLLOUT_P_VALUE, common, result.p_value)
    if result.guard or result.status != "no_data":
        yield Sample(catalogue.ROLLOUT_STATUS, (*common, str(result.guard).lower(), result.status), 1)
    if result.watched:
        yield Sample(catalogue.ROLLOUT_WATCHED, common, 1)
    yield Sample(catalogue.ROLLOUT_TESTED_SINCE, common, result.tested_since)
    if onset := result.onset:
        yield Sample(catalogue.ROLLOUT_ONSET, common, onset.since)
        yield sample(catalogue.ROLLOUT_ONSET_VALUE, onset.control, "control", report.control)
        yield sample(catalogue.ROLLOUT_ONSET_VALUE, onset.canary, "canary", report.canary)


def overview_samples(overview: Overview, now: datetime) -> Iterator[Sample]:
    yield Sample(catalogue.OVERVIEW_TIME, (), overview.time)
    yield Sample(catalogue.OVERVIEW_STALE, (), overview.is_stale(now))
    if overview.is_stale(now):
        return
    yield Sample(catalogue.SETTLE_LAG, (), overview.settle_lag_seconds)
    for agent in overview.agents:
        yield from _agent_samples(agent)
    for workload in overview.reviews:
        yield from _review_samples(workload)


def _agent_samples(agent: AgentOverview) -> Iterator[Sample]:
    yield Sample(catalogue.AGENT_LAST_TURN, (agent.agent,), agent.last_turn)
    yield Sample(catalogue.AGENT_ORPHANS, (agent.agent,), agent.orphans)
    for spend in agent.spend:
        common = (agent.agent, spend.period)
        yield Sample(catalogue.AGENT_SPEND, common, spend.usd)
        yield Sample(catalogue.AGENT_FORECAST, common, spend.forecast_usd)
        yield Sample(catalogue.AGENT_BUDGET, common, spend.budget_usd)
        yield Sample(catalogue.AGENT_UNPRICED, common, spend.unpriced_turns)
    for version in agent.versions:
        for name, window in version.windows.items():
            yield from _window_samples((agent.agent, version.version, name), window)
    for each in agent.tools:
        labels = (agent.agent, each.version, each.window, each.tool)
        yield Sample(catalogue.VERSION_TOOL_CALLS, labels, each.calls)
        yield Sample(catalogue.VERSION_TOOL_FAILURES, labels, each.failures)


def _window_samples(common: tuple[str, ...], window: Window) -> Iterator[Sample]:
    yield Sample(catalogue.VERSION_SESSIONS, common, window.sessions)
    yield Sample(catalogue.VERSION_TURNS, common, window.turns)
    yield Sample(catalogue.VERSION_SPEND, common, window.spend_usd)
    for key, value in window.metrics.items():
        metric = metric_named(key)
        labels = (*common, *metric.gauge.labels.values())
        yield Sample(catalogue.VERSION_GAUGES[metric.gauge.name], labels, value / UNITS[metric.unit].per_base_unit)


def _review_samples(workload: Workload) -> Iterator[Sample]:
    common = (workload.agent,)
    yield Sample(catalogue.REVIEW_ITEMS, common, workload.open_items)
    yield Sample(catalogue.REVIEW_OLDEST, common, workload.oldest_item)
    yield Sample(catalogue.REVIEW_LAST, common, workload.last_review)
    for status, count in workload.cases.items():
        yield Sample(catalogue.CASES, (*common, status), count)
