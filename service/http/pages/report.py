"""Arranges a report and its history for the templates."""

from dataclasses import dataclass
from datetime import datetime

from markupsafe import Markup

from canaryloop.analysis.comparison import guard_ranking
from canaryloop.analysis.comparison.report import MetricResult, Report, Segment
from canaryloop.analysis.metrics.definitions import format_value, metric_named
from canaryloop.analysis.rollouts.history import GuardPoint
from canaryloop.analysis.rollouts.timeline import Timeline
from canaryloop.service.http.pages import guards
from canaryloop.service.http.pages.charts import history_chart, interval_chart

_SEGMENTS_WORST_FIRST = ("harmed", "undecided", "within_margin", "too_small")
# A broken canary shows most signs of failure at once, and a chart for each would bury the main guards.
_MOST_WATCHED_CHARTS = 2


@dataclass(frozen=True)
class Row:
    """One metric of a report, with its chart if it has one."""

    key: str
    result: MetricResult
    chart: Markup | None = None

    @property
    def meaning(self) -> str:
        return metric_named(self.key).meaning


@dataclass(frozen=True)
class Figures:
    """The metrics of a report, in the groups that a page shows."""

    guards: list[Row]
    """The guards with a chart: all that a promotion waits for, and the worst of the watched ones that are a concern."""
    concerns: list[Row]
    """The other watched guards that are or look worse."""
    watched: list[Row]
    """The watched guards that are no concern, in the report's order."""
    others: list[Row]
    unmeasured: list[str]
    segments: list[tuple[Segment, Row | None]]
    """Each segment with its worst guard."""


def figures_of(report: Report) -> Figures:
    quiet = {key: metric for key, metric in report.metrics.items() if guard_ranking.is_quiet(metric)}
    ranked, concerns = _charted(report)
    span = guards.span_of(ranked.values())

    def row(key: str, guard: MetricResult) -> Row:
        harm = guards.harm_of(guard)
        return Row(
            key, guard, harm and interval_chart(harm, span, guards.margin_text(guard), guards.describe(key, guard))
        )

    rest = [Row(key, metric) for key, metric in report.metrics.items() if not metric.guard]
    others = [each for each in rest if (each.result.control, each.result.canary) != (None, None)]
    segments = sorted(report.segments, key=lambda segment: _SEGMENTS_WORST_FIRST.index(segment.status))
    return Figures(
        guards=[row(key, guard) for key, guard in ranked.items()],
        concerns=[Row(key, guard) for key, guard in concerns.items()],
        watched=[Row(key, guard) for key, guard in quiet.items()],
        others=others,
        unmeasured=[each.key for each in rest if each not in others],
        segments=[(segment, worst_guard(segment.metrics)) for segment in segments],
    )


def _charted(report: Report) -> tuple[dict[str, MetricResult], dict[str, MetricResult]]:
    """Return the guards that get a chart, and the watched ones of concern for which there is no room."""
    ranked = {
        key: each for key, each in guard_ranking.worst_first(report.metrics).items() if not guard_ranking.is_quiet(each)
    }
    spare = [key for key, guard in ranked.items() if guard.watched][_MOST_WATCHED_CHARTS:]
    return {key: guard for key, guard in ranked.items() if key not in spare}, {key: ranked[key] for key in spare}


def worst_guard(metrics: dict[str, MetricResult]) -> Row | None:
    key = guard_ranking.worst_guard(metrics)
    return None if key is None else Row(key, metrics[key])


def trends_of(report: Report, timeline: Timeline) -> list[Row]:
    """Return a chart for each guard that has had an estimate at two times or more.

    A watched guard has one only if it is among the worst now, or has calmed down after being proven worse.
    """
    rows = []
    charted, _ = _charted(report)
    for key, guard in guard_ranking.worst_first(report.metrics).items():
        points = {point.time: point.guards[key] for point in timeline.points if key in point.guards}
        calmed = guard_ranking.is_quiet(guard) and any(point.status == "worse" for point in points.values())
        if key not in charted and not calmed:
            continue
        if len(known := [(time, point) for time, point in points.items() if point.difference is not None]) > 1:
            sign, moment = guard_ranking.harmful_sign(guard), timeline.rollback_at
            alt_text = f"{key} over time. {_describe_point(*known[0], sign)} {_describe_point(*known[-1], sign)}"
            rows.append(Row(key, guard, history_chart(list(points), list(points.values()), sign, moment, alt_text)))
    return rows


def _describe_point(time: datetime, point: GuardPoint, sign: int) -> str:
    interval = guards.interval_text(point.interval, point.unit)
    margin = format_value(point.margin and point.margin * sign, point.unit, signed=True)
    return f"At {time:%Y-%m-%d %H:%M} UTC, {interval}, margin {margin}."
