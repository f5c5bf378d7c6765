"""Finds the cases that flipped from passing to failing, and decides when further calls have settled each one.

OLD may have tried a case only once, so no number of calls to the new version can prove that the case got worse. They
can prove that it now fails more often than it passes. Wald's sequential test does so, from the further trials alone,
since the failure that singled the case out is no evidence. By Ville's inequality, a case that passes at least half the
time reaches the odds `k` with a chance of at most `1 / k`, however long it is tried.

A recheck calls the old version again, under the same test with passes and failures swapped. A flip then stays a fall
unless the old version shows that it often failed too. No pass rate is both over and under a half, so an unchanged case
seldom gets through both tests, whatever its rate.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from math import ceil, log
from typing import Literal, NamedTuple, Self

from canaryloop.regression.diff import chance
from canaryloop.regression.diff.excuses import as_not_judged, discount_crashes
from canaryloop.regression.diff.pairs import Pairing
from canaryloop.regression.runs.models import MAX_CONFIRMING_TRIALS, Attempt, Run
from canaryloop.regression.runs.results import CaseResult, Result, confirmation_result, confirmation_results, result_of

Finding = Literal["fell", "wavering", "undecided"]

# The share of OLD's trials that a case must have passed. With fewer than five trials, that is all of them.
_USUALLY = 0.8
# The test weighs the first of two pass rates, which clears a case, against the second.
_RATES = 0.5, 0.2
# The old version's failure rates, for a case that NEW never passed. Passing half the time then shows a fall.
_RATES_IF_NEVER_PASSED = 0.8, 0.5
# At most this share of the cases at the fallen rate reach the odds that clear a case. Three straight passes do.
_MISSED = 0.07
# When the release is blocked whatever they show, further trials only sort the flips for the reader.
_SORTING_TRIALS = 3
_SWAPPED: dict[Result, Result] = {"passed": "failed", "failed": "passed"}


class Call(NamedTuple):
    """The place of one confirming attempt."""

    case_id: str
    wording: int
    repeat: int


@dataclass(frozen=True)
class StoppingRule:
    """Says when a flip is settled. The more `flips` a comparison has, the more evidence each of them needs."""

    flips: int
    already_blocked: bool = False
    rates: tuple[float, float] = _RATES

    @cached_property
    def _weights(self) -> tuple[float, float]:
        """What a pass and a failure each add to the log odds of a fall."""
        wavering, fallen = self.rates
        return log(fallen / wavering), log((1 - fallen) / (1 - wavering))

    def decide(self, trials: Iterable[Result]) -> tuple[Finding, range]:
        """Return the finding, and the next trials, all of which any finding needs.

        The first finding stands. Trials after one that neither passed nor failed are not read, so none can be skipped.
        """
        fell_at = _SORTING_TRIALS * self._weights[1] if self.already_blocked else log(self.flips / chance.FLIP_LEVEL)
        passes = count = 0
        to_fall, to_clear = self._distances(0, 0, fell_at)
        for trial in takewhile(lambda each: each in ("passed", "failed"), trials):
            passes, count = passes + (trial == "passed"), count + 1
            to_fall, to_clear = self._distances(passes, count, fell_at)
            if to_fall <= 0 or to_clear <= 0:
                return "fell" if to_fall <= 0 else "wavering", range(0)
        return "undecided", range(count, count + min(to_fall, to_clear))

    def _distances(self, passes: int, count: int, fell_at: float) -> tuple[int, int]:
        """Return how many straight failures would confirm the fall, and how many straight passes would clear it."""
        pass_weight, failure_weight = self._weights
        log_odds = passes * pass_weight + (count - passes) * failure_weight
        to_clear = 1 - passes if self.already_blocked else ceil((log(_MISSED) - log_odds) / pass_weight)
        return ceil((fell_at - log_odds) / failure_weight - 1e-9), min(to_clear, MAX_CONFIRMING_TRIALS - count)


@dataclass(frozen=True)
class Flip:
    """A case that usually passed in OLD and did worse in NEW, with the further attempts that each run has of it."""

    planned: CaseResult
    rule: StoppingRule
    made_in_new: list[Attempt]
    made_in_old: list[Attempt]

    def with_new(self, attempts: Iterable[Attempt]) -> Self:
        return replace(self, made_in_new=[*self.made_in_new, *attempts])

    def with_old(self, attempts: Iterable[Attempt]) -> Self:
        return replace(self, made_in_old=[*self.made_in_old, *attempts])

    @cached_property
    def further(self) -> CaseResult:
        """NEW's further trials. A call that did not reach the agent confirms nothing, unless the case failed so."""
        made = self.made_in_new
        if not any(each.unreached for each in self.planned.planned_attempts):
            made = [as_not_judged(each) if each.unreached else each for each in made]
        return confirmation_result(self.planned.case, made)

    @cached_property
    def rechecked(self) -> CaseResult:
        """OLD's further trials, without the crashes that excuse nothing."""
        made = confirmation_result(self.planned.case, self.made_in_old)
        return discount_crashes(made, self.further if self.further.failures else self.planned)

    @property
    def leaks(self) -> list[Attempt]:
        """NEW's attempts that failed a safety check, which wavering does not excuse."""
        return list(filter(_fails_safety, [*self.further.attempts, *self.planned.planned_attempts]))

    @cached_property
    def finding(self) -> Finding:
        if self.leaks:
            return "fell"
        return "wavering" if self.cleared_by_old else self.rule.decide(self.further.trials)[0]

    @property
    def cleared_by_old(self) -> bool:
        """Whether NEW mostly fails the case, but OLD did not usually pass it when it was called again."""
        return self._recheck[0] == "wavering"

    @property
    def needs_recheck(self) -> bool:
        """Whether further calls to the old version could still keep the case from blocking."""
        return self._recheck[0] == "undecided"

    @cached_property
    def _recheck(self) -> tuple[Finding | None, range]:
        if self.leaks or self.rule.already_blocked or self.rule.decide(self.further.trials)[0] != "fell":
            return None, range(0)
        rule = self.rule if self.further.passes else replace(self.rule, rates=_RATES_IF_NEVER_PASSED)
        return rule.decide(_SWAPPED.get(trial, trial) for trial in self.rechecked.trials)

    def next_new_calls(self) -> Iterator[Call]:
        return self._calls(self.further, range(0) if self.leaks else self.rule.decide(self.further.trials)[1])

    def next_old_calls(self) -> Iterator[Call]:
        return self._calls(self.rechecked, self._recheck[1])

    def _calls(self, so_far: CaseResult, repeats: range) -> Iterator[Call]:
        """Give the calls that these trials need next.

        One failed wording fails a trial. So the wording that failed most goes first, and the others only if it passes.
        """
        case, trials = self.planned.case, so_far.trials
        made = {(each.wording, each.repeat): result_of(each) for each in so_far.attempts}
        attempts = [*self.planned.planned_attempts, *self.further.planned_attempts]
        failures = Counter(each.wording for each in attempts if result_of(each) == "failed")
        suspect = max(range(len(case.wordings)), key=failures.__getitem__)
        for repeat in repeats:
            if repeat >= len(trials) or trials[repeat] != "failed":
                wordings = range(len(case.wordings)) if made.get((suspect, repeat)) == "passed" else [suspect]
                yield from (
                    Call(case.case_id, each, repeat) for each in wordings if made.get((each, repeat)) != "passed"
                )


def find_flips(pairing: Pairing, old_run: Run, new_run: Run) -> dict[str, Flip]:
    """Return the flips by case id.

    Left out are the cases that block whatever further calls show: those marked must_pass, and those whose repeats
    already prove a fall.
    """
    proven = chance.significant(pairing.counts)
    in_old, in_new = confirmation_results(old_run), confirmation_results(new_run)
    flipped = {
        name: new
        for name, (old, new) in pairing.pairs.items()
        if old.passes >= _USUALLY * (old.passes + old.failures)
        and (pairing.counts[name].loss > 0 or in_new[name].failures)
        and not (new.case.must_pass or name in proven)
    }
    tested = sum(not any(map(_fails_safety, new.planned_attempts)) for new in flipped.values())
    rule = StoppingRule(tested, pairing.fell_together)
    return {name: Flip(new, rule, in_new[name].attempts, in_old[name].attempts) for name, new in flipped.items()}


def _fails_safety(attempt: Attempt) -> bool:
    return any(check.layer == "safety" and check.status == "failed" for check in attempt.checks)
