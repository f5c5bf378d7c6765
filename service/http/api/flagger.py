"""Flagger's webhooks. It reads nothing but the status, and takes any up to 202 as a yes."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Request, Response
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from canaryloop.analysis.comparison.report import Verdict
from canaryloop.analysis.rollouts.flagger import close_release, start_release
from canaryloop.analysis.rollouts.gate import GateAnswer, answer_gate
from canaryloop.analysis.rollouts.models import Rollout, RolloutRequest
from canaryloop.errors import InputError
from canaryloop.service.http.access.caller import caller_of
from canaryloop.service.http.access.narrowing import check_start
from canaryloop.service.http.api.rollouts import StartedRollout
from canaryloop.service.http.problems import problems
from canaryloop.service.runtime import runtime_of

router = APIRouter(
    prefix="/v1/flagger/{name}",
    tags=["gates"],
    responses=problems({422: "The body or its metadata is wrong.", 503: "ClickHouse failed."}),
)

_UNKNOWN = problems({404: "No such rollout."})
# Not a 5xx, which Flagger would retry.
_NO = 409
_YES_OR_NO: dict[int | str, dict[str, Any]] = _UNKNOWN | {
    _NO: {"model": GateAnswer, "description": "That is not the verdict for this canary."}
}


class Hook(BaseModel):
    """What Flagger posts. Its other fields are not read."""

    model_config = ConfigDict(frozen=True)

    phase: str = Field("", max_length=100)
    metadata: dict[str, str] | None = Field(
        None,
        description="The `token`, and the `canary` that is being released. `start` reads a rollout's options too.",
    )

    @property
    def canary(self) -> str | None:
        return self.metadata["canary"].strip() if self.metadata and "canary" in self.metadata else None

    @property
    def options(self) -> dict[str, str]:
        """Flagger can set no header, so `token` is kept for a credential. It is never stored or shown."""
        return {key: value for key, value in (self.metadata or {}).items() if key != "token"}


Posted = Annotated[Hook, Body(default_factory=Hook)]


@router.post("/start")
def flagger_start(request: Request, name: str, hook: Posted) -> StartedRollout:
    """Start the rollout that `metadata` describes, unless it is under way."""
    try:
        wanted = RolloutRequest.model_validate(hook.options | {"name": name})
    except ValidationError as error:
        raise InputError.from_validation("metadata key", error) from error
    check_start(request, wanted)
    rollout, created, notes = start_release(runtime_of(request).rollouts, wanted, hook.phase, caller_of(request).name)
    return StartedRollout(**dict(rollout), created=created, notes=notes)


@router.post("/promote", responses=_YES_OR_NO)
def flagger_promote(request: Request, response: Response, name: str, hook: Posted) -> GateAnswer:
    """For a `confirm-promotion` hook: 200 only when the verdict is `promote`."""
    return _confirm("promote", request, response, name, hook)


@router.post("/rollback", responses=_YES_OR_NO)
def flagger_rollback(request: Request, response: Response, name: str, hook: Posted) -> GateAnswer:
    """For a `rollback` hook, whose success rolls back: 200 only when the verdict is `rollback`."""
    return _confirm("rollback", request, response, name, hook)


@router.post("/close", responses=_UNKNOWN)
def flagger_close(request: Request, name: str, hook: Posted) -> Rollout:
    """For a `post-rollout` hook. The phase says whether the canary was promoted."""
    return close_release(runtime_of(request).rollouts, name, hook.canary, hook.phase, caller_of(request).name)


def _confirm(verdict: Verdict, request: Request, response: Response, name: str, hook: Hook) -> GateAnswer:
    answer = answer_gate(runtime_of(request).rollouts.report(name), hook.canary)
    if answer.verdict != verdict:
        response.status_code = _NO
    return answer
