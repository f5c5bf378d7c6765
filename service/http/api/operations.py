"""Routes for an operator: the rebuild and the backup."""

from typing import Annotated

from fastapi import Query, Response
from pydantic import BaseModel, Field

from canaryloop.service.http.access.routing import guarded_router
from canaryloop.service.http.access.rules import AccessRule
from canaryloop.service.http.dependencies import CurrentRuntime
from canaryloop.service.http.downloads import Download
from canaryloop.service.http.problems import USUAL_PROBLEMS, problems

router = guarded_router(tags=["operations"])

_ACCEPT_LOSS = "Go on without the data that a damaged file has lost, and end the warnings about it."


class Rebuilt(BaseModel):
    events: int = Field(description="How many raw events were read again.")


@router.post(
    "/v1/rebuild",
    responses=USUAL_PROBLEMS
    | problems({409: "A rebuild is already under way, or stored data is lost.", 503: "It did not finish."}),
)
@AccessRule("admin")
def rebuild(runtime: CurrentRuntime, accept_loss: Annotated[bool, Query(description=_ACCEPT_LOSS)] = False) -> Rebuilt:
    """Derive sessions again from the raw events, with the service's settings. Replies when that is done."""
    return Rebuilt(events=runtime.pipeline.repairer.rebuild(accept_loss=accept_loss))


@router.post(
    "/v1/backup",
    response_class=Response,
    responses={200: {"description": "The file.", "content": {"application/zip": {}}}}
    | problems({409: "A backup is already under way.", 503: "ClickHouse failed."}),
)
@AccessRule("admin")
def back_up(runtime: CurrentRuntime) -> Response:
    """Download all stored data, as the file that `canaryloop restore` reads. Nothing is written on the server."""
    return Download(runtime.backup(), "application/zip")
