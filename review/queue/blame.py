"""Decides which turns of a session failed. A complaint, or a bare request for a human, is about an earlier turn."""

from collections.abc import Sequence
from typing import NamedTuple

from canaryloop.language.grouping.keys import asks_something, changes_subject, only_asks_for_human
from canaryloop.language.handoff import asks_for_human
from canaryloop.review.queue.reasons import Reason


class TurnFacts(NamedTuple):
    question: str
    reasons: Sequence[Reason]
    """The evidence that landed on this turn."""
    repeats_earlier: bool = False
    complains: bool = False
    """The question pushes back on the answer before it."""


def blame(turns: Sequence[TurnFacts], *, failed_outcome: bool) -> dict[int, set[Reason]]:
    """Return the reasons for failure, by the index of the turn that they count against."""
    blamed: dict[int, set[Reason]] = {}
    for index, turn in enumerate(turns):
        if own := {reason for reason in turn.reasons if reason not in ("handoff", "pushback")}:
            blamed.setdefault(_first_asked(turns, _reacted_to(turns, index)), set()).update(own)
    # These say that the conversation went wrong, and not where.
    vague: list[tuple[int, Reason]] = [
        (index, "handoff") for index, turn in enumerate(turns) if "handoff" in turn.reasons
    ]
    if failed_outcome:
        vague.append((len(turns) - 1, "failed_outcome"))
    for index, reason in vague:
        known = max((earlier for earlier in blamed if earlier <= index), default=None)
        blamed.setdefault(last_question(turns, index) if known is None else known, set()).add(reason)
    # Last, so that a complaint which the user moved on from does not draw the blame for how the session ended.
    for index, turn in enumerate(turns):
        if "pushback" in turn.reasons:
            blamed.setdefault(_first_asked(turns, _reacted_to(turns, _asked_at(turns, index))), set()).add("pushback")
    return blamed


def last_question(turns: Sequence[TurnFacts], index: int) -> int:
    """Return the last turn up to `index` that asks for something other than a human, where it was first asked."""
    for earlier in range(index, -1, -1):
        if turns[earlier].complains:
            continue
        question = turns[earlier].question
        # A plea for a transfer often restates what was refused, and the failure is where that was asked.
        before = (turn.question for turn in turns[:earlier])
        if changes_subject(question, before) if asks_for_human(question) else asks_something(question):
            return _first_asked(turns, earlier)
    return _reacted_to(turns, index)


def _reacted_to(turns: Sequence[TurnFacts], index: int) -> int:
    """Return the last turn up to `index` that is neither a complaint nor a bare request for a human."""
    while index and (turns[index].complains or only_asks_for_human(turns[index].question)):
        index = _asked_at(turns, index - 1) if turns[index].complains else index - 1
    return index


def _asked_at(turns: Sequence[TurnFacts], index: int) -> int:
    """Return the last turn up to `index` that has a question, since an agent may answer in several turns."""
    return next((earlier for earlier in range(index, -1, -1) if turns[earlier].question), index)


def _first_asked(turns: Sequence[TurnFacts], index: int) -> int:
    """Return the turn that first asked the question at `index`, so that its repeats are one failure."""
    while turns[index].repeats_earlier:
        asking = (earlier for earlier in range(index - 1, -1, -1) if not turns[earlier].complains)
        index = next((earlier for earlier in asking if turns[earlier].question), 0)
        if index == 0:
            break
    return index
