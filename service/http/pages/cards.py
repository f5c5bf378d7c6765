"""Chooses what a rollout's card on the overview shows."""

from dataclasses import dataclass

from canaryloop.analysis.comparison.guard_ranking import best_gain, is_harmed, is_quiet, shown_values
from canaryloop.analysis.comparison.report import MetricResult, Report, Segment
from canaryloop.analysis.rollouts.models import RolloutReport
from canaryloop.service.http.pages.advice import Advice, Urgency
from canaryloop.service.http.pages.guards import harm_of
from canaryloop.service.http.pages.report import Row, worst_guard


@dataclass(frozen=True)
class RolloutRow:
    report: RolloutReport
    advice: Advice
    guard: Row | None
    """The guard that the card leads with."""
    role: str = "Worst guard"
    """Why it leads."""
    segment: Segment | None = None
    """The harmed segment that the guard belongs to, where the total shows no harm."""
    latest: MetricResult | None = None
    """The guard's present figures, where the card shows others from the time of the rollback."""
    gain: Row | None = None
    """A proven gain, where a guard that is still open leads."""

    @property
    def declared(self) -> MetricResult | None:
        """The rate among declared outcomes, if the guard is completion and says less than that rate over its span."""
        declared = (self.segment or self.report).metrics.get("declared_completion")
        if self.latest or not (self.guard and self.guard.key == "completion" and declared and declared.guard):
            return None
        return declared if declared.difference is not None and (declared.onset or not self.guard.result.onset) else None

    @property
    def sort_key(self) -> tuple[Urgency, float, str]:
        harm = self.guard and harm_of(self.guard.result)
        return self.advice.urgency, -harm.estimate if harm else 0, self.report.rollout


def rollout_row(report: RolloutReport, advice: Advice, at_rollback: Report | None = None) -> RolloutRow:
    """Return a rollout's card. It leads with the cause of a rollback, else with a concern, else with a proven gain."""
    if report.verdict == "rollback" and at_rollback and (cause := worst_guard(at_rollback.metrics)):
        latest = report.metrics.get(cause.key)
        return RolloutRow(
            report, advice, cause, "Rolled back on this", latest=None if latest == cause.result else latest
        )
    harmed = next((segment for segment in report.segments if segment.status == "harmed"), None)
    if harmed and not any(map(is_harmed, report.metrics.values())):
        return RolloutRow(report, advice, worst_guard(harmed.metrics), segment=harmed)
    moved = {key: each for key, each in report.metrics.items() if each.status == "worse" or _has_moved(each)}
    worst = worst_guard(moved) or worst_guard(report.metrics)
    if report.verdict == "rollback" or (key := best_gain(report.metrics)) is None:
        return RolloutRow(report, advice, worst)
    gain = Row(key, report.metrics[key])
    if worst and not is_quiet(worst.result) and worst.result.status in ("worse", "undecided"):
        return RolloutRow(report, advice, worst, gain=gain)
    return RolloutRow(report, advice, gain, "Best gain")


def _has_moved(guard: MetricResult) -> bool:
    """Return whether a guard says anything. One that is 0 on both versions does not."""
    values = shown_values(guard)
    return (values.control, values.canary) != (0, 0)
