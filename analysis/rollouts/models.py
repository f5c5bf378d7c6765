"""Defines the requests that start and change rollouts, and the replies."""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, StringConstraints, model_validator
from pydantic_core import PydanticSerializationError

from canaryloop.analysis.comparison.options import Moment, Options, Rules, Share
from canaryloop.analysis.comparison.report import Report, Verdict
from canaryloop.analysis.rollouts.names import NAME_RULE, is_rollout_name
from canaryloop.strict_model import StrictModel, blank_as_none

ChosenVerdict = Literal["promote", "rollback", "wait"]


def _spell_whole_number(value: object) -> object:
    """Turn a whole number into text. Other numbers are refused, since the version 1.10 would have become 1.1."""
    return str(value) if type(value) is int else value


def _check_name(name: str) -> str:
    if not is_rollout_name(name):
        raise ValueError(NAME_RULE)
    return name


Label = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000), BeforeValidator(_spell_whole_number)
]
OptionalLabel = Annotated[Label | None, BeforeValidator(blank_as_none)]
Remark = Annotated[str, StringConstraints(strip_whitespace=True, max_length=4000)]


class RolloutRequest(Rules):
    name: Annotated[Label, AfterValidator(_check_name)] = Field(description="Reused release after release.")
    agent: Label
    canary: Label = Field(description="The version on trial. It need not have been seen yet.")
    control: OptionalLabel = Field(None, description="By default, the version that is serving.")
    started_at: Moment | None = Field(None, description="Traffic counts from this time. By default, now.")

    @model_validator(mode="after")
    def _can_be_stored(self) -> Self:
        try:
            self.model_dump_json()
        except PydanticSerializationError:
            raise ValueError("A name among the rules is not valid Unicode") from None
        return self

    def rules(self) -> Rules:
        return Rules.model_validate(self.model_dump(include=self.model_fields_set & set(Rules.model_fields)))


class _Change(StrictModel):
    canary: OptionalLabel = Field(None, description="If given, a rollout of any other canary is left as it is.")


class ShareRequest(_Change):
    share: Share = Field(description="The canary's share of traffic from now on.")


class CloseRequest(_Change):
    promoted: bool | None = Field(None, description="Whether the canary is left serving, if that is known.")
    serving: OptionalLabel = Field(
        None,
        description="In place of `promoted`: the version that now has all traffic. "
        "A rollout of which it is neither canary nor control is left as it is.",
    )
    reason: Remark = ""

    @model_validator(mode="after")
    def _says_it_once(self) -> Self:
        if self.serving and self.promoted is not None:
            raise ValueError("Give `promoted` or `serving`, and not both")
        return self


class DecisionRequest(_Change):
    verdict: ChosenVerdict | Literal["withdraw"] = Field(description="`withdraw` goes back to the measured verdict.")
    reason: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=4000)]
    by: OptionalLabel = Field(None, description="Who decided. With a token, it is the token's name.")


class DeclaredShare(BaseModel):
    since: datetime
    share: float


class Decision(BaseModel):
    verdict: ChosenVerdict
    reason: str
    by: str | None
    at: datetime


class KeptRollback(BaseModel):
    reason: str
    at: datetime


class Rollout(BaseModel):
    id: str = Field(description="Never shared with another rollout.")
    name: str
    number: int = Field(description="Rollouts of one name count 1, 2, 3.")
    agent: str
    control: str
    canary: str
    created_at: datetime
    started_at: datetime = Field(description="Traffic counts from this time.")
    rules: Rules = Field(description="As fixed at the start, with every default spelled out.")
    share: float | None = Field(None, description="The share that was declared last.")
    shares: list[DeclaredShare] = []
    rollback: KeptRollback | None = Field(None, description="The first rollback that was measured.")
    decision: Decision | None = Field(None, description="The decision by hand that stands.")
    closed_at: datetime | None = None
    promoted: bool | None = Field(None, description="What the one who closed it said.")
    close_reason: str = ""

    def options(self, **changes: object) -> Options:
        """Return the options that compare its traffic from its start, with any changes to them."""
        return Options.model_validate(self.rules.model_dump() | {"since": self.started_at} | changes)


class Override(Decision):
    measured_verdict: Verdict = Field(description="What the verdict would be now, without this decision.")
    measured_reason: str


class RolloutReport(Report):
    rollout: str = Field(description="The rollout's name.")
    number: int
    started_at: datetime
    share: float | None = Field(description="The share that was declared last.")
    evaluated_at: datetime | None = Field(description="Null until the first evaluation.")
    stale: bool = Field(description="The numbers are too old to act on.")
    rollback_at: datetime | None = Field(description="When a rollback was first measured.")
    closed_at: datetime | None
    override: Override | None

    @property
    def is_before_start(self) -> bool:
        """Whether the last evaluation came before the time from which traffic counts."""
        return self.evaluated_at is not None and self.evaluated_at < self.started_at


class ListedRollout(Rollout):
    verdict: Verdict
    reason: str
    evaluated_at: datetime | None
    stale: bool
