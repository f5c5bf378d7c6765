"""Measures rates and scores over the paired cases only, so that a change in the case set moves none of them."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from statistics import fmean

from canaryloop.regression.diff.models import Band, Means, Score, StratumRates
from canaryloop.regression.diff.outcomes import mean, pass_share
from canaryloop.regression.runs.results import CaseResult

# Under this many cases, one of them moves a pass rate by more than ten points.
THIN = 10
_BANDS = 5

Pair = tuple[CaseResult, CaseResult]


def means(pairs: Iterable[tuple[float | None, float | None]]) -> Means:
    known = [pair for pair in pairs if None not in pair]
    return Means(cases=len(known), old=mean(old for old, _ in known), new=mean(new for _, new in known))


def strata(pairs: Mapping[str, Pair], fell: set[str], rose: set[str]) -> list[StratumRates]:
    """Return pass rates by the newer run's scenario, difficulty and tags. A label that no case has is left out."""
    found = []
    for by in ("scenario", "difficulty", "tag"):
        members: dict[str | None, list[str]] = defaultdict(list)
        for case_id, (_, new) in pairs.items():
            for name in new.case.tags if by == "tag" else [getattr(new.case, by)]:
                members[name].append(case_id)
        found += [
            StratumRates(
                by=by,
                name=name,
                **dict(means((pass_share(pairs[each][0]), pass_share(pairs[each][1])) for each in ids)),
                right_to_wrong=len(fell.intersection(ids)),
                wrong_to_right=len(rose.intersection(ids)),
                thin=len(ids) < THIN,
            )
            for name, ids in sorted(members.items(), key=lambda item: (-len(item[1]), item[0] or ""))
            if any(members)
        ]
    return found


def scores(pairs: Iterable[Pair]) -> list[Score]:
    """Compare each score between the runs, after averaging it within each case."""
    values: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for pair in pairs:
        old, new = map(_scores_of, pair)
        for name in old.keys() & new.keys():
            values[name].append((old[name], new[name]))
    return [Score(name=name, **dict(means(both)), distribution=_bands(both)) for name, both in sorted(values.items())]


def _scores_of(case: CaseResult) -> dict[str, float]:
    given = defaultdict(list)
    for check in (check for attempt in case.attempts for check in attempt.checks):
        if check.score is not None:
            given[check.name].append(check.score)
    return {name: round(fmean(values), 9) for name, values in given.items()}


def _bands(both: Sequence[tuple[float, float]]) -> list[Band]:
    """Return a histogram, with a band for each value if there are few, and otherwise with equal ranges."""
    seen = sorted({value for pair in both for value in pair})
    ranges = [(value, value) for value in seen]
    if len(seen) > _BANDS + 1:
        inner = (round(seen[0] + (seen[-1] - seen[0]) * step / _BANDS, 9) for step in range(1, _BANDS))
        ranges = list(pairwise([seen[0], *inner, seen[-1]]))
    lows = [low for low, _ in ranges]
    old, new = (Counter(bisect_right(lows, pair[side]) - 1 for pair in both) for side in (0, 1))
    return [Band(low=low, high=high, old=old[place], new=new[place]) for place, (low, high) in enumerate(ranges)]
