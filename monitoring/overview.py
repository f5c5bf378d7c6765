"""Measures the overview of each agent's recent quality, spend and review work, and stores it for scrapes and pages."""

import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta

from pydantic import BaseModel, Field, ValidationError

from canaryloop.analysis.metrics.recent import LONGEST_NAME, VersionQuality, measure_versions
from canaryloop.analysis.metrics.recent_tools import ToolCalls, measure_tools
from canaryloop.analysis.metrics.spend import Spend, measure_spend
from canaryloop.analysis.sessions.backlog import EVENT_BATCHES
from canaryloop.analysis.sessions.environments import EXCLUDED, find_exclusions
from canaryloop.analysis.sessions.inventory import kinds_sent
from canaryloop.analysis.sessions.orphans import count_recent_orphans
from canaryloop.analysis.sessions.traffic_filter import choose_traffic
from canaryloop.clock import EPOCH
from canaryloop.errors import UnavailableError
from canaryloop.jobs import Job
from canaryloop.review.queue.workload import Workload
from canaryloop.review.service import ReviewService
from canaryloop.store.database import Connection

MOST_AGENTS = 100
_CHECK_DUE_EVERY_SECONDS = 0.5
# Measuring takes at most this share of the time, however much traffic a month holds.
_LARGEST_DUTY_CYCLE = 0.05
# One slow pass, as at a start or beside an import, says little of the next. The quickest of this many sets the pace.
_PACING_PASSES = 3
_ROUNDS_UNTIL_STALE = 3
_GRACE = timedelta(minutes=1)

# A month and a little more, so that an agent is listed for as long as it can have spend.
_RECENT_AGENTS = f"""
    SELECT agent, maxOrNullIf(time, NOT {EXCLUDED})
    FROM turns
    WHERE day >= toDate({{now:DateTime64(6, 'UTC')}}) - 32 AND length(agent) <= {LONGEST_NAME}
    GROUP BY agent
    ORDER BY count() DESC, agent
"""


class AgentOverview(BaseModel):
    agent: str
    last_turn: datetime | None = Field(description="Null for an agent of which only orphans or tests came lately.")
    versions: list[VersionQuality] = Field(description="Those with a turn in the last day, the busiest first.")
    earlier_versions: list[VersionQuality] = Field([], description="The others with a turn in the last week.")
    mature_before: datetime | None = Field(None, description="When the windows of sessions end.")
    spend: list[Spend] = Field(description="Empty while the agent's cost is unmeasured.")
    orphans: int = Field(description="Events received in the last day that have found no turn.")
    tools: list[ToolCalls] = Field([], description="The calls of those versions, by window and tool.")


class Overview(BaseModel):
    time: datetime
    every_seconds: float = Field(description="When the next is due.")
    settle_lag_seconds: float = Field(description="How long the oldest stored event has waited to be settled.")
    agents: list[AgentOverview] = Field(description="Those with a turn in the last month, the busiest first.")
    reviews: list[Workload]

    def of(self, agent: str | None) -> "Overview":
        """Return the part that concerns one agent, or with None the whole."""
        agents = [each for each in self.agents if agent in (None, each.agent)]
        reviews = [each for each in self.reviews if agent in (None, each.agent)]
        return self.model_copy(update={"agents": agents, "reviews": reviews})

    def is_stale(self, now: datetime) -> bool:
        return abs(now - self.time) > timedelta(seconds=_ROUNDS_UNTIL_STALE * self.every_seconds) + _GRACE


def read_overview(connection: Connection) -> Overview | None:
    """Return the latest overview, or None if there is none or another release wrote it in another shape."""
    for (body,) in connection.rows("SELECT body FROM overviews ORDER BY time DESC LIMIT 1"):
        with suppress(ValidationError):
            return Overview.model_validate_json(body)
    return None


