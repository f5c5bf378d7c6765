"""Makes the case that a decision proposes: the item's draft as that decision sees it, with the reviewer's changes."""

from canaryloop.review.cases.models import Case, Expected, Rubric, apply_edit
from canaryloop.review.decisions.drafts import draft_case
from canaryloop.review.models import Decision, ItemDetail, Review, ReviewRequest
from canaryloop.settings import Settings

LABELS = ("cause", "scenario", "difficulty", "tags", "variations")
"""The fields of a review that hold whether the answer was right or wrong."""


def propose_case(detail: ItemDetail, request: ReviewRequest, review: Review, settings: Settings) -> Case | None:
    """Return the review's case, or None if it makes none. Raise InputError if the case would be invalid."""
    if request.decision != "confirmed" and not request.make_case:
        return None
    draft = _draft_for(detail, review, settings)
    case = apply_edit(draft, request)
    if _answer_of(case.expected) == _answer_of(detail.draft.expected) != _answer_of(draft.expected):
        # The form was prefilled for the other decision, and the reviewer only added to it.
        case = case.model_copy(update={"expected": _with_answer(case.expected, draft.expected)})
    sampled = detail.failing_turn.answer.split() if "sample" in detail.shown.reasons else []
    if request.decision == "confirmed" and _answer_of(case.expected) == sampled:
        # A sample's form starts with its answer, also if the item has got another case since the form was shown.
        case = case.model_copy(update={"expected": _with_answer(case.expected, None)})
    origin = dict(case.provenance or {}) | {"item": review.item, "review": review.id, "reviewer": review.reviewer}
    return Case.model_validate(case.model_dump() | {"provenance": origin})


def rests_on_opposite(detail: ItemDetail, decision: Decision) -> bool:
    """Tell whether the item's case comes from a review of this round that decided otherwise."""
    origin = detail.draft.provenance and detail.draft.provenance.review
    return any(
        (each.id, each.round) == (origin, detail.item.round) and each.decision != decision for each in detail.reviews
    )


def _draft_for(detail: ItemDetail, review: Review, settings: Settings) -> Case:
    """Return the item's draft, expecting nothing that was meant for the opposite decision.

    A kept answer is what its case expects, whatever the user said of it. A confirmed one never is.
    """
    draft, given = detail.draft, detail.failing_turn.answer
    origin = draft.provenance and draft.provenance.review
    is_kept = review.decision != "confirmed"
    if rests_on_opposite(detail, review.decision) or (is_kept and not (origin and draft.expected)):
        labels = {name: getattr(draft, name) for name in LABELS}
        draft = draft_case(detail.item, detail.shown, detail.conversation, settings).model_copy(update=labels)
        if is_kept:
            return draft.model_copy(update={"expected": Rubric(type="rubric", answer=given) if given.strip() else None})
    if not is_kept and _answer_of(draft.expected) == given.split():
        return draft.model_copy(update={"expected": _with_answer(draft.expected, None)})
    return draft


def _answer_of(expected: Expected | None) -> list[str] | None:
    """Return the words of a rubric's answer, since a form alters the spaces between them."""
    return expected.answer.split() if isinstance(expected, Rubric) and expected.answer else None


def _with_answer(expected: Expected | None, source: Expected | None) -> Expected | None:
    """Return a rubric with the answer of `source`, or None if it then has nothing to judge by."""
    if not (isinstance(expected, Rubric) and expected.answer):
        return expected
    answer = source.answer if isinstance(source, Rubric) else None
    return expected.model_copy(update={"answer": answer}) if answer or expected.criteria or expected.evidence else None
