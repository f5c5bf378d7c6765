"""Derives each case's result from its attempts."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from canaryloop.regression.runs.models import MAX_CONFIRMING_TRIALS, Attempt, Run, RunCase, Status

Result = Literal[Status, "unstable", "not_run"]

# A failure counts even if other checks are unknown, while a pass needs everything to be known.
_WORST_FIRST: tuple[Result, ...] = ("failed", "case_fault", "not_judged", "not_run", "passed")


@dataclass(frozen=True)
class CaseResult:
    """A case's attempts and trials. A trial is one repeat of every wording, and passes when all of them pass."""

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
    def planned_attempts(self) -> list[Attempt]:
        """The attempts, without any of a wording or repeat that the run's plan does not have."""
        wordings, repeats = len(self.case.wordings), len(self.trials)
        return [each for each in self.attempts if each.wording < wordings and each.repeat < repeats]

    @property
    def result(self) -> Result:
        return "unstable" if self.passes and self.failures else _worst(self.trials)


def result_of(attempt: Attempt) -> Result:
    return _worst(check.status for check in attempt.checks if check.status)


def case_results(run: Run) -> dict[str, CaseResult]:
    """Return the results by case id, in the run's order."""
    by_case = _by_case(run.attempts)
    return {case.case_id: case_result(case, by_case[case.case_id], run.repeats) for case in run.cases}


def confirmation_results(run: Run) -> dict[str, CaseResult]:
    """Return the results of the confirming attempts alone, by case id. Most cases have none, and so no trials."""
    by_case = _by_case(run.confirmations)
    return {case.case_id: confirmation_result(case, by_case[case.case_id]) for case in run.cases}


def confirmation_result(case: RunCase, made: Iterable[Attempt]) -> CaseResult:
    kept = [each for each in made if each.wording < len(case.wordings) and each.repeat < MAX_CONFIRMING_TRIALS]
    return case_result(case, kept, max((each.repeat + 1 for each in kept), default=0))


def confirming_attempts(run: Run) -> list[Attempt]:
    """Return the run's confirming attempts, without any that a later one replaced."""
    return (
        [each for result in confirmation_results(run).values() for each in result.attempts] if run.confirmations else []
    )


def case_result(case: RunCase, made: Iterable[Attempt], repeats: int) -> CaseResult:
    attempts = {(attempt.repeat, attempt.wording): attempt for attempt in made}
    results = {place: result_of(attempt) for place, attempt in attempts.items()}
    trials = [
        _worst(results.get((repeat, wording), "not_run") for wording in range(len(case.wordings)))
        for repeat in range(repeats)
    ]
    return CaseResult(case, [attempts[place] for place in sorted(attempts)], trials)


def attempts_left(run: Run) -> int:
    return sum(len(each.case.wordings) * run.repeats - len(each.attempts) for each in case_results(run).values())


def _by_case(attempts: Iterable[Attempt]) -> defaultdict[str, list[Attempt]]:
    by_case = defaultdict(list)
    for attempt in attempts:
        by_case[attempt.case_id].append(attempt)
    return by_case


def _worst(results: Iterable[Result]) -> Result:
    return min(results, key=_WORST_FIRST.index, default="not_judged")
