"""Routes of the weekly review: the queue, decisions on its items, and the digest."""

from typing import Annotated, Any, Literal

from fastapi import Depends, Query
from fastapi.responses import Response
from pydantic import BaseModel, Field, model_validator

from canaryloop.review.digest.markdown import as_markdown
from canaryloop.review.digest.models import Digest
from canaryloop.review.models import (
    Batch,
    Filters,
    Item,
    ItemDetail,
    ItemPage,
    ListedStatus,
    Reviewed,
    Reviewer,
    ReviewRequest,
    SplitRequest,
)
from canaryloop.service.http.access.caller import Caller
from canaryloop.service.http.access.ownership import own_agent, own_item
from canaryloop.service.http.access.routing import guarded_router
from canaryloop.service.http.access.rules import AccessRule, checked_by_route
from canaryloop.service.http.bodies import require_json
from canaryloop.service.http.dependencies import CurrentCaller, CurrentRuntime, signed_body
from canaryloop.service.http.problems import USUAL_PROBLEMS, problems
from canaryloop.strict_model import StrictModel

router = guarded_router(
    dependencies=[Depends(require_json)],
    prefix="/v1/review",
    tags=["review"],
    responses=USUAL_PROBLEMS,
)

_UNKNOWN = problems({404: "No such item."})
_UNKNOWN_OR_WITHDRAWN = problems({404: "No such item, or no such session in it.", 409: "The item is withdrawn."})
_ROUND_OVER = problems({409: "The item is withdrawn, or has opened again since the round that was given."})


class _Parameters(StrictModel):
    @model_validator(mode="before")
    @classmethod
    def _empty_is_not_given(cls, given: Any) -> Any:
        return {name: value for name, value in given.items() if value != ""} if isinstance(given, dict) else given


class _Filtered(_Parameters, Filters):
    def filters_for(self, caller: Caller) -> Filters:
        return Filters(
            **self.model_dump(include=set(Filters.model_fields)) | {"agent": caller.resolve_agent(self.agent)}
        )


class ItemsQuery(_Filtered):
    status: ListedStatus = "open"
    limit: int = Field(1000, ge=0, le=10_000)
    offset: int = Field(0, ge=0, lt=2**32)


class BatchQuery(_Filtered):
    reviewer: Reviewer | None = Field(None, description="Leave out second reviews of this reviewer's own decisions.")


class NextRequest(_Filtered):
    reviewer: Reviewer
    past_budget: bool = Field(False, description="Go on when the week's budget is used up.")


class DetailQuery(_Parameters):
    session_id: str | None = Field(None, description="Show this one of its sessions.")
    turn_id: str | None = Field(None, description="Which turn of it, if the session failed on the item twice.")
    version: str | None = Field(None, description="Show a session on this version, if it has one.")


class DigestQuery(_Parameters):
    week: str | None = Field(None, description="An ISO week such as 2026-W38, or `last`. By default, this one.")
    agent: str | None = None
    format: Literal["json", "markdown"] = "json"


class ByReviewer(_Parameters):
    reviewer: Reviewer


class NextItem(BaseModel):
    item: Item | None = Field(description="Null when the batch has nothing left for this reviewer.")


class Skipped(BaseModel):
    skipped: str = Field(description="The item's id.")


class Split(BaseModel):
    item: Item = Field(description="What is left.")
    new_item: Item


@router.get("/items")
@AccessRule("read", own_agent)
def list_items(runtime: CurrentRuntime, caller: CurrentCaller, query: Annotated[ItemsQuery, Query()]) -> ItemPage:
    """List the queue, with one item for each group, whatever its week. The highest priority comes first."""
    return runtime.review_service.items(query.filters_for(caller), query.status, query.limit, query.offset)


@router.get("/items/{item_id}", responses=_UNKNOWN_OR_WITHDRAWN)
@AccessRule("read", own_item)
def get_item(runtime: CurrentRuntime, item_id: str, query: Annotated[DetailQuery, Query()]) -> ItemDetail:
    """Get the item, one of its conversations, its reviews, and the case that confirming it would make."""
    return runtime.review_service.detail(item_id, **dict(query))


@router.post("/items/{item_id}/reviews", responses=_UNKNOWN_OR_WITHDRAWN | _ROUND_OVER)
@AccessRule("review", own_item)
def review_item(
    runtime: CurrentRuntime, item_id: str, body: Annotated[ReviewRequest, signed_body(ReviewRequest)]
) -> Reviewed:
    """Decide an item. A confirmed one becomes a case. Sent twice, it changes nothing."""
    return runtime.review_service.review(item_id, body)


@router.post("/items/{item_id}/skip", responses=_UNKNOWN)
@AccessRule("review", own_item)
def skip_item(runtime: CurrentRuntime, item_id: str, body: Annotated[ByReviewer, signed_body(ByReviewer)]) -> Skipped:
    """Leave an item to others, and to this reviewer on another day."""
    runtime.review_service.skip(item_id, body.reviewer)
    return Skipped(skipped=item_id)


@router.post("/items/{item_id}/undo", responses=_UNKNOWN)
@AccessRule("review", own_item)
def undo_review(
    runtime: CurrentRuntime, item_id: str, body: Annotated[ByReviewer, signed_body(ByReviewer)]
) -> Reviewed:
    """Withdraw this reviewer's review, and retire the case that rested on it."""
    return runtime.review_service.undo(item_id, body.reviewer)


@router.post("/items/{item_id}/split", responses=_UNKNOWN | problems({409: "A reviewed session would move."}))
@AccessRule("review", own_item)
def split_item(
    runtime: CurrentRuntime, item_id: str, body: Annotated[SplitRequest, signed_body(SplitRequest)]
) -> Split:
    """Move some wordings or sessions into an item of their own."""
    left, new = runtime.review_service.split(item_id, body)
    return Split(item=left, new_item=new)


@router.get("/batch")
@AccessRule("read", own_agent)
def get_batch(runtime: CurrentRuntime, caller: CurrentCaller, query: Annotated[BatchQuery, Query()]) -> Batch:
    """List what is left of this week's batch, in order."""
    return runtime.review_service.batch(query.filters_for(caller), query.reviewer)


@router.post("/next")
@AccessRule("review", checked_by_route)
def take_next_item(
    runtime: CurrentRuntime, caller: CurrentCaller, body: Annotated[NextRequest, signed_body(NextRequest)]
) -> NextItem:
    """Take the first item of the batch that nobody else holds. It is then held for this reviewer."""
    item = runtime.review_service.next_item(body.reviewer, body.filters_for(caller), past_budget=body.past_budget)
    return NextItem(item=item)


@router.get(
    "/digest",
    response_model=Digest,
    responses={200: {"content": {"text/markdown": {}}}, **problems({404: "No such agent."})},
)
@AccessRule("read", own_agent)
def get_digest(
    runtime: CurrentRuntime, caller: CurrentCaller, query: Annotated[DigestQuery, Query()]
) -> Digest | Response:
    """Get a summary of a week's traffic and reviews."""
    digest = runtime.review_service.digest(query.week, caller.resolve_agent(query.agent))
    if query.format == "json":
        return digest
    return Response(as_markdown(digest), media_type="text/markdown", headers={"X-Content-Type-Options": "nosniff"})
