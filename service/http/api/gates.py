"""The gate, for Argo Rollouts and `canaryloop gate`."""

from typing import Annotated

from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, ConfigDict, Field

from canaryloop.analysis.rollouts.gate import GateAnswer, answer_gate
from canaryloop.service.http.problems import problems
from canaryloop.service.runtime import runtime_of

router = APIRouter(tags=["gates"])


class GateQuery(BaseModel):
    # A misspelt `canary` would otherwise let one release pass on another's verdict.
    model_config = ConfigDict(extra="forbid")

    canary: str | None = Field(None, description="The version being released. Another's rollout answers `wait`.")


@router.get(
    "/v1/rollouts/{name}/gate",
    responses=problems({404: "No such rollout.", 422: "A parameter is unknown.", 503: "ClickHouse failed."}),
)
def ask_gate(request: Request, name: str, query: Annotated[GateQuery, Query()]) -> GateAnswer:
    """The verdict to act on. The status is 200 whatever it is, since Argo Rollouts counts any other as an error."""
    return answer_gate(runtime_of(request).rollouts.report(name), query.canary)
