"""A report and its history, arranged for the templates."""

from dataclasses import dataclass
from datetime import datetime

from markupsafe import Markup

from canaryloop.analysis.metrics import metric_named
from canaryloop.analysis.report import MetricResult, Report, Segment
from canaryloop.analysis.rollouts.history import GuardPoint, History
from canaryloop.service.pages import guards

_SEGMENTS_WORST_FIRST = ("harmed", "undecided", "within_margin", "too_small")


@dataclass(frozen=True)
class Row:
    key: str
    result: MetricResult
    chart: Markup | None = None

    @property
    def meaning(self) -> str:
        return metric_named(self.key).meaning


@dataclass(frozen=True)
class Figures:
    guards: list[Row]
    others: list[Row]
    unmeasured: list[str]
    segments: list[tuple[Segment, Row | None]]
    """Each with the guard that stands worst in it."""


def figures_of(report: Report) -> Figures:
    from canaryloop.service.pages.charts import interval_chart

    ranked = guards.worst_first(report.metrics)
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
        others=others,
        unmeasured=[each.key for each in rest if each not in others],
        segments=[(segment, worst_guard(segment.metrics)) for segment in segments],
    )


def worst_guard(metrics: dict[str, MetricResult]) -> Row | None:
    """Of those that have an estimate."""
    ranked = guards.worst_first(metrics).items()
    return next((Row(key, guard) for key, guard in ranked if guard.difference is not None), None)


def trends_of(report: Report, history: History) -> list[Row]:
    """A chart for each guard that has had an estimate at two times or more."""
    from canaryloop.service.pages.charts import history_chart

    rows, rollback = [], history.rollout.rollback
    for key, guard in guards.worst_first(report.metrics).items():
        points = {point.time: point.guards[key] for point in history.evaluations if key in point.guards}
        if len(known := [(time, point) for time, point in points.items() if point.difference is not None]) > 1:
            alternative = f"{key} over time. {_at(*known[0])} {_at(*known[-1])} Margin {guards.margin_text(guard)}."
            sign, moment = guards.harmful_sign(guard), rollback.at if rollback else None
            rows.append(Row(key, guard, history_chart(list(points), list(points.values()), sign, moment, alternative)))
    return rows


def _at(time: datetime, point: GuardPoint) -> str:
    return f"At {time:%Y-%m-%d %H:%M} UTC, {guards.interval_text(point.interval, point.unit)}."
