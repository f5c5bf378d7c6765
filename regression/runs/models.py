"""A run's plan and its attempts so far. Everything else about a run is derived from these."""

from datetime import datetime
from hashlib import sha256
from operator import not_
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from canaryloop.regression.runs.replies import Reply
from canaryloop.review.cases.models import Case

Layer = Literal["result", "process", "retrieval", "safety", "efficiency", "custom"]
# Neither of the last two is a pass or a failure of the agent.
Status = Literal["passed", "failed", "not_judged", "case_fault"]
# The name of the failed check of an attempt whose agent could not be reached or started.
UNREACHED = "unreached"
MAX_REPEATS = 1000
MAX_CONFIRMING_TRIALS = 100

# These fields describe a case, and change neither what the agent gets nor what is expected of it.
_DESCRIPTIVE = {"agent", "scenario", "difficulty", "tags", "cause", "source", "provenance", "must_pass"}


class _Model(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Check(_Model):
    layer: Layer
    name: str
    status: Status | None = Field(description="None for a score that has no threshold.")
    score: float | None = None
    reason: str = ""


class Attempt(_Model):
    """One call of the agent. A later attempt with the same case, wording and repeat replaces an earlier one."""

    case_id: str
    wording: int = Field(0, ge=0, description="0 is the case's question, and its variations follow.")
    repeat: int = Field(0, ge=0)
    reply: Reply | None = Field(description="None if the agent gave no usable one, which a failed check explains.")
    checks: list[Check] = Field(min_length=1)
    latency_ms: float | None = None
    judge_cost_usd: float | None = None

    @property
    def unreached(self) -> bool:
        return self.reply is None and self.checks[0].name == UNREACHED


class RunCase(_Model):
    """As much of a case as it takes to read a run without the case set."""

    case_id: str
    revision: str = Field(description="A hash of what the agent gets and what is expected. Equal ones compare.")
    wordings: list[str] = Field(min_length=1)
    scenario: str | None = None
    difficulty: str | None = None
    tags: list[str] = []
    must_pass: bool = False

    @classmethod
    def of(cls, case: Case) -> Self:
        tested = case.model_copy(update={name: Case.model_fields[name].default for name in _DESCRIPTIVE})
        return cls(
            revision=sha256(tested.line().encode()).hexdigest()[:12],
            wordings=list(dict.fromkeys([case.question, *case.variations])),
            **case.model_dump(include={"case_id", "scenario", "difficulty", "tags", "must_pass"}),
        )


class JudgeUsed(_Model):
    model: str
    rubric: str
    warning: str | None = Field(None, description="Says that the judge is uncalibrated, or agrees too little.")


class RunPlan(_Model):
    format: Literal[1] = 1
    run_id: str
    agent: str | None = None
    version: str | None = None
    started_at: datetime
    repeats: int = Field(1, ge=1, le=MAX_REPEATS)
    judge: JudgeUsed | None = None
    cases: list[RunCase]
    # Here and below, an empty value is not written, so that a run has the same digest in the service as it always had.
    called_as: str | None = Field(
        None, exclude_if=not_, description="A short hash of the command, function or address that the run began with."
    )
    against: str | None = Field(None, exclude_if=not_, description="The id of the old run that it was last given.")
    unconfirmed: list[str] = Field(
        [], exclude_if=not_, description="The ids of the cases that flipped, and that further calls have yet to settle."
    )


class Run(RunPlan):
    """A run, which is unfinished while it lacks an attempt for some case, wording and repeat."""

    attempts: list[Attempt] = []
    confirmations: list[Attempt] = Field(
        [],
        exclude_if=not_,
        description="Further attempts at flips, as the new or the old run. Repeats count from 0. No rate has them.",
    )
