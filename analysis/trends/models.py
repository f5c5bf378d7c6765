"""Defines what a trend is asked, and the replies."""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from canaryloop.analysis.comparison.options import Moment
from canaryloop.analysis.sessions.where import Where
from canaryloop.strict_model import StrictModel, blank_as_none

Step = Literal["1h", "1d"]
OptionalName = Annotated[str | None, BeforeValidator(blank_as_none)]
OptionalMoment = Annotated[Moment | None, BeforeValidator(blank_as_none)]


class TrendFilter(StrictModel):
    """Which of an agent's sessions and turns count. Young sessions do."""

    agent: OptionalName = Field(None, description="May be left out where there is only one.")
    version: OptionalName = Field(None, description="Only this version.")
    since: OptionalMoment = Field(None, description="Leave out what began before this. Default: all history.")
    until: OptionalMoment = Field(None, description="Leave out what began from this time on.")
    where: Where = Field({}, description="As in `scenario=refund`: by scenario, role, model or an attribute.")

    @model_validator(mode="after")
    def _span_is_not_empty(self) -> Self:
        if self.since and self.until and self.since >= self.until:
            raise ValueError("The time `since` should be before `until`")
        return self


class TrendQuery(TrendFilter):
    metric: str = Field("completion", description="A metric's key, such as `latency_p95` or `score:judge`.")
    step: Step = Field("1h", description="An hour or a day, in the zone `review_time_zone`.")


class Point(BaseModel):
    time: datetime = Field(description="When the hour or day begins.")
    version: str
    value: float
    sessions: int = Field(description="How many sessions the value rests on.")


class Trend(BaseModel):
    agent: str
    metric: str
    unit: str
    step: Step
    time_zone: str
    measured: bool = Field(description="Whether the agent sends what the metric needs.")
    points: list[Point] = Field(description="By time and version. There is none where the value is unknown.")


class SpendPoint(BaseModel):
    time: datetime = Field(description="When the day begins.")
    model: str = Field(description="Empty for the turns that name none.")
    usd: float | None = Field(description="Of the turns whose cost is known, or null if there is none.")
    turns: int
    unpriced_turns: int = Field(description="Those of unknown cost.")


class SpendTrend(BaseModel):
    agent: str
    time_zone: str
    points: list[SpendPoint]
    test_usd: float | None = Field(description="What the test environments spent. Budgets count it, and points do not.")


class ToolUse(BaseModel):
    tool: str
    version: str
    calls: int
    failures: int
    mean_latency_ms: float | None = Field(description="Of the calls that were sent with a latency.")
    max_latency_ms: float | None


class ToolTable(BaseModel):
    agent: str
    tools: list[ToolUse] = Field(description="The tool with the most failures, and then calls, comes first.")
    more_tools: int = Field(description="How many further tools are left out.")
