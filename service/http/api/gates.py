"""The route of the gate, which Argo Rollouts and `canaryloop gate` ask."""

from typing import Annotated

from fastapi import Query
from pydantic import Field

from canaryloop.analysis.rollouts.gate import GateAnswer, answer_gate
from canaryloop.service.http.access.ownership import own_rollout
from canaryloop.service.http.access.reasons import answer_for
from canaryloop.service.http.access.routing import guarded_router
from canaryloop.service.http.access.rules import AccessRule
from canaryloop.service.http.dependencies import CurrentCaller, CurrentRuntime
from canaryloop.service.http.problems import problems
from canaryloop.strict_model import StrictModel

router = guarded_router(tags=["gates"])


class GateQuery(StrictModel):
    canary: str | None = Field(None, description="The version being released. Another's rollout answers `wait`.")


@router.get(
    "/v1/rollouts/{name}/gate",
    responses=problems({404: "No such rollout.", 422: "A parameter is unknown.", 503: "ClickHouse failed."}),
)
@AccessRule("read", own_rollout, or_role="release", rate=None)
def ask_gate(
    runtime: CurrentRuntime, caller: CurrentCaller, name: str, query: Annotated[GateQuery, Query()]
) -> GateAnswer:
    """Get the verdict to act on. The status is 200 whatever it is, since Argo Rollouts counts any other as an error."""
    return answer_for(caller, answer_gate(runtime.rollouts.report(name), query.canary))
