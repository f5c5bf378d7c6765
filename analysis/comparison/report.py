"""Defines the report that `compare --json`, `/v1/compare` and a rollout all give. A value with no data is None."""

from datetime import datetime
from typing import TYPE_CHECKING, Literal, Self

from pydantic import BaseModel, Field

from canaryloop.analysis.explanation.cause import Cause
from canaryloop.analysis.metrics.definitions import UNITS

Verdict = Literal["rollback", "promote", "wait", "inconclusive"]
Status = Literal["worse", "better", "within_margin", "undecided", "no_data"]
SegmentStatus = Literal["harmed", "within_margin", "undecided", "too_small"]

# A type checker cannot read a Literal whose values are computed.
if TYPE_CHECKING:
    Unit = str
else:
    Unit = Literal[tuple(UNITS)]


class Arm(BaseModel):
    users: int = Field(description="Users of the mature sessions. A session with no user counts as one.")
    sessions: int = Field(description="Mature sessions that began on this version.")
    turns: int = Field(description="Turns that this version answered, mature or not.")
    immature_sessions: int = Field(description="Sessions that are too young to count yet.")
    unknown_cost_share: float | None = Field(description="The share of sessions that `cost` leaves out.")


class Arms(BaseModel):
    control: Arm
    canary: Arm


class ExcludedArm(BaseModel):
    sessions: int = Field(description="Sessions that began on this version, mature or not.")
    turns: int


class ExcludedTraffic(BaseModel):
    environments: list[str]
    control: ExcludedArm
    canary: ExcludedArm


class Comparison(BaseModel):
    control: float | None = Field(None, description="A plain value, which can be recounted from the events.")
    canary: float | None = None
    difference: float | None = Field(None, description="The tested, adjusted estimate of canary minus control.")
    interval: tuple[float | None, float | None] | None = Field(
        None, description="Bounds on the difference that hold however often they are read. An open end is null."
    )
    p_value: float | None = Field(None, description="Holds however often it is read.")
    single_look_p_value: float | None = Field(None, description="Welch's test on users' means. It holds for one look.")
    status: Status = "no_data"


class Onset(BaseModel):
    since: datetime = Field(description="About when the harm began.")
    control: float | None = Field(description="The plain value since then.")
    canary: float | None


class MetricResult(Comparison):
    unit: Unit
    better: Literal["higher", "lower"] | None = Field(description="Null for a score whose direction was not given.")
    guard: bool = False
    watched: bool = Field(False, description="Whether it is a guard that a promotion needs no proof of.")
    suspect: bool = Field(False, description="Whether a watched guard looks harmed, which holds a promotion.")
    margin: float | None = Field(None, description="The harm that a guard tolerates, in the metric's unit.")
    tail_share: Comparison | None = Field(
        None, description="For a latency: the share of turns slower than control's value, which is what is tested."
    )
    tested_since: datetime | None = Field(
        None, description="Set where earlier rows are not tested, since the versions did not report them alike."
    )
    onset: Onset | None = Field(
        None, description="Set for a harm that began late. The difference and its interval are then of that time."
    )


class ReportWarning(BaseModel):
    code: str
    blocks: bool = Field(description="Whether it stands in the way of a promotion.")
    message: str

    @classmethod
    def block(cls, code: str, message: str) -> Self:
        return cls(code=code, blocks=True, message=message)

    @classmethod
    def note(cls, code: str, message: str) -> Self:
        return cls(code=code, blocks=False, message=message)


class Segment(BaseModel):
    by: str
    value: str | None = Field(description="Null for the rows that have none.")
    status: SegmentStatus
    arms: Arms
    metrics: dict[str, MetricResult] = Field(description="Intervals and statuses allow for the number of segments.")


class CompletionBasis(BaseModel):
    declared_share: float = Field(description="The share of both versions' sessions whose declared outcome is tested.")
    signs: list[str] = Field(description="The signs of failure from which the other sessions' completion is inferred.")
    description: str = Field(description="The same in words, with the rate among declared outcomes.")


class Period(BaseModel):
    first: datetime | None = Field(None, description="The time of the first turn that counts, if one does.")
    last: datetime | None = None
    since: datetime | None = Field(None, description="The start of the span that was asked for.")
    until: datetime | None = None


class Report(BaseModel):
    agent: str
    control: str
    canary: str
    verdict: Verdict
    reason: str
    alpha: float
    arms: Arms
    metrics: dict[str, MetricResult]
    warnings: list[ReportWarning]
    segments: list[Segment]
    causes: list[Cause] | None = Field(
        None, exclude_if=lambda causes: causes is None, description="Leads to the harm's cause, if they were asked for."
    )
    completion_basis: CompletionBasis | None = Field(None, description="What `completion` rests on, if it is measured.")
    lacks_evidence: bool = Field(False, description="No promotion can come until the agent sends evidence of quality.")
    where: dict[str, tuple[str, ...]] = Field({}, description="The filter: the values that count, by field.")
    excluded: ExcludedTraffic | None = Field(None, description="What test environments sent. It does not count.")
    period: Period | None = Field(None, description="The times that the report covers, if `period` was asked for.")
