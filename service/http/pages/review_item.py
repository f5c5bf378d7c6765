"""The page of one review item, and the forms that decide it, skip it, split it or undo a decision."""

from functools import partial
from typing import Annotated, Any, get_args

from fastapi import Depends, Request, Response
from fastapi.responses import RedirectResponse

from canaryloop.errors import ConflictError, InputError, NotFoundError
from canaryloop.review.cases.models import Cause
from canaryloop.review.decisions.reviews import StoredReview
from canaryloop.review.models import ItemDetail
from canaryloop.service.http.access.ownership import own_agent, own_item
from canaryloop.service.http.access.rules import AccessRule
from canaryloop.service.http.dependencies import CurrentRuntime
from canaryloop.service.http.pages.forms import FormError, PostedForm
from canaryloop.service.http.pages.last_step import LastStep, forget_step, last_step_of, remember_step
from canaryloop.service.http.pages.rendering import page_router, render, reviewer_of
from canaryloop.service.http.pages.review_form import (
    Values,
    checkbox_value,
    prefill,
    read_review,
    read_split,
    snapshot,
    tool_choices,
)
from canaryloop.service.http.pages.review_queue import CurrentOptions

router = page_router()


class _ItemPage:
    """Renders the page of an item for one request, and redirects to the next item."""

    def __init__(self, request: Request, runtime: CurrentRuntime, options: CurrentOptions) -> None:
        self.request, self.review_service, self.options = request, runtime.review_service, options
        self.reviewer, self._budget = reviewer_of(request), runtime.settings.review_budget

    def require_reviewer(self) -> str:
        if self.reviewer:
            return self.reviewer
        raise InputError("This browser has no reviewer's name. Give one at /review/name, then send the form again.")

    def read(self, item_id: str, session_id: str | None = None, turn_id: str | None = None) -> ItemDetail:
        return self.review_service.detail(item_id, session_id, turn_id, reviewer=self.reviewer)

    def go_to_next(self, step: LastStep) -> Response:
        response = RedirectResponse(self.options.link("/review/next"), 303)
        remember_step(response, step)
        return response

    def show_as_sent(self, item_id: str, earlier: StoredReview | None, **context: Any) -> Response:
        """Show the item with the form as the reviewer sent it in an earlier review, if there is one."""
        try:
            detail = self.read(item_id, earlier.session_id, earlier.sent.turn_id) if earlier else self.read(item_id)
        except NotFoundError:
            # That session has left the item since.
            detail = self.read(item_id)
        case, origin = detail.draft, detail.draft.provenance
        # A case that rests on this review has its fields already, or an edit by hand in their place.
        if earlier and not (origin and origin.review == earlier.review.id):
            case = case.model_copy(update=earlier.sent.changes())
        return self.show(detail, prefill(detail, case, earlier.review.note if earlier else ""), **context)

    def show(self, detail: ItemDetail, values: Values, status: int = 200, **context: Any) -> Response:
        request, review_service, options, reviewer = self.request, self.review_service, self.options, self.reviewer
        latest = max((review.round for review in detail.reviews), default=0)
        own = [review for review in detail.reviews if (review.reviewer, review.round) == (reviewer, latest)]
        # A second reviewer must not see the first decision before making their own.
        blind = detail.item.second_review and all(review.decision == "unsure" for review in own)
        counts = {wording.text: wording.count for wording in detail.item.wordings}
        page = {
            "detail": detail,
            "options": options,
            "values": values,
            "drafted": (None if context.get("split_off") else values.get("drafted")) or snapshot(detail),
            "causes": get_args(Cause),
            "checkbox_value": checkbox_value,
            "tool_choices": tool_choices(detail),
            "wordings": counts | {text: 0 for text in detail.draft.variations if text not in counts},
            "reviews": own if blind else detail.reviews,
            "blind": blind,
            "can_undo": bool(own),
            "reviewed": review_service.decisions_this_week(options.filters.agent),
            "budget": self._budget,
            "last": last_step_of(request),
            "errors": {},
            "notice": None,
            "split_off": None,
        }
        return render(request, "review_item.html", status, **page | context)


