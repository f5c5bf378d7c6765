"""The weekly review: the queue, decisions on its items, and the digest."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query, Request
from fastapi.responses import Response
from pydantic import BaseModel, ConfigDict, Field, model_validator

from canaryloop.review.digest.markdown import as_markdown
from canaryloop.review.digest.models import Digest
from canaryloop.review.digest.reading import read_digest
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
from canaryloop.service.http.access.caller import caller_of
from canaryloop.service.http.bodies import require_json
from canaryloop.service.http.problems import problems
from canaryloop.service.runtime import runtime_of

router = APIRouter(
    dependencies=[Depends(require_json)],
    prefix="/v1/review",
    tags=["review"],
    responses=problems({422: "A parameter is missing, unknown or wrong.", 503: "ClickHouse failed."}),
)

_UNKNOWN = problems({404: "No such item."})
_UNKNOWN_OR_WITHDRAWN = problems({404: "No such item, or no such session in it.", 409: "The item is withdrawn."})
_ROUND_OVER = problems({409: "The item is withdrawn, or has opened again since the round that was given."})


class _Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_is_not_given(cls, given: Any) -> Any:
        return {name: value for name, value in given.items() if value != ""} if isinstance(given, dict) else given


class _Filtered(_Parameters, Filters):
    @property
    def filters(self) -> Filters:
        return Filters(**self.model_dump(include=set(Filters.model_fields)))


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
def list_items(request: Request, query: Annotated[ItemsQuery, Query()]) -> ItemPage:
    """The open queue, one item a group, whatever its week. The highest priority comes first."""
    return runtime_of(request).review_service.items(query.filters, query.status, query.limit, query.offset)


@router.get("/items/{item_id}", responses=_UNKNOWN_OR_WITHDRAWN)
def get_item(request: Request, item_id: str, query: Annotated[DetailQuery, Query()]) -> ItemDetail:
    """The item, one of its conversations, its reviews, and the case that confirming it would make."""
    return runtime_of(request).review_service.detail(item_id, **dict(query))


@router.post("/items/{item_id}/reviews", responses=_UNKNOWN_OR_WITHDRAWN | _ROUND_OVER)
def review_item(request: Request, item_id: str, body: ReviewRequest) -> Reviewed:
    """Decide an item. A confirmed one becomes a case. Sent twice, it changes nothing."""
    return runtime_of(request).review_service.review(item_id, body)


@router.post("/items/{item_id}/skip", responses=_UNKNOWN)
def skip_item(request: Request, item_id: str, body: ByReviewer) -> Skipped:
    """Leave it to others, and to this reviewer on another day."""
    runtime_of(request).review_service.skip(item_id, body.reviewer)
    return Skipped(skipped=item_id)


@router.post("/items/{item_id}/undo", responses=_UNKNOWN)
def undo_review(request: Request, item_id: str, body: ByReviewer) -> Reviewed:
    """Withdraw this reviewer's review, and retire the case that rested on it."""
    return runtime_of(request).review_service.undo(item_id, body.reviewer)


@router.post("/items/{item_id}/split", responses=_UNKNOWN | problems({409: "A reviewed session would move."}))
def split_item(request: Request, item_id: str, body: SplitRequest) -> Split:
    """Move some wordings or sessions into an item of their own."""
    left, new = runtime_of(request).review_service.split(item_id, body)
    return Split(item=left, new_item=new)


@router.get("/batch")
def get_batch(request: Request, query: Annotated[BatchQuery, Query()]) -> Batch:
    """What is left of this week's batch, in order."""
    return runtime_of(request).review_service.batch(query.filters, query.reviewer)


@router.post("/next")
def take_next_item(request: Request, body: NextRequest) -> NextItem:
    """The first item of the batch that nobody else holds. It is then held for this reviewer."""
    review_service = runtime_of(request).review_service
    filters = body.filters.model_copy(update={"agent": caller_of(request).own_agent(body.agent)})
    return NextItem(item=review_service.next_item(body.reviewer, filters, past_budget=body.past_budget))


@router.get(
    "/digest",
    response_model=Digest,
    responses={200: {"content": {"text/markdown": {}}}, **problems({404: "No such agent."})},
)
def get_digest(request: Request, query: Annotated[DigestQuery, Query()]) -> Digest | Response:
    """A week's traffic and reviews, summed up."""
    digest = read_digest(runtime_of(request).review_service, query.week, query.agent)
    if query.format == "json":
        return digest
    return Response(as_markdown(digest), media_type="text/markdown", headers={"X-Content-Type-Options": "nosniff"})