class OverviewRefresher:
    """Measures and stores the overview, from one thread. `stalled_since` says since when events have been unstored."""

    def __init__(
        self, review_service: ReviewService, stalled_since: Callable[[], datetime | None] = lambda: None
    ) -> None:
        self._review_service, self._stalled_since = review_service, stalled_since
        self._last, self._interval = EPOCH, 0.0
        self._durations = deque([0.0] * _PACING_PASSES, _PACING_PASSES)

    def jobs(self) -> list[Job]:
        return [Job("overview", _CHECK_DUE_EVERY_SECONDS, self.refresh_if_due)]

    def refresh_if_due(self) -> None:
        clock = self._review_service.clock
        # A clock that was set back makes it due too.
        if not 0 <= (clock() - self._last).total_seconds() < self._interval:
            # Set first, so that a failure is not retried at once.
            self._last, self._interval = clock(), self._review_service.settings.overview_seconds
            self._interval = self.refresh().every_seconds
            self._last = clock()

    def refresh(self) -> Overview:
        review_service, began, now = self._review_service, time.monotonic(), self._review_service.clock()
        reviews = [each for each in review_service.workloads() if len(each.agent) <= LONGEST_NAME][:MOST_AGENTS]
        with review_service.store.connection() as connection:
            settle_lag = _settle_lag(connection)
            agents = self._measure_agents(connection, now, max(settle_lag, self._store_lag(now)))
            overview = Overview(
                time=now,
                every_seconds=self._interval_after(time.monotonic() - began),
                settle_lag_seconds=settle_lag.total_seconds(),
                agents=agents,
                reviews=reviews,
            )
            connection.insert("overviews", {"time": [now], "body": [overview.model_dump_json()]})
        return overview

    def _interval_after(self, seconds: float) -> float:
        self._durations.append(seconds)
        return max(self._review_service.settings.overview_seconds, seconds, min(self._durations) / _LARGEST_DUTY_CYCLE)

    def _measure_agents(self, connection: Connection, now: datetime, lag: timedelta) -> list[AgentOverview]:
        settings, orphans = self._review_service.settings, count_recent_orphans(connection)
        excluded = find_exclusions(connection, settings)
        last_turns = {row[0]: row[1] for row in connection.rows(_RECENT_AGENTS, now=now, **excluded.parameters)}
        budgeted = [agent for agent in last_turns if agent in settings.budgets]
        names = [name for name in dict.fromkeys([*last_turns, *orphans]) if len(name) <= LONGEST_NAME]
        names = list(dict.fromkeys([*names[:MOST_AGENTS], *budgeted]))
        kinds = {name: kinds_sent(connection, name, settings, now) for name in names}
        # Test traffic costs real money, so it is left out of everything but spend.
        spend = measure_spend(connection, settings, [name for name in names if "cost" in kinds[name]], now)
        for name in kinds.keys() & {agent for agent, _ in excluded.pairs}:
            kinds[name] = kinds_sent(connection, name, settings, now, choose_traffic(connection, settings, name))
        # Sessions whose feedback is still on its way would look better, or worse, than they were.
        maturity = timedelta(minutes=settings.maturity_minutes) + lag
        versions = measure_versions(connection, kinds, now, maturity, excluded)
        active = {name: [each.version for each in versions[name].active] for name in names if "tools" in kinds[name]}
        tools = measure_tools(connection, active, now, excluded)
        return [
            AgentOverview(
                agent=name,
                last_turn=last_turns.get(name),
                versions=versions[name].active,
                earlier_versions=versions[name].earlier,
                mature_before=now - maturity,
                spend=spend.get(name, []),
                orphans=orphans.get(name, 0),
                tools=tools.get(name, []),
            )
            for name in names
        ]

    def _store_lag(self, now: datetime) -> timedelta:
        with suppress(UnavailableError):
            return now - (self._stalled_since() or now)
        return timedelta(0)


def _settle_lag(connection: Connection) -> timedelta:
    pending = EVENT_BATCHES.pending(connection)
    if not pending.rows:
        return timedelta(0)
    return timedelta(microseconds=connection.now_us() - int(pending.received[0]))
