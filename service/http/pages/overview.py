"""The home page, which lists every rollout and agent, the worst first."""

import shlex
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse

from canaryloop.analysis.metrics.aggregates import QUANTILE_ERROR
from canaryloop.analysis.metrics.definitions import DEFAULT_GUARDS, Metric, metric_named
from canaryloop.analysis.metrics.recent import WINDOWS, VersionQuality
from canaryloop.analysis.sessions.session_filter import SessionFilter
from canaryloop.monitoring.overview import AgentOverview, Overview, read_overview
from canaryloop.review.queue.workload import Workload
from canaryloop.service.http.access.rules import AccessRule, checked_by_route
from canaryloop.service.http.dependencies import CurrentCaller, CurrentRuntime
from canaryloop.service.http.pages.advice import Urgency, read_advice
from canaryloop.service.http.pages.cards import RolloutRow, rollout_row
from canaryloop.service.http.pages.rendering import page_router, render, url_of

router = page_router()
_CLOSED_SHOWN = 20
# A window includes its end and not its start, and a filter does the opposite.
_TICK = timedelta(microseconds=1)
# A metric's column stands beside that of the metric which it maps to.
_BESIDE = {"declared_completion": "completion", "approval": "thumbs_down"}


@dataclass(frozen=True)
class AgentRow:
    overview: AgentOverview
    review: Workload
    rollouts: list[RolloutRow]
    window: str
    measured_at: datetime

    @property
    def versions(self) -> list[VersionQuality]:
        if self.window != "7d":
            return self.overview.versions
        return sorted(self._all_versions, key=lambda each: -each.windows["7d"].turns)

    @property
    def _all_versions(self) -> list[VersionQuality]:
        return [*self.overview.versions, *self.overview.earlier_versions]

    @property
    def _mature_before(self) -> datetime:
        return (self.overview.mature_before or self.measured_at) + _TICK

    def sessions(self, version: str, metric: Metric | None = None) -> SessionFilter:
        """Return the filter for the sessions that a version's row counts, or for those behind one of its metrics."""
        end = self.measured_at + _TICK if metric and metric.table == "turns" else self._mature_before
        counted = SessionFilter(version=version, since=end - WINDOWS[self.window], until=end)
        return counted.showing(metric.key) if metric else counted

    def immature_sessions(self, version: str) -> SessionFilter:
        return SessionFilter(version=version, since=self._mature_before)

    @property
    def columns(self) -> list[Metric]:
        """The main guards, and the watched ones that any version has a value of."""
        known = {key for each in self._all_versions for window in each.windows.values() for key in window.metrics}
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
            rollout_row(
                report, read_advice(connection, report), runtime.rollouts.report_at_rollback(connection, report)
            )
            for report in runtime.rollouts.open_reports(connection)
            if caller.may_see(report.agent)
        ]
    overview = overview and overview.of(caller.agent)
    rollouts.sort(key=lambda row: row.sort_key)
    agents = _agent_rows(overview, rollouts, window) if overview else []
    return render(
        request,
        "overview.html",
        overview=overview,
        rollouts=rollouts,
        needing_attention=sum(row.advice.urgency <= Urgency.ATTENTION for row in rollouts),
        closed=runtime.rollouts.closed_lately(caller.agent, _CLOSED_SHOWN),
        agents=agents,
        unlisted=sorted(
            set(filter(caller.may_see, runtime.review_service.choices().agents))
            - {row.overview.agent for row in agents}
        ),
        window=window,
        maturity_minutes=runtime.settings.maturity_minutes,
        quantile_error=QUANTILE_ERROR,
        url=shlex.quote(url_of(request)),
        now=runtime.clock(),
    )


@router.get("/rollouts")
@AccessRule("read", checked_by_route)
def show_rollouts() -> RedirectResponse:
    """Lead to the overview, which is the list of rollouts."""
    return RedirectResponse("/", 303)


def _agent_rows(overview: Overview, rollouts: list[RolloutRow], window: str) -> list[AgentRow]:
    reviews = {each.agent: each for each in overview.reviews}
    rows = [
        AgentRow(
            each,
            reviews.get(each.agent) or Workload(agent=each.agent),
            [row for row in rollouts if row.report.agent == each.agent],
            window,
            overview.time,
        )
        for each in overview.agents
    ]
    return sorted(rows, key=lambda row: row.sort_key)
