"""Defines a plan as `--json` and the route give it."""

from pydantic import BaseModel, Field

from canaryloop.analysis.comparison.report import Unit
from canaryloop.analysis.planning.request import Routing


class ForecastPoint(BaseModel):
    """How far a rollout has come."""

    canary_users: int
    users: int = Field(description="Different users, on both versions together.")
    sessions: int
    days: float


class Forecast(BaseModel):
    """Simulated rollouts of one canary, up to the deadline."""

    metric: str | None = Field(description="The one that is harmed. Null for an equal canary.")
    harm: float = Field(description="In the unit of the metric's margin.")
    promoted: float
    rolled_back: float
    median: ForecastPoint | None = Field(description="By when half have a verdict. Null if that is past the deadline.")
    p90: ForecastPoint | None = Field(description="By when 90% have a verdict. Null if that is past the deadline.")


class PlannedGuard(BaseModel):
    unit: Unit
    margin: float = Field(description="The one that applies. On money or time, a share of control's value.")
    watched: bool = Field(False, description="Whether it can only roll back, so that a promotion needs no proof of it.")
    baseline: float | None = Field(description="Null for money or time that was neither given nor measured.")
    spread: float | None
    correlation: float


class PlannedTraffic(BaseModel):
    users_per_day: float
    sessions_per_user: float
    turns_per_session: float
    returning: float
    activity_spread: float
    population: int | None
    measured_days: float | None = Field(description="The span of the events that were measured, if any.")


class PlannedEvidence(BaseModel):
    """What completion rests on, and what more outcomes would do."""

    declared_outcomes: float = Field(description="The share of sessions with an outcome.")
    declared_completion: float = Field(description="The share completed among those, as measured or assumed.")
    visible_failures: float = Field(description="The share of all sessions that do not count as completed.")
    given_margin: float = Field(description="Completion's margin in the rules, which thin evidence narrows.")
    lacking: str | None = Field(description="Why no promotion can come by the deadline, if it is for want of evidence.")
    with_all_outcomes: Forecast | None = Field(
        description="An equal canary, if every session declared an outcome. Null where they all do."
    )


class Shortfall(BaseModel):
    """What can be done where over a tenth of equal canaries would have no verdict by the deadline."""

    at_deadline: ForecastPoint
    share: float = Field(description="At which the provable margins hold: 50% if the plan's leaves too few users.")
    provable_margins: dict[str, float | None] = Field(
        description="With these as `margins`, 90% of equal canaries are promoted in time. Null where none would do."
    )
    session_share: float = Field(description="At which `by_session` holds: 50% if the plan's is too little.")
    by_session: list[Forecast] | None = Field(description="The forecasts if the router split sessions, and not users.")


class FixedSample(BaseModel):
    """The size of a two-sided test that is read once."""

    metric: str
    control: float
    canary: float
    per_group: int = Field(description="Independent sessions, or turns for a metric of turns.")


class Plan(BaseModel):
    summary: list[str]
    agent: str | None
    share: float
    routing: Routing
    alpha: float
    power: float
    deadline_days: float
    guards: dict[str, PlannedGuard]
    traffic: PlannedTraffic | None = Field(description="Null if only a fixed-sample size was asked for.")
    forecasts: list[Forecast] = Field(description="An equal canary, then each harm alone.")
    too_small: Shortfall | None
    evidence: PlannedEvidence | None = Field(None, description="Null with no traffic, or no guard on completion.")
    fixed_samples: list[FixedSample]
    notes: list[str]
