"""Exact tests of whether passes were lost by more than chance.

Each supposes that a case is as likely to pass in one run as in the other, and that trials are independent. Given how
often a case passed in all, the passes that fall to the newer run are then hypergeometric.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from math import comb, gcd
from typing import NamedTuple

# For each of the two tests, so that together they raise a false alarm in at most 5% of comparisons.
LEVEL = 0.025
# For the sequential tests of all flips together. A low level costs them a few more calls, and next to no power.
FLIP_LEVEL = 0.01


class Counts(NamedTuple):
    """One case's passes and trials in both runs. Each run has at least one trial."""

    old_passes: int
    old_trials: int
    new_passes: int
    new_trials: int

    def swapped(self) -> "Counts":
        return Counts(self.new_passes, self.new_trials, self.old_passes, self.old_trials)

    @property
    def fell_outright(self) -> bool:
        return self.old_passes == self.old_trials and self.new_passes == 0

    @property
    def loss(self) -> int:
        """The fall in its share of passes, times both numbers of trials. A rise is negative."""
        return self.old_passes * self.new_trials - self.new_passes * self.old_trials


def fallen(cases: Mapping[str, Counts]) -> set[str]:
    """Return the cases that fell outright or significantly."""
    return {name for name, counts in cases.items() if counts.fell_outright} | significant(cases)


def significant(cases: Mapping[str, Counts]) -> set[str]:
    """Return the cases that Fisher's test finds under Holm's correction.

    As Tarone proposed, a case counts toward the correction only if it could be found at all. One that always passes or
    always fails cannot, so a large steady set costs no power.
    """
    found = set()
    lowest = {name: _splits(counts)[0][1] for name, counts in cases.items()}
    ranked = sorted(lowest.values())
    family = next((size for size in range(1, len(ranked)) if ranked[size] > LEVEL / size), max(len(ranked), 1))
    tested = sorted((fisher_p_value(cases[name]), name) for name in cases if lowest[name] <= LEVEL / family)
    for rank, (p_value, name) in enumerate(tested):
        if p_value > LEVEL / (len(tested) - rank):
            break
        found.add(name)
    return found


def fisher_p_value(counts: Counts) -> float:
    """Return the one-sided chance of as few passes in the newer run, or fewer."""
    return min(1.0, sum(chance for split, chance in _splits(counts) if split.new_passes <= counts.new_passes))


def pooled_p_value(cases: Sequence[Counts]) -> float:
    """Return the chance of losses that add up to as much over all cases. Gains count as zero, and hide no loss."""
    # Imported here, since `regress run` starts without it unless it is given an old run.
    import numpy as np

    losses = [[(max(split.loss, 0), chance) for split, chance in _splits(counts)] for counts in cases]
    unit = gcd(*(loss for splits in losses for loss, _ in splits)) or 1
    observed = sum(max(counts.loss, 0) for counts in cases) // unit
    # The chance of each total so far. The last place stands for the observed total and all above it.
    totals = np.zeros(observed + 1)
    totals[0] = 1
    for splits in (splits for splits in losses if len(splits) > 1):
        following = np.zeros_like(totals)
        for loss, chance in splits:
            shift = min(loss // unit, observed)
            following[shift:observed] += chance * totals[: observed - shift]
            following[observed] += chance * totals[observed - shift :].sum()
        totals = following
    return min(1.0, float(totals[observed]))


def pooled_level(cases: Iterable[Counts]) -> float:
    """Return the pooled test's level. Without repeats Fisher's test can find nothing, and gives up its share."""
    return LEVEL if any(each.old_trials > 1 or each.new_trials > 1 for each in cases) else 2 * LEVEL - FLIP_LEVEL


def sign_p_value(better: int, worse: int) -> float:
    """Return the p-value of the two-sided sign test. With one trial a case, this is McNemar's exact test."""
    count = better + worse
    tail, ways = 0, 1
    for taken in range(min(better, worse) + 1):
        tail, ways = tail + ways, ways * (count - taken) // (taken + 1)
    return min(1.0, 2 * tail / (1 << count))


@cache
def _splits(counts: Counts) -> list[tuple[Counts, float]]:
    """Return each way to divide the passes between the runs, with its chance, the worst for the newer run first."""
    passes, old, new = counts.old_passes + counts.new_passes, counts.old_trials, counts.new_trials
    return [
        (Counts(passes - kept, old, kept, new), comb(new, kept) * comb(old, passes - kept) / comb(old + new, passes))
        for kept in range(max(0, passes - old), min(passes, new) + 1)
    ]
