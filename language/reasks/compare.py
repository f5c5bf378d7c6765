"""Compares two questions that have been read."""

from collections.abc import Sequence, Set
from typing import TypeVar

from canaryloop.language import words
from canaryloop.language.reasks.question import Question

_ENOUGH = 0.42
_ENOUGH_WHEN_LONG_OR_PRECISE = 0.55
_ENOUGH_IN_DOUBT = 0.75
_NEARLY_ALL = 0.85
_MANY_TERMS = 8
# In Han characters; an English word counts as two.
_SHORT_SLOT = 4
_LONG_SLOT = 8

_Item = TypeVar("_Item")


def same_question(first: Question, second: Question) -> bool:
    """Return whether `second`, asked after `first`, asks the same thing."""
    if not (first.asks and second.asks):
        return False
    shared = overlap(first, second)
    if shared < _ENOUGH or conflict(first, second):
        return False
    if shared == 1:
        return True
    return not _builds_on(first, second) and shared >= _overlap_needed(first, second)


def overlap(first: Question, second: Question) -> float:
    """Return the Dice coefficient of the two sets of terms, which is 1 if they are equal and 0 if they share none."""
    one, other = set(first.terms), set(second.terms)
    return 1.0 if one == other else 2 * len(one & other) / (len(one) + len(other))


def conflict(first: Question, second: Question) -> bool:
    """Return whether the two differ in something that no rewording explains. Their order does not matter."""
    return (
        first.facts != second.facts
        or first.numbers != second.numbers
        or first.operations != second.operations
        or bool(first.route and second.route and first.route.isdisjoint(second.route))
        or _choose_differently(first, second)
        or (first.negated != second.negated and overlap(first, second) > _NEARLY_ALL)
        or _name_different_things(first, second)
        or _swap_one_slot(first, second)
    )


def _choose_differently(first: Question, second: Question) -> bool:
    if first.choices == second.choices:
        return False
    one = {option.partition(":")[0] for option in first.choices - second.choices}
    other = {option.partition(":")[0] for option in second.choices - first.choices}
    # "this Friday" and "last Friday" differ although only one of them chooses.
    must_agree = words.RANKINGS.keys() | ({"tense"} if "period" in first.cues else set())
    return bool(one & other or (one | other) & must_agree)


def _name_different_things(first: Question, second: Question) -> bool:
    dropped, added = first.names.difference(second.terms), second.names.difference(first.terms)
    return bool((dropped and added) or ((dropped or added) and _are_precise(first, second)))


def _swap_one_slot(first: Question, second: Question) -> bool:
    """Return whether the two are one sentence with one slot filled differently. This catches unlisted names."""
    if _are_precise(first, second):
        one, other = _differing_middles(first.terms, second.terms)
        return _each_has_its_own(set(one), set(other)) and max(_size(one), _size(other)) <= _LONG_SLOT
    slots = _differing_middles(first.wording, second.wording)
    if any(_size([token.value for token in slot]) > _SHORT_SLOT for slot in slots):
        return False
    return _each_has_its_own(*({token.value for token in slot if token.kind == "term"} for slot in slots))


def _are_precise(first: Question, second: Question) -> bool:
    """Return whether these are requests for data, in which users change one word on purpose."""
    return bool(first.operations) or not (first.cues | second.cues).isdisjoint(("period", "lists"))


def _builds_on(first: Question, second: Question) -> bool:
    return not (second.cues - first.cues).isdisjoint(("follow_on", "points_back"))


def _overlap_needed(first: Question, second: Question) -> float:
    """Return the overlap that makes a re-ask. Follow-ups share words with their neighbours anyway, and need more."""
    one, other = set(first.terms), set(second.terms)
    if (
        len(one & other) < 2
        or not first.cues.isdisjoint(("follow_on", "points_back", "adds", "lists"))
        or not second.cues.isdisjoint(("points", "points_back", "adds", "lists"))
        or _same_subject_new_ending(first.terms, second.terms)
    ):
        return _ENOUGH_IN_DOUBT
    if min(len(one), len(other)) > _MANY_TERMS or _are_precise(first, second):
        return _ENOUGH_WHEN_LONG_OR_PRECISE
    return _ENOUGH


def _same_subject_new_ending(first: Sequence[str], second: Sequence[str]) -> bool:
    """Return whether two Chinese questions ask different things of one subject: 酒店的电话, then 酒店的地址."""
    one, other = _differing_middles(first, second)
    return bool(one and other) and first[-1] != second[-1] and not one[0].isascii() and set(one).isdisjoint(other)


def _differing_middles(one: Sequence[_Item], other: Sequence[_Item]) -> tuple[Sequence[_Item], Sequence[_Item]]:
    """Return what is left of each sequence without their common beginning and end."""
    shortest = min(len(one), len(other))
    start = end = 0
    while start < shortest and one[start] == other[start]:
        start += 1
    while end < shortest - start and one[-1 - end] == other[-1 - end]:
        end += 1
    return one[start : len(one) - end], other[start : len(other) - end]


def _each_has_its_own(one: Set[str], other: Set[str]) -> bool:
    return not (one <= other or other <= one)


def _size(values: Sequence[str]) -> int:
    return len(values) + sum(map(str.isascii, values))
