"""Sums up a case in one run, and a whole run, for comparing and listing."""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import datetime
from math import fsum
from operator import not_
from statistics import fmean
from typing import Self

from pydantic import BaseModel, Field

from canaryloop.regression.runs.models import JudgeUsed, Run
from canaryloop.regression.runs.results import CaseResult, Result, confirming_attempts, result_of


class Outcome(BaseModel):
    result: Result
    passes: int
    failures: int
    complete: bool = Field(description="Whether every attempt was made, and no trial waits for a judge.")
    steps: float | None = Field(description="Tool calls an attempt, on average.")
    cost: float | None = Field(description="USD an attempt, on average.")
    question: str = Field(description="The wording of the attempt that is shown.")
    answer: str | None
    sql: str | None
    reasons: list[str]

    @property
    def trials(self) -> int:
        """The number of trials that passed or failed."""
        return self.passes + self.failures

    @classmethod
    def of(cls, case: CaseResult, shown: Result = "failed") -> Self:
        """Sum up a case. Show an attempt whose result is `shown`, or else one that explains the case's result."""
        wordings = case.case.wordings
        attempts = case.planned_attempts
        attempt = min(
            attempts, key=lambda each: (result_of(each) != shown, result_of(each) != case.result), default=None
        )
        reply = attempt.reply if attempt else None
        replies = [each.reply for each in attempts if each.reply]
        return cls(
            result=case.result,
            passes=case.passes,
            failures=case.failures,
            complete=len(attempts) == len(wordings) * len(case.trials) and "not_judged" not in case.trials,
            steps=mean(len(each.tools) for each in replies if each.tools is not None),
            cost=mean(each.cost_usd for each in replies),
            question=wordings[attempt.wording if attempt else 0],
            answer=reply.answer if reply else None,
            sql=reply.sql if reply else None,
            reasons=[
                f"{check.name}: {check.reason or check.status}"
                for check in (attempt.checks if attempt else [])
                if check.status not in (None, "passed")
            ],
        )


class Confirming(BaseModel):
    """The calls that a run made to confirm its flips, which none of its other figures include."""

    attempts: int
    agent_cost_usd: float | None
    judge_cost_usd: float | None
    unconfirmed: int = Field(description="The flips that are not settled yet.")

    @classmethod
    def of(cls, run: Run) -> Self | None:
        if not (attempts := confirming_attempts(run)) and not run.unconfirmed:
            return None
        return cls(
            attempts=len(attempts),
            agent_cost_usd=_total(each.reply.cost_usd for each in attempts if each.reply),
            judge_cost_usd=_total(each.judge_cost_usd for each in attempts),
            unconfirmed=len(run.unconfirmed),
        )


class RunSummary(BaseModel):
    run_id: str
    agent: str | None
    version: str | None
    started_at: datetime
    repeats: int
    judge: JudgeUsed | None
    cases: int
    results: dict[Result, int]
    finished: bool = Field(description="Whether every attempt was made, and no flip waits to be confirmed.")
    replies: int = Field(description="With none, the agent was most likely not reached.")
    pass_rate: float | None = Field(description="Of the cases with a result. Each counts as its share of passes.")
    cost: float | None = Field(description="USD for the planned attempts, as the agent reported it.")
    confirming: Confirming | None = Field(None, exclude_if=not_, description="Absent if the run confirmed nothing.")

    @classmethod
    def of(cls, run: Run, results: Mapping[str, CaseResult]) -> Self:
        cases = results.values()
        attempts = [attempt for case in cases for attempt in case.planned_attempts]
        planned = run.repeats * sum(len(case.case.wordings) for case in cases)
        return cls(
            **{name: getattr(run, name) for name in ("run_id", "agent", "version", "started_at", "repeats", "judge")},
            cases=len(cases),
            results=Counter(case.result for case in cases),
            finished=len(attempts) == planned and not run.unconfirmed,
            replies=sum(each.reply is not None for each in attempts),
            pass_rate=mean(map(pass_share, cases)),
            cost=_total(each.reply.cost_usd for each in attempts if each.reply),
            confirming=Confirming.of(run),
        )


def pass_share(case: CaseResult | Outcome) -> float | None:
    return case.passes / (case.passes + case.failures) if case.passes or case.failures else None


def _total(costs: Iterable[float | None]) -> float | None:
    known = [cost for cost in costs if cost is not None]
    return fsum(known) if known else None


def mean(values: Iterable[float | None]) -> float | None:
    """Return the mean of the known values, or None if there are none."""
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