ItemPage = Annotated[_ItemPage, Depends()]


def _own_item_and_agent(request: Request) -> None:
    own_item(request)
    own_agent(request)


@router.get("/review/items/{item_id}")
@AccessRule("read", _own_item_and_agent)
def item(page: ItemPage, item_id: str, session_id: str = "", turn_id: str = "") -> Response:
    detail = page.review_service.detail(item_id, session_id, turn_id, page.options.version, page.reviewer)
    own = [review for review in detail.reviews if review.reviewer == page.reviewer]
    # An item that has opened again is judged afresh.
    if page.reviewer and own and (detail.item.status != "open" or own[-1].decision == "unsure"):
        earlier = page.review_service.own_review(item_id, page.reviewer)
        if earlier and session_id in ("", earlier.session_id):
            return page.show_as_sent(item_id, earlier)
    return page.show(detail, prefill(detail, detail.draft))


@router.post("/review/items/{item_id}")
@AccessRule("review", _own_item_and_agent)
def decide(page: ItemPage, item_id: str, typed: PostedForm) -> Response:
    reviewer = page.require_reviewer()
    detail = page.read(item_id, typed.get("session_id"), typed.get("turn_id"))
    try:
        reviewed = page.review_service.review(item_id, read_review(typed, detail, reviewer), detail)
    except ConflictError:
        # The conversation that opened the item again is the one to read.
        errors = {"": "The item has changed since this page was opened. Read it again, then decide."}
        return page.show(page.read(item_id), typed, 409, errors=errors)
    except InputError as error:
        return page.show(detail, typed, 422, errors=error.errors if isinstance(error, FormError) else {"": str(error)})
    step = {"action": typed["decision"], "question": detail.shown.question, "notes": " ".join(reviewed.notes)}
    about = {"reviewer": reviewer, "item": item_id, "misses_its_turn": reviewed.misses_its_turn}
    return page.go_to_next(LastStep.model_validate(step | about))


@router.post("/review/items/{item_id}/skip")
@AccessRule("review", _own_item_and_agent)
def skip(page: ItemPage, item_id: str, typed: PostedForm) -> Response:
    reviewer = page.require_reviewer()
    page.review_service.skip(item_id, reviewer)
    return page.go_to_next(LastStep(reviewer=reviewer, item=item_id, action="skipped", question=typed.get("title", "")))


@router.post("/review/items/{item_id}/undo")
@AccessRule("review", _own_item_and_agent)
def undo(page: ItemPage, item_id: str) -> Response:
    reviewer = page.require_reviewer()
    earlier = page.review_service.own_review(item_id, reviewer)
    changed = page.review_service.undo(item_id, reviewer).changed
    notice = "Your decision is undone." if changed else "You have no decision on this item to undo."
    response = page.show_as_sent(item_id, earlier, notice=notice, last=None)
    forget_step(response)
    return response


@router.post("/review/items/{item_id}/split")
@AccessRule("review", _own_item_and_agent)
def split(page: ItemPage, item_id: str, typed: PostedForm) -> Response:
    reviewer = page.require_reviewer()
    read = partial(page.read, session_id=typed.get("session_id"), turn_id=typed.get("turn_id"))
    try:
        left, new = page.review_service.split(item_id, read_split(typed, reviewer))
    except (InputError, ConflictError) as error:
        status = 422 if isinstance(error, InputError) else 409
        return page.show(read(item_id), typed, status, errors={"split": str(error)})
    # The page stays with the conversation that was being read, so that what was typed still fits.
    try:
        return page.show(read(left.id), typed, split_off=new)
    except NotFoundError:
        return page.show(read(new.id), typed, split_off=left)
