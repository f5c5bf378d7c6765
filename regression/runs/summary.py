"""Sums up one run, by check and by case."""

from collections import Counter, defaultdict
from statistics import fmean
from typing import Self, get_args

from pydantic import BaseModel, Field

from canaryloop.regression.diff.models import Diff, Verdict
from canaryloop.regression.diff.outcomes import Confirming
from canaryloop.regression.runs.models import JudgeUsed, Layer, Run
from canaryloop.regression.runs.results import CaseResult, Result, attempts_left, case_results


class CheckCounts(BaseModel):
    """The number of attempts with each outcome of one check."""

    layer: Layer
    name: str
    passed: int = 0
    failed: int = 0
    not_judged: int = 0
    case_fault: int = 0
    mean_score: float | None


class CaseSummary(BaseModel):
    case_id: str
    result: Result
    passes: int
    trials: int
    reasons: list[str]

    @classmethod
    def of(cls, result: CaseResult) -> Self:
        reasons = [
            (check.status != "failed", f"Variation {attempt.wording}: " * bool(attempt.wording) + check.reason)
            for attempt in result.attempts
            for check in attempt.checks
            if check.status not in (None, "passed")
        ]
        return cls(
            case_id=result.case.case_id,
            result=result.result,
            passes=result.passes,
            trials=len(result.trials),
            reasons=list(dict.fromkeys(reason for _, reason in sorted(reasons, key=lambda each: each[0]))),
        )


class Against(BaseModel):
    """How the two runs' whole files compare. `run_id` is the old run's, and the lists hold ids of cases."""

    run_id: str
    verdict: Verdict
    reasons: list[str]
    right_to_wrong: list[str]
    wavering: list[str]
    unconfirmed: list[str]
    to_recheck: list[str] = Field([], description="After a recheck, the falls that it left open. They still block.")

    @classmethod
    def of(cls, diff: Diff) -> Self:
        lists = {
            change: [case.case_id for case in cases]
            for change, cases in diff.cases.items()
            if change in cls.model_fields
        }
        return cls(run_id=diff.old.run_id, verdict=diff.verdict, reasons=diff.reasons, **lists)


class Summary(BaseModel):
    """A run's figures. Only `confirming` and `against` rest on the calls that were made to confirm flips."""

    run_id: str
    agent: str | None
    version: str | None
    judge: JudgeUsed | None
    repeats: int
    results: dict[str, int] = Field(description="Cases, by result.")
    pass_rate: float | None = Field(description="Of the trials that passed or failed.")
    attempts: int
    attempts_left: int
    replies: int
    replies_without_cost: int
    agent_cost_usd: float | None
    judge_cost_usd: float | None
    checks: list[CheckCounts]
    cases: list[CaseSummary]
    confirming: Confirming | None = None
    against: Against | None = None

    @property
    def passed(self) -> bool:
        return all(case.result == "passed" for case in self.cases)

    @property
    def complete(self) -> bool:
        """Whether everything was run and decided. An agent that never replied was most likely not reached."""
        undecided = any(check.not_judged or check.case_fault for check in self.checks)
        unconfirmed = self.confirming and self.confirming.unconfirmed
        to_recheck = self.against and self.against.to_recheck
        return bool(self.replies) and not (self.attempts_left or undecided or unconfirmed or to_recheck)


def summarize(run: Run, diff: Diff | None = None) -> Summary:
    results = list(case_results(run).values())
    attempts = [attempt for result in results for attempt in result.attempts]
    replies = [attempt.reply for attempt in attempts if attempt.reply]
    costs = [reply.cost_usd for reply in replies if reply.cost_usd is not None]
    judge_costs = [attempt.judge_cost_usd for attempt in attempts if attempt.judge_cost_usd is not None]
    passes, failures = sum(result.passes for result in results), sum(result.failures for result in results)
    counts = Counter(result.result for result in results)
    return Summary(
        **run.model_dump(include={"run_id", "agent", "version", "judge", "repeats"}),
        results={name: counts[name] for name in get_args(Result)},
        pass_rate=passes / (passes + failures) if passes + failures else None,
        attempts=len(attempts),
        attempts_left=attempts_left(run),
        replies=len(replies),
        replies_without_cost=len(replies) - len(costs),
        agent_cost_usd=sum(costs) if costs else None,
        judge_cost_usd=sum(judge_costs) if judge_costs else None,
        checks=_count_checks(results),
        cases=[CaseSummary.of(result) for result in results],
        confirming=Confirming.of(run),
        against=Against.of(diff) if diff else None,
    )


def _count_checks(results: list[CaseResult]) -> list[CheckCounts]:
    by_name = defaultdict(list)
    for check in (check for result in results for attempt in result.attempts for check in attempt.checks):
        by_name[check.layer, check.name].append(check)
    totals = []
    for (layer, name), checks in sorted(by_name.items(), key=lambda each: (get_args(Layer).index(each[0][0]), each[0])):
        scores = [check.score for check in checks if check.score is not None]
        counts: Counter[str] = Counter(check.status for check in checks if check.status)
        totals.append(CheckCounts(layer=layer, name=name, mean_score=fmean(scores) if scores else None, **counts))
    return totals
