"""One item: read it, decide it, split it, or take the decision back."""

from functools import partial
from typing import Any, get_args

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from canaryloop.errors import ConflictError, InputError, NotFoundError
from canaryloop.review.cases.models import Cause, apply_edit
from canaryloop.review.decisions.reviews import StoredReview
from canaryloop.review.models import ItemDetail
from canaryloop.service.http.pages.forms import FormError, Posted
from canaryloop.service.http.pages.last_step import LastStep, forget_step, last_step_of, remember_step
from canaryloop.service.http.pages.rendering import page_router, render, reviewer_of
from canaryloop.service.http.pages.review_form import Values, prefill, read_review, read_split, snapshot, ticket
from canaryloop.service.http.pages.review_queue import Chosen, Course
from canaryloop.service.runtime import runtime_of

router = page_router()


@router.get("/review/items/{item_id}")
def item(request: Request, item_id: str, course: Chosen, session_id: str = "", turn_id: str = "") -> Response:
    review_service, reviewer = runtime_of(request).review_service, reviewer_of(request)
    detail = review_service.detail(item_id, session_id, turn_id, course.version, reviewer)
    own = [review for review in detail.reviews if review.reviewer == reviewer]
    # An item that has opened again is judged afresh.
    if reviewer and own and (detail.item.status != "open" or own[-1].decision == "unsure"):
        earlier = review_service.own_review(item_id, reviewer)
        if earlier and session_id in ("", earlier.session_id):
            return _show_as_sent(request, item_id, course, earlier)
    return _show(request, detail, course, prefill(detail.draft))


@router.post("/review/items/{item_id}")
def decide(request: Request, item_id: str, course: Chosen, typed: Posted) -> Response:
    review_service, reviewer = runtime_of(request).review_service, _named(request)
    detail = review_service.detail(item_id, typed.get("session_id"), typed.get("turn_id"), reviewer=reviewer)
    try:
        reviewed = review_service.review(item_id, read_review(typed, detail.draft, reviewer), detail)
    except ConflictError:
        # The conversation that opened the item again is the one to read.
        detail = review_service.detail(item_id, reviewer=reviewer)
        errors = {"": "The item has changed since this page was opened. Read it again, then decide."}
        return _show(request, detail, course, typed, 409, errors=errors)
    except InputError as error:
        errors = error.errors if isinstance(error, FormError) else {"": str(error)}
        return _show(request, detail, course, typed, 422, errors=errors)
    step = {"action": typed["decision"], "question": detail.shown.question, "notes": " ".join(reviewed.notes)}
    return _go_on(course, LastStep.model_validate(step | {"reviewer": reviewer, "item": item_id}))


@router.post("/review/items/{item_id}/skip")
def skip(request: Request, item_id: str, course: Chosen, typed: Posted) -> Response:
    reviewer = _named(request)
    runtime_of(request).review_service.skip(item_id, reviewer)
    return _go_on(course, LastStep(reviewer=reviewer, item=item_id, action="skipped", question=typed.get("title", "")))


@router.post("/review/items/{item_id}/undo")
def undo(request: Request, item_id: str, course: Chosen) -> Response:
    review_service, reviewer = runtime_of(request).review_service, _named(request)
    earlier = review_service.own_review(item_id, reviewer)
    changed = review_service.undo(item_id, reviewer).changed
    notice = "Your decision is undone." if changed else "You have no decision on this item to undo."
    response = _show_as_sent(request, item_id, course, earlier, notice=notice, last=None)
    forget_step(response)
    return response


@router.post("/review/items/{item_id}/split")
def split(request: Request, item_id: str, course: Chosen, typed: Posted) -> Response:
    review_service, reviewer = runtime_of(request).review_service, _named(request)
    read = partial(
        review_service.detail, session_id=typed.get("session_id"), turn_id=typed.get("turn_id"), reviewer=reviewer
    )
    try:
        left, new = review_service.split(item_id, read_split(typed, reviewer))
    except (InputError, ConflictError) as error:
        status = 422 if isinstance(error, InputError) else 409
        return _show(request, read(item_id), course, typed, status, errors={"split": str(error)})
    # The page stays with the conversation that was being read, so that what was typed still fits.
    try:
        return _show(request, read(left.id), course, typed, split_off=new)
    except NotFoundError:
        return _show(request, read(new.id), course, typed, split_off=left)


def _named(request: Request) -> str:
    if reviewer := reviewer_of(request):
        return reviewer
    raise InputError("This browser has no reviewer's name. Give one at /review/name, then send the form again.")


def _go_on(course: Course, step: LastStep) -> Response:
    response = RedirectResponse(course.link("/review/next"), 303)
    remember_step(response, step)
    return response


def _show_as_sent(
    request: Request, item_id: str, course: Course, earlier: StoredReview | None, **context: Any
) -> Response:
    read = partial(runtime_of(request).review_service.detail, item_id, reviewer=reviewer_of(request))
    try:
        detail = read(earlier.session_id, earlier.sent.turn_id) if earlier else read()
    except NotFoundError:
        # That session has left the item since.
        detail = read()
    case, origin = detail.draft, detail.draft.provenance
    # A case that rests on this review has its fields already, or an edit by hand in their place.
    if earlier and not (origin and origin.review == earlier.review.id):
        case = earlier.promoted or apply_edit(case, earlier.sent)
    return _show(request, detail, course, prefill(case, earlier.review.note if earlier else ""), **context)


def _show(
    request: Request, detail: ItemDetail, course: Course, values: Values, status: int = 200, **context: Any
) -> Response:
    review_service, reviewer = runtime_of(request).review_service, reviewer_of(request)
    latest = max((review.round for review in detail.reviews), default=0)
    own = [review for review in detail.reviews if (review.reviewer, review.round) == (reviewer, latest)]
    blind = detail.item.second_review and all(review.decision == "unsure" for review in own)
    counts = {wording.text: wording.count for wording in detail.item.wordings}
    page = {
        "detail": detail,
        "course": course,
        "values": values,
        "drafted": (None if context.get("split_off") else values.get("drafted")) or snapshot(detail.draft),
        "causes": get_args(Cause),
        "ticket": ticket,
        "wordings": counts | {text: 0 for text in detail.draft.variations if text not in counts},
        "reviews": own if blind else detail.reviews,
        "blind": blind,
        "can_undo": bool(own),
        "reviewed": review_service.decisions_this_week(course.filters.agent),
        "budget": review_service.settings.review_budget,
        "last": last_step_of(request),
        "errors": {},
        "notice": None,
        "split_off": None,
    }
    return render(request, "review_item.html", status, **page | context)
