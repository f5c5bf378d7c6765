"""Explains a report: what the canary does differently from control."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from canaryloop.analysis.comparison.guard_ranking import harmful_sign, worst_first
from canaryloop.analysis.comparison.options import Options
from canaryloop.analysis.comparison.report import MetricResult, Report
from canaryloop.analysis.explanation.cause import Cause
from canaryloop.analysis.explanation.error_texts import Examples, find_examples, with_error_texts
from canaryloop.analysis.explanation.harm import Harm
from canaryloop.analysis.explanation.observations import Observations
from canaryloop.analysis.explanation.reading import Reading, Scope, Side, read_sides
from canaryloop.analysis.explanation.search import find_causes
from canaryloop.analysis.metrics.definitions import Metric, metric_named
from canaryloop.analysis.sessions.traffic_filter import choose_traffic
from canaryloop.settings import Settings
from canaryloop.store.database import Store

_MOST_METRICS = 4
# These are searched whatever the guards say, so that a failing tool is named before it has done proven harm.
_FAILURES = ("error", "tool_error")


@dataclass(frozen=True)
class Leads:
    """Causes whose errors are known only by their kinds, so that they hold no text and may be kept."""

    agent: str
    causes: list[Cause]
    examples: Examples

    def shown(self, store: Store) -> list[Cause]:
        with store.connection() as connection:
            return with_error_texts(connection, self.agent, self.causes, self.examples)


def explained(store: Store, settings: Settings, report: Report, options: Options, now: datetime) -> Report:
    """Return a report with its causes. `options` are those that it was made with."""
    return report.model_copy(update={"causes": find_leads(store, settings, report, options, now).shown(store)})


def find_leads(store: Store, settings: Settings, report: Report, options: Options, now: datetime) -> Leads:
    maturity = settings.maturity_minutes if options.maturity_minutes is None else options.maturity_minutes
    with store.connection() as connection:
        scope = Scope(
            report.agent,
            Side(report.control, options.since, options.until),
            Side(report.canary, options.since, options.until),
            mature_before=now - timedelta(minutes=maturity),
            traffic=choose_traffic(connection, settings, report.agent, options.where),
            side_by_side=not options.before_after,
        )

    def read(scope: Scope, metrics: Sequence[Metric]) -> Reading:
        with store.connection() as connection:
            return read_sides(connection, scope, metrics)

    causes = explain_metrics(report.metrics, scope, read, settings.handoff_tools)
    with store.connection() as connection:
        return Leads(report.agent, causes, find_examples(connection, scope, causes))


def explain_metrics(
    results: dict[str, MetricResult],
    scope: Scope,
    read: Callable[[Scope, Sequence[Metric]], Reading],
    handoff_tools: Collection[str] = (),
) -> list[Cause]:
    """Return the causes of the guards that look worst. A harm that began late is explained from its onset."""
    keys = _choose_metrics(results)
    starts = {key: onset.since if (onset := results[key].onset) else results[key].tested_since for key in keys}
    harms = {}
    for start in dict.fromkeys(starts.values()):
        since = max(filter(None, (start, scope.canary.since)), default=None)
        own = replace(scope, control=replace(scope.control, since=since), canary=replace(scope.canary, since=since))
        metrics = [metric_named(key, results[key].better) for key in keys if starts[key] == start]
        reading = read(own, metrics)
        tables = {each.table for each in metrics}
        observed = {table: Observations(reading, table, side_by_side=scope.side_by_side) for table in tables}
        for metric in metrics:
            is_proven = results[metric.key].status == "worse"
            harms[metric.key] = Harm(metric, observed[metric.table], is_proven=is_proven), own
    measured = sum(each.guard and each.difference is not None for each in results.values())
    return find_causes([harms[key] for key in keys], handoff_tools, chosen_from=measured)


def _choose_metrics(results: dict[str, MetricResult]) -> list[str]:
    """Return the metrics to explain. Proven harms come first, and among them those that users feel."""
    guards = worst_first(results)
    leaning = [key for key, guard in guards.items() if (guard.difference or 0) * harmful_sign(guard) > 0]
    keys = dict.fromkeys([*leaning[:_MOST_METRICS], *(key for key in _FAILURES if key in results)])
    return sorted(keys, key=lambda key: (results[key].status != "worse", key == "tool_error"))
