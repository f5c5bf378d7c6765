"""Writes the notes that tell a reviewer what their decision did."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from pydantic import BaseModel

from canaryloop.language.redaction.view import PLACEHOLDER
from canaryloop.review.cases.models import Case
from canaryloop.review.cases.revisions import StoredCase
from canaryloop.review.decisions.drafts import NO_QUESTION
from canaryloop.review.decisions.promotion import origin_of, retired_by_hand
from canaryloop.review.decisions.reviews import StoredReview
from canaryloop.review.models import EXPIRED, Decision


def notes_for(own: StoredReview, reviews: Sequence[StoredReview], revisions: Sequence[StoredCase]) -> list[str]:
    """Return the notes on a review. Those about the case come first, since a page shortens the list."""
    about_case = [*_replacement_notes(own, revisions), *_case_notes(own, revisions[-1])] if revisions else []
    return [*about_case, *_other_reviewer_notes(own, reviews)]


def trial_note(case: Case, decision: Decision, passes: bool | None) -> str | None:
    """Return a warning if a case passes the turn that was confirmed as a failure, or fails the one that was kept."""
    if passes and decision == "confirmed":
        return (
            f"The answer that failed would pass the case {case.case_id}, so the case tests nothing. "
            "Expect something that this answer lacks, or forbid a tool that it called."
        )
    if passes is False and decision != "confirmed":
        return f"The answer that was kept as good would fail the case {case.case_id}. Change what the case expects."
    return None


def _replacement_notes(own: StoredReview, revisions: Sequence[StoredCase]) -> Iterator[str]:
    """Name the values that other people had given the case, and that this review has replaced."""
    index = next((index for index, each in enumerate(revisions) if origin_of(each).review == own.review.id), 0)
    if not index or revisions[index - 1].retired:
        return
    earlier, case, last = revisions[:index], revisions[index].case, revisions[index - 1].revision
    for name in dict.fromkeys(["expected", *own.sent.changes()]):
        value, given = getattr(earlier[-1].case, name), _revision_that_set(name, earlier)
        if value and not _is_within(value, getattr(case, name)) and given.revised_by != own.review.reviewer:
            yield f"This replaced {name}, which {given.revised_by} had set. The case's revision {last} still has it."


def _revision_that_set(name: str, revisions: Sequence[StoredCase]) -> StoredCase:
    value = getattr(revisions[-1].case, name)
    return list(takewhile(lambda each: getattr(each.case, name) == value, reversed(revisions)))[-1]


def _is_within(earlier: object, later: object) -> bool:
    if isinstance(earlier, BaseModel) and isinstance(later, type(earlier)):
        return all(not value or _is_within(value, getattr(later, part)) for part, value in earlier)
    if isinstance(earlier, list) and isinstance(later, list):
        return all(item in later for item in earlier)
    return earlier == later


def _case_notes(own: StoredReview, stored: StoredCase) -> Iterator[str]:
    case, origin = stored.case, origin_of(stored)
    if own.promoted and retired_by_hand(stored):
        yield (
            f"The case {case.case_id} stays retired, as {stored.revised_by} left it, and nothing was applied to it. "
            f"`canaryloop cases restore {case.case_id}`, or Restore on its page, brings it back."
        )
    if stored.retired:
        return
    unapplied = [name for name, value in own.sent.changes().items() if value != getattr(case, name)]
    if own.promoted and origin.review != own.review.id and unapplied:
        yield (
            f"Not applied: {', '.join(unapplied)}. The case {case.case_id} rests on the review by {origin.reviewer}. "
            "Edit the case to change it."
        )
    elif own.promoted and (kept := [name for name in unapplied if getattr(own.promoted, name) != getattr(case, name)]):
        yield (
            f"The case {case.case_id} keeps what others chose before you for: {', '.join(kept)}. "
            "A list has your additions too. Edit the case to change it."
        )
    if case.expected is None:
        yield f"The case {case.case_id} is a draft until it has an expectation."
    if case.question in (NO_QUESTION, EXPIRED):
        yield f"The case {case.case_id} has no question. Edit the case to give it one."
    if PLACEHOLDER.search(case.model_dump_json(include={"question", "history", "variations", "expected"})):
        yield f"The case {case.case_id} has placeholders, which a run takes as they are. Edit in test values if needed."


def _other_reviewer_notes(own: StoredReview, reviews: Sequence[StoredReview]) -> Iterator[str]:
    mine = own.review
    for other in (each.review for each in reviews):
        if other.round != mine.round or other.reviewer == mine.reviewer or "unsure" in (other.decision, mine.decision):
            continue
        ending = " too" if other.decision == mine.decision else ". Both reviews are kept, and a confirmation prevails"
        yield f"{other.reviewer} has {other.decision} this item{ending}."
