"""What a judge is calibrated against."""

from typing import Annotated

from fastapi import APIRouter, Query, Request
from pydantic import BaseModel

from canaryloop.regression.judge.labels import Labelled
from canaryloop.regression.judge.turns import review_labels
from canaryloop.service.http.problems import problems
from canaryloop.service.runtime import runtime_of

router = APIRouter(tags=["review"])


class Labels(BaseModel):
    labels: list[Labelled]


@router.get("/v1/judge/labels", responses=problems({422: "A parameter is wrong.", 503: "ClickHouse failed."}))
def get_labels(request: Request, agent: str | None = None, limit: Annotated[int, Query(ge=1, le=2000)] = 300) -> Labels:
    """The turns that were last decided in review. The label is true for a dismissed one, and false for a failure."""
    with runtime_of(request).store.connection() as connection:
        return Labels(labels=review_labels(connection, agent, limit))
