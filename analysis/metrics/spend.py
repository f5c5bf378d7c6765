"""Measures what each agent has spent this day and this month, against its budgets."""

from datetime import UTC, datetime, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

from pydantic import BaseModel, Field

from canaryloop.settings import Budget, Settings
from canaryloop.store.database import Connection

Period = Literal["day", "month"]

_PACE_WINDOW = timedelta(days=1)
# An agent's first minutes say little of its pace.
_SHORTEST_PACE_WINDOW = timedelta(hours=1)


class Spend(BaseModel):
    period: Period
    start: datetime
    usd: float = Field(description="Of the turns whose cost is known.")
    unpriced_turns: int = Field(description="The others.")
    forecast_usd: float = Field(description="By the period's end, at the pace of the last 24 hours.")
    budget_usd: float | None

    @property
    def passed(self) -> bool:
        return self.budget_usd is not None and self.usd > self.budget_usd


def periods_at(now: datetime, zone: ZoneInfo) -> dict[Period, tuple[datetime, datetime]]:
    """Return the start and end, in UTC, of the current day and month in a time zone."""
    day = now.astimezone(zone).replace(hour=0, minute=0, second=0, microsecond=0, fold=0)
    month = day.replace(day=1)
    return {
        "day": (day.astimezone(UTC), (day + timedelta(days=1)).astimezone(UTC)),
        "month": (month.astimezone(UTC), (month + timedelta(days=32)).replace(day=1).astimezone(UTC)),
    }


def measure_spend(
    connection: Connection, settings: Settings, agents: list[str], now: datetime
) -> dict[str, list[Spend]]:
    """Return the spend of agents whose cost is measured. An agent with no turn in a period has spent nothing."""
    periods = periods_at(now, settings.budget_time_zone)
    starts = {period: start for period, (start, _) in periods.items()} | {"pace": now - _PACE_WINDOW}
    rows = connection.rows(
        """
        SELECT agent, name, sum(ifNull(cost_usd, 0)), countIf(cost_usd IS NULL), min(time)
        FROM (
            SELECT agent, time, cost_usd FROM turns FINAL
            WHERE agent IN {agents:Array(String)} AND day >= toDate({first:DateTime64(6, 'UTC')})
                AND time <= {now:DateTime64(6, 'UTC')}
        )
        ARRAY JOIN {names:Array(String)} AS name, {starts:Array(Int64)} AS start
        WHERE toUnixTimestamp(time) >= start
        GROUP BY agent, name
        """,
        agents=agents,
        first=min(starts.values()),
        now=now,
        names=list(starts),
        starts=[int(start.timestamp()) for start in starts.values()],
    )
    sums = {(agent, name): rest for agent, name, *rest in rows}
    found: dict[str, list[Spend]] = {agent: [] for agent in agents}
    for agent in agents:
        recent, _, since = sums.get((agent, "pace"), (0, 0, now))
        since = min(since, sums.get((agent, "month"), (0, 0, now))[2])
        pace = recent / min(max(now - since, _SHORTEST_PACE_WINDOW), _PACE_WINDOW).total_seconds()
        budget = settings.budgets.get(agent, Budget())
        for period, (start, end) in periods.items():
            usd, unpriced, _ = sums.get((agent, period), (0, 0, now))
            found[agent].append(
                Spend(
                    period=period,
                    start=start,
                    usd=usd,
                    unpriced_turns=unpriced,
                    forecast_usd=usd + pace * (end - now).total_seconds(),
                    budget_usd=budget.daily_usd if period == "day" else budget.monthly_usd,
                )
            )
    return found
