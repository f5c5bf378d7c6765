"""Routes for Flagger's webhooks. Flagger reads nothing but the status, and takes any up to 202 as a yes."""

from typing import Annotated, Any

from fastapi import Body, Response
from pydantic import BaseModel, ConfigDict, Field

from canaryloop.analysis.comparison.report import Verdict
from canaryloop.analysis.rollouts.flagger import answer_release, close_release, start_release
from canaryloop.analysis.rollouts.gate import GateAnswer
from canaryloop.analysis.rollouts.models import Rollout, RolloutRequest
from canaryloop.errors import validating
from canaryloop.service.http.access.ownership import check_may_start, own_rollout
from canaryloop.service.http.access.reasons import answer_for, rollout_for
from canaryloop.service.http.access.routing import guarded_router
from canaryloop.service.http.access.rules import AccessRule, checked_by_route
from canaryloop.service.http.api.rollouts import StartedRollout
from canaryloop.service.http.dependencies import CurrentCaller, CurrentRuntime
from canaryloop.service.http.problems import problems
from canaryloop.service.runtime import Runtime

router = guarded_router(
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
    """The body that Flagger posts. Its other fields are not read."""

    model_config = ConfigDict(frozen=True)

    phase: str = Field("", max_length=100)
    metadata: dict[str, str] | None = Field(
        None, description="The `token`, and the `canary` that is being released. `start` reads a rollout's options too."
    )

    @property
    def canary(self) -> str | None:
        return self.metadata["canary"].strip() if self.metadata and "canary" in self.metadata else None

    @property
    def options(self) -> dict[str, str]:
        """The metadata without `token`, which is a credential and must never be stored or shown."""
        return {key: value for key, value in (self.metadata or {}).items() if key != "token"}


HookBody = Annotated[Hook, Body(default_factory=Hook)]


@router.post("/start")
@AccessRule("release", checked_by_route, token_in_body=True, rate=None)
def flagger_start(runtime: CurrentRuntime, caller: CurrentCaller, name: str, hook: HookBody) -> StartedRollout:
    """Start the rollout that `metadata` describes, unless it is under way or the release was reverted."""
    with validating("metadata key"):
        wanted = RolloutRequest.model_validate(hook.options | {"name": name})
    check_may_start(runtime, caller, wanted)
    rollout, created, notes = start_release(runtime.rollouts, wanted, hook.phase, caller.name)
    return StartedRollout(**dict(rollout_for(caller, rollout)), created=created, notes=notes)


@router.post("/promote", responses=_YES_OR_NO)
@AccessRule("read", own_rollout, or_role="release", token_in_body=True, rate=None)
def flagger_promote(
    runtime: CurrentRuntime, caller: CurrentCaller, response: Response, name: str, hook: HookBody
) -> GateAnswer:
    """Answer a `confirm-promotion` hook, with 200 only when the verdict is `promote`."""
    return answer_for(caller, _confirm("promote", runtime, response, name, hook))


@router.post("/rollback", responses=_YES_OR_NO)
@AccessRule("read", own_rollout, or_role="release", token_in_body=True, rate=None)
def flagger_rollback(
    runtime: CurrentRuntime, caller: CurrentCaller, response: Response, name: str, hook: HookBody
) -> GateAnswer:
    """Answer a `rollback` hook, whose success rolls back, with 200 on the verdict `rollback` and after a revert."""
    return answer_for(caller, _confirm("rollback", runtime, response, name, hook))


@router.post("/close", responses=_UNKNOWN)
@AccessRule("release", own_rollout, token_in_body=True, rate=None)
def flagger_close(runtime: CurrentRuntime, caller: CurrentCaller, name: str, hook: HookBody) -> Rollout:
    """Close the rollout, for a `post-rollout` hook. The phase says whether the canary was promoted."""
    return rollout_for(caller, close_release(runtime.rollouts, name, hook.canary, hook.phase, caller.name))


def _confirm(verdict: Verdict, runtime: Runtime, response: Response, name: str, hook: Hook) -> GateAnswer:
    answer = answer_release(runtime.rollouts, name, hook.canary, hook.phase)
    if answer.verdict != verdict:
        response.status_code = _NO
    return answer
