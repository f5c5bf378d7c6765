"""Routes that start, change and read rollouts."""

from typing import Annotated

from fastapi import Depends, Query
from pydantic import BaseModel, Field

from canaryloop.analysis.rollouts.history import DEFAULT_POINTS, MOST_POINTS, History
from canaryloop.analysis.rollouts.models import (
    CloseRequest,
    DecisionRequest,
    ListedRollout,
    Rollout,
    RolloutReport,
    RolloutRequest,
    ShareRequest,
)
from canaryloop.service.http.access.ownership import check_may_start, own_rollout
from canaryloop.service.http.access.reasons import rollout_for
from canaryloop.service.http.access.routing import guarded_router
from canaryloop.service.http.access.rules import AccessRule, checked_by_route
from canaryloop.service.http.bodies import require_json
from canaryloop.service.http.dependencies import CurrentCaller, CurrentRuntime, signed_body
from canaryloop.service.http.problems import USUAL_PROBLEMS, problems
from canaryloop.strict_model import StrictModel

router = guarded_router(
    dependencies=[Depends(require_json)],
    prefix="/v1/rollouts",
    tags=["rollouts"],
    responses=USUAL_PROBLEMS,
)

_UNKNOWN = problems({404: "No such rollout. The sentence lists those that exist."})
_UNKNOWN_OR_CLOSED = _UNKNOWN | problems({409: "The rollout is closed."})


class StartedRollout(Rollout):
    created: bool = Field(description="False if this canary's rollout was open already.")
    notes: list[str] = Field(description="Among others, each given option that differs and was not applied.")


class RolloutList(BaseModel):
    rollouts: list[ListedRollout]


class NumberQuery(StrictModel):
    number: int | None = Field(None, description="An earlier rollout of this name. By default, the latest.")


class HistoryQuery(NumberQuery):
    limit: int = Field(
        DEFAULT_POINTS, ge=2, le=MOST_POINTS, description="The most evaluations, besides the changes of verdict."
    )


@router.post("")
@AccessRule("release", checked_by_route)
def start_rollout(runtime: CurrentRuntime, caller: CurrentCaller, body: RolloutRequest) -> StartedRollout:
    """Start a rollout. The same canary again changes nothing, and a new one closes the old rollout."""
    check_may_start(runtime, caller, body)
    rollout, created, notes = runtime.rollouts.start(body, caller.name)
    return StartedRollout(**dict(rollout_for(caller, rollout)), created=created, notes=notes)


@router.get("")
@AccessRule("read", checked_by_route)
def list_rollouts(runtime: CurrentRuntime, caller: CurrentCaller) -> RolloutList:
    """List the latest rollout of each name, with its verdict."""
    return RolloutList(rollouts=runtime.rollouts.latest(caller.agent))


@router.get("/{name}", responses=_UNKNOWN)
@AccessRule("read", own_rollout)
def get_rollout(runtime: CurrentRuntime, name: str, query: Annotated[NumberQuery, Query()]) -> Rollout:
    """Get a rollout's versions, rules and shares."""
    return runtime.rollouts.get(name, query.number)


@router.get("/{name}/report", responses=_UNKNOWN)
@AccessRule("read", own_rollout)
def get_report(runtime: CurrentRuntime, name: str, query: Annotated[NumberQuery, Query()]) -> RolloutReport:
    """Get the last stored report. The status is 200 whatever the verdict."""
    return runtime.rollouts.report(name, query.number)


@router.get("/{name}/history", responses=_UNKNOWN)
@AccessRule("read", own_rollout)
def get_history(runtime: CurrentRuntime, name: str, query: Annotated[HistoryQuery, Query()]) -> History:
    """Get a rollout's evaluations, and all that was done to it."""
    return runtime.rollouts.history(name, query.number, query.limit)


@router.post("/{name}/share", responses=_UNKNOWN_OR_CLOSED)
@AccessRule("release", own_rollout)
def change_share(runtime: CurrentRuntime, caller: CurrentCaller, name: str, body: ShareRequest) -> Rollout:
    """Declare the canary's share from now on. This moves no traffic."""
    return rollout_for(caller, runtime.rollouts.set_share(name, body.share, canary=body.canary, by=caller.name))


@router.post("/{name}/close", responses=_UNKNOWN)
@AccessRule("release", own_rollout)
def close_rollout(
    runtime: CurrentRuntime, caller: CurrentCaller, name: str, body: CloseRequest | None = None
) -> Rollout:
    """Stop evaluating a rollout. Closing it again changes nothing."""
    return rollout_for(caller, runtime.rollouts.close(name, **dict(body or CloseRequest()), by=caller.name))


@router.post("/{name}/decision", responses=_UNKNOWN | problems({409: "It is closed, or is of another canary."}))
@AccessRule("admin", own_rollout)
def decide_rollout(
    runtime: CurrentRuntime, name: str, body: Annotated[DecisionRequest, signed_body(DecisionRequest)]
) -> RolloutReport:
    """Decide by hand, or withdraw that decision. The gates follow it."""
    return runtime.rollouts.decide(name, body)
