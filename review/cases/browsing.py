"""Picks one page out of the list of cases. Only the cases on that page are read whole."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from canaryloop.review.cases.requests import Selection
from canaryloop.review.cases.revisions import ListedCase, Status, StoredCase

_ORDER: tuple[Status, ...] = ("draft", "active", "retired")


@dataclass(frozen=True)
class CasePage:
    cases: list[StoredCase]
    total: int
    """The number of matching cases on all pages."""
    counts: Counter[Status]
    """The number of cases that match in all but status, by status."""
    choices: dict[str, list[str]]
    """The values that each filter can take."""


def page_of(listed: Sequence[ListedCase], selection: Selection, start: int, count: int) -> CasePage:
    """Return `count` of the matching cases from `start` on. Drafts come first and retired cases last."""
    matching = list(filter(selection.matches_labels, listed))
    chosen = [each for status in _ORDER if status in selection.status for each in matching if each.status == status]
    choices = {
        name: sorted({getattr(each.labels, name) for each in listed} - {None})
        for name in ("agent", "scenario", "difficulty")
    }
    return CasePage(
        cases=[each.whole() for each in chosen[start : start + count]],
        total=len(chosen),
        counts=Counter(each.status for each in matching),
        choices=choices | {"tag": sorted({tag for each in listed for tag in each.labels.tags})},
    )
