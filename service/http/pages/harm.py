"""Says which guard of a rollout failed, and builds the links from its numbers to the canary's sessions."""

from canaryloop.analysis.comparison.guard_ranking import worst_first, worst_guard
from canaryloop.analysis.comparison.report import MetricResult, Report, Segment
from canaryloop.analysis.rollouts.models import RolloutReport
from canaryloop.analysis.sessions.session_filter import SessionFilter
from canaryloop.analysis.sessions.where import read_where


def troubled_guards(metrics: dict[str, MetricResult]) -> list[str]:
    """Return the guards that are or look worse, the worst first."""
    return [key for key, guard in worst_first(metrics).items() if guard.status == "worse" or guard.suspect]


def harmed_segment(report: RolloutReport) -> Segment | None:
    """Return the first harmed segment, if the harm shows only there."""
    harmed = (segment for segment in report.segments if segment.status == "harmed")
    return None if troubled_guards(report.metrics) else next(harmed, None)


def failed_guard(report: Report, segment: Segment | None = None) -> str:
    """Return the guard whose sessions to read first. With no harm in sight, that is completion."""
    metrics = (segment or report).metrics
    if troubled := troubled_guards(metrics):
        return troubled[0]
    measured = "completion" in metrics and metrics["completion"].canary is not None
    return "completion" if measured else worst_guard(metrics) or "completion"


def canary_sessions(report: RolloutReport, metric: str | None = None, segment: Segment | None = None) -> SessionFilter:
    """Return the filter for a rollout's canary sessions, or for those behind a metric, from the onset of its harm."""
    result = (segment or report).metrics.get(metric or "")
    since = result.onset.since if result and result.onset else report.started_at
    until = report.closed_at if report.closed_at and report.closed_at > since else None
    where = report.where | (read_where({segment.by: segment.value}) if segment and segment.value else {})
    without = segment.by if segment and not segment.value else None
    chosen = SessionFilter(version=report.canary, since=since, until=until, where=where, without=without)
    return chosen.showing(metric, result.better if result else None) if metric else chosen
