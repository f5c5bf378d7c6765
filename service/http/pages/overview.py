"""The home page, which lists every rollout and agent, the worst first."""

import shlex
from dataclasses import dataclass
from typing import Literal

from fastapi import Request
from fastapi.responses import HTMLResponse

from canaryloop.analysis.comparison.guard_ranking import is_harmed
from canaryloop.analysis.comparison.report import MetricResult, Segment
from canaryloop.analysis.metrics.definitions import DEFAULT_GUARDS, Metric, metric_named
from canaryloop.analysis.rollouts.models import RolloutReport
from canaryloop.monitoring.overview import AgentOverview, Overview, read_overview
from canaryloop.review.queue.workload import Workload
from canaryloop.service.http.access.rules import AccessRule, checked_by_route
from canaryloop.service.http.dependencies import CurrentCaller, CurrentRuntime
from canaryloop.service.http.pages.advice import Advice, Urgency, read_advice
from canaryloop.service.http.pages.guards import harm_of
from canaryloop.service.http.pages.rendering import page_router, render, url_of
from canaryloop.service.http.pages.report import Row, worst_guard

router = page_router()
_CLOSED_SHOWN = 20
# A metric's column stands beside that of the metric which it maps to.
_BESIDE = {"declared_completion": "completion", "approval": "thumbs_down"}


@dataclass(frozen=True)
class RolloutRow:
    report: RolloutReport
    advice: Advice
    guard: Row | None
    segment: Segment | None
    """The harmed segment that the guard belongs to, where the total shows no harm."""

    @property
    def declared(self) -> MetricResult | None:
        """The rate among declared outcomes, if the guard is completion and says less than that rate over its span."""
        declared = (self.segment or self.report).metrics.get("declared_completion")
        if not (self.guard and self.guard.key == "completion" and declared and declared.guard):
            return None
        return declared if declared.difference is not None and (declared.onset or not self.guard.result.onset) else None

    @property
    def sort_key(self) -> tuple[Urgency, float, str]:
        harm = self.guard and harm_of(self.guard.result)
        return self.advice.urgency, -harm.estimate if harm else 0, self.report.rollout


@dataclass(frozen=True)
class AgentRow:
    overview: AgentOverview
    review: Workload
    rollouts: list[RolloutRow]

    @property
    def columns(self) -> list[Metric]:
        """The main guards, and the watched ones that any version has a value of."""
        known = {key for each in self.overview.versions for window in each.windows.values() for key in window.metrics}
        keys = sorted(DEFAULT_GUARDS, key=lambda key: DEFAULT_GUARDS.index(_BESIDE.get(key, key)))
        return [metric for metric in map(metric_named, keys) if metric.default_margin or metric.key in known]

    @property
    def sort_key(self) -> tuple[Urgency, float]:
        """Agents sort by their worst rollout or budget, and then by their worst version's completion."""
        urgencies = [Urgency.FINE, *(row.advice.urgency for row in self.rollouts)]
        for spend in self.overview.spend:
            if spend.budget_usd is not None and spend.forecast_usd > spend.budget_usd:
                urgencies.append(Urgency.HARM if spend.passed else Urgency.ATTENTION)
        completions = (version.windows["1d"].metrics.get("completion", 1) for version in self.overview.versions)
        return min(urgencies), min(completions, default=1)


@router.get("/")
@AccessRule("read", checked_by_route)
def show_overview(
    request: Request, runtime: CurrentRuntime, caller: CurrentCaller, window: Literal["1h", "1d", "7d"] = "1d"
) -> HTMLResponse:
    with runtime.store.connection() as connection:
        overview = read_overview(connection)
        rollouts = [
            rollout_row(report, read_advice(connection, report))
            for report in runtime.rollouts.open_reports(connection)
            if caller.may_see(report.agent)
        ]
    overview = overview and overview.of(caller.agent)
    rollouts.sort(key=lambda row: row.sort_key)
    closed = [(each.closed_at, each) for each in runtime.rollouts.latest(caller.agent) if each.closed_at]
    agents = _agent_rows(overview, rollouts) if overview else []
    return render(
        request,
        "overview.html",
        overview=overview,
        rollouts=rollouts,
        needing_attention=sum(row.advice.urgency <= Urgency.ATTENTION for row in rollouts),
        closed=[each for _, each in sorted(closed, key=lambda pair: pair[0], reverse=True)[:_CLOSED_SHOWN]],
        agents=agents,
        unlisted=sorted(
            set(filter(caller.may_see, runtime.review_service.choices().agents))
            - {row.overview.agent for row in agents}
        ),
        window=window,
        url=shlex.quote(url_of(request)),
        now=runtime.clock(),
    )


def rollout_row(report: RolloutReport, advice: Advice) -> RolloutRow:
    """Return a rollout's card, with its worst guard."""
    harmed = None
    if not any(map(is_harmed, report.metrics.values())):
        harmed = next((segment for segment in report.segments if segment.status == "harmed"), None)
    return RolloutRow(report, advice, worst_guard((harmed or report).metrics), harmed)


def _agent_rows(overview: Overview, rollouts: list[RolloutRow]) -> list[AgentRow]:
    reviews = {each.agent: each for each in overview.reviews}
    rows = [
        AgentRow(
            each,
            reviews.get(each.agent) or Workload(agent=each.agent),
            [row for row in rollouts if row.report.agent == each.agent],
        )
        for each in overview.agents
    ]
    return sorted(rows, key=lambda row: row.sort_key)
