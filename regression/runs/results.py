"""From attempts to each case's result."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from canaryloop.regression.runs.models import Attempt, Run, RunCase, Status

Result = Literal[Status, "unstable", "not_run"]

# A failure stands whatever else is unknown, and a pass needs everything to be known.
_GRAVEST_FIRST: tuple[Result, ...] = ("failed", "case_fault", "not_judged", "not_run", "passed")


@dataclass(frozen=True)
class CaseResult:
    """A trial is one repeat of every wording, and passes when all of them do."""

    case: RunCase
    attempts: list[Attempt]
    trials: list[Result]

    @property
    def passes(self) -> int:
        return self.trials.count("passed")

    @property
    def failures(self) -> int:
        return self.trials.count("failed")

    @property
    def result(self) -> Result:
        return "unstable" if self.passes and self.failures else _gravest(self.trials)


def result_of(attempt: Attempt) -> Result:
    return _gravest(check.status for check in attempt.checks if check.status)


def case_results(run: Run) -> dict[str, CaseResult]:
    """By case id, in the run's order."""
    by_case = defaultdict(list)
    for attempt in run.attempts:
        by_case[attempt.case_id].append(attempt)
    return {case.case_id: case_result(case, by_case[case.case_id], run.repeats) for case in run.cases}


def case_result(case: RunCase, made: Iterable[Attempt], repeats: int) -> CaseResult:
    attempts = {(attempt.repeat, attempt.wording): attempt for attempt in made}
    results = {place: result_of(attempt) for place, attempt in attempts.items()}
    trials = [
        _gravest(results.get((repeat, wording), "not_run") for wording in range(len(case.wordings)))
        for repeat in range(repeats)
    ]
    return CaseResult(case, [attempts[place] for place in sorted(attempts)], trials)


def _gravest(results: Iterable[Result]) -> Result:
    return min(results, key=_GRAVEST_FIRST.index, default="not_judged")
