"""Pairs the cases that have a result in both runs at the same revision."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from canaryloop.regression.diff import chance
from canaryloop.regression.diff.excuses import discount_crashes
from canaryloop.regression.diff.outcomes import pass_share
from canaryloop.regression.runs.results import CaseResult


@dataclass(frozen=True)
class Pairing:
    """Two runs' planned trials, side by side. `olds` has every old case, without the crashes that excuse nothing."""

    olds: dict[str, CaseResult]
    pairs: dict[str, tuple[CaseResult, CaseResult]]
    counts: dict[str, chance.Counts]
    loss_p_value: float

    @classmethod
    def of(cls, olds: Mapping[str, CaseResult], news: Mapping[str, CaseResult]) -> Self:
        olds = {name: discount_crashes(old, news.get(name)) for name, old in olds.items()}
        pairs = {name: (olds[name], new) for name, new in news.items() if name in olds and _comparable(olds[name], new)}
        counts = {
            name: chance.Counts(old.passes, old.passes + old.failures, new.passes, new.passes + new.failures)
            for name, (old, new) in pairs.items()
        }
        return cls(olds, pairs, counts, chance.pooled_p_value(list(counts.values())))

    @property
    def fell_together(self) -> bool:
        """Whether all cases together lost more passes than chance explains."""
        return self.loss_p_value <= chance.pooled_level(self.counts.values())


def _comparable(old: CaseResult, new: CaseResult) -> bool:
    return old.case.revision == new.case.revision and None not in (pass_share(old), pass_share(new))
