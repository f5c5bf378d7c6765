"""Writes the notes that tell a reviewer what their decision did."""

from collections.abc import Iterator, Sequence

from canaryloop.language.redaction.view import PLACEHOLDER
from canaryloop.review.cases.models import CaseEdit
from canaryloop.review.cases.revisions import StoredCase
from canaryloop.review.decisions.drafts import NO_QUESTION
from canaryloop.review.decisions.promotion import origin_of, retired_by_hand
from canaryloop.review.decisions.reviews import StoredReview
from canaryloop.review.models import EXPIRED


def notes_for(own: StoredReview, reviews: Sequence[StoredReview], stored: StoredCase | None) -> list[str]:
    """Return the notes on a review. Those about the case come first, since a page shortens the list."""
    return [*(_case_notes(own, stored) if stored else ()), *_other_reviewer_notes(own, reviews)]


def _case_notes(own: StoredReview, stored: StoredCase) -> Iterator[str]:
    case, origin, sent = stored.case, origin_of(stored), own.sent
    if own.promoted and retired_by_hand(stored):
        yield (
            f"The case {case.case_id} stays retired, as {stored.revised_by} left it, and nothing was applied to it. "
            f"`canaryloop cases restore {case.case_id}`, or Restore on its page, brings it back."
        )
    if stored.retired:
        return
    given = (name for name in CaseEdit.model_fields if name in sent.model_fields_set)
    unapplied = [name for name in given if getattr(sent, name) != getattr(case, name)]
    if own.promoted and origin.review != own.review.id and unapplied:
        yield (
            f"Not applied: {', '.join(unapplied)}. The case {case.case_id} rests on the review by {origin.reviewer}. "
            "Edit the case to change it."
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
