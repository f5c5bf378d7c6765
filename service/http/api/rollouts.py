"""Rollouts: starting, changing and reading them."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request
from pydantic import BaseModel, ConfigDict, Field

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
from canaryloop.service.http.access.caller import caller_of
from canaryloop.service.http.access.narrowing import check_start
from canaryloop.service.http.bodies import require_json
from canaryloop.service.http.problems import problems
from canaryloop.service.runtime import runtime_of

router = APIRouter(
    dependencies=[Depends(require_json)],
    prefix="/v1/rollouts",
    tags=["rollouts"],
    responses=problems({422: "A parameter is missing, unknown or wrong.", 503: "ClickHouse failed."}),
)

_UNKNOWN = problems({404: "No such rollout. The sentence lists those that exist."})
_UNKNOWN_OR_CLOSED = _UNKNOWN | problems({409: "The rollout is closed."})


class StartedRollout(Rollout):
    created: bool = Field(description="False if this canary's rollout was open already.")
    notes: list[str] = Field(description="Among others, each given option that differs and was not applied.")


class RolloutList(BaseModel):
    rollouts: list[ListedRollout]


class Which(BaseModel):
    model_config = ConfigDict(extra="forbid")

    number: int | None = Field(None, description="An earlier rollout of this name. By default, the latest.")


class HistoryQuery(Which):
    limit: int = Field(
        DEFAULT_POINTS, ge=2, le=MOST_POINTS, description="The most evaluations, besides the changes of verdict."
    )


@router.post("")
def start_rollout(request: Request, body: RolloutRequest) -> StartedRollout:
    """Start a rollout. The same canary again changes nothing, and a new one closes the old rollout."""
    check_start(request, body)
    rollout, created, notes = runtime_of(request).rollouts.start(body, caller_of(request).name)
    return StartedRollout(**dict(rollout), created=created, notes=notes)


@router.get("")
def list_rollouts(request: Request) -> RolloutList:
    """The latest rollout of each name, with its verdict."""
    return RolloutList(rollouts=runtime_of(request).rollouts.latest(caller_of(request).agent))


@router.get("/{name}", responses=_UNKNOWN)
def get_rollout(request: Request, name: str, query: Annotated[Which, Query()]) -> Rollout:
    """Its versions, rules and shares."""
    return runtime_of(request).rollouts.get(name, query.number)


@router.get("/{name}/report", responses=_UNKNOWN)
def get_report(request: Request, name: str, query: Annotated[Which, Query()]) -> RolloutReport:
    """The last stored report. The status is 200 whatever the verdict."""
    return runtime_of(request).rollouts.report(name, query.number)


@router.get("/{name}/history", responses=_UNKNOWN)
def get_history(request: Request, name: str, query: Annotated[HistoryQuery, Query()]) -> History:
    """Its evaluations, and all that was done to it."""
    return runtime_of(request).rollouts.history(name, query.number, query.limit)


@router.post("/{name}/share", responses=_UNKNOWN_OR_CLOSED)
def change_share(request: Request, name: str, body: ShareRequest) -> Rollout:
    """Declare the canary's share from now on. This moves no traffic."""
    return runtime_of(request).rollouts.set_share(name, body.share, canary=body.canary, by=caller_of(request).name)


@router.post("/{name}/close", responses=_UNKNOWN)
def close_rollout(request: Request, name: str, body: CloseRequest | None = None) -> Rollout:
    """Stop evaluating it. Closing it again changes nothing."""
    return runtime_of(request).rollouts.close(name, **dict(body or CloseRequest()), by=caller_of(request).name)


@router.post("/{name}/decision", responses=_UNKNOWN | problems({409: "It is closed, or is of another canary."}))
def decide_rollout(request: Request, name: str, body: DecisionRequest) -> RolloutReport:
    """Decide by hand, or withdraw that decision. The gates follow it."""
    return runtime_of(request).rollouts.decide(name, body)
