"""The route that gives the labels against which a judge is calibrated."""

from typing import Annotated

from fastapi import Query
from pydantic import BaseModel

from canaryloop.regression.judge.labels import Labelled
from canaryloop.regression.judge.turns import review_labels
from canaryloop.service.http.access.ownership import own_agent
from canaryloop.service.http.access.routing import guarded_router
from canaryloop.service.http.access.rules import AccessRule
from canaryloop.service.http.dependencies import CurrentCaller, CurrentRuntime
from canaryloop.service.http.problems import USUAL_PROBLEMS

router = guarded_router(tags=["review"])


class Labels(BaseModel):
    labels: list[Labelled]


@router.get("/v1/judge/labels", responses=USUAL_PROBLEMS)
@AccessRule("read", own_agent)
def get_labels(
    runtime: CurrentRuntime,
    caller: CurrentCaller,
    agent: str | None = None,
    limit: Annotated[int, Query(ge=1, le=2000)] = 300,
) -> Labels:
    """List the turns last decided in review. The label is true for a dismissed one, and false for a failure."""
    with runtime.store.connection() as connection:
        return Labels(labels=review_labels(connection, caller.agent or agent, limit))
