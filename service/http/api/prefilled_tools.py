"""Routes that list and clear the expected tools that cases took from their failed turns."""

from typing import Annotated

from fastapi import Depends
from pydantic import Field

from canaryloop.review.cases.models import Label, Name, Names
from canaryloop.review.decisions.prefilled_tools import clear_prefilled, find_prefilled
from canaryloop.service.http.access.ownership import own_agent
from canaryloop.service.http.access.routing import guarded_router
from canaryloop.service.http.access.rules import AccessRule, checked_by_route
from canaryloop.service.http.api.cases import CaseList
from canaryloop.service.http.bodies import require_json
from canaryloop.service.http.dependencies import CurrentCaller, CurrentRuntime, from_query, signed_body
from canaryloop.service.http.problems import USUAL_PROBLEMS
from canaryloop.strict_model import StrictModel

router = guarded_router(
    dependencies=[Depends(require_json)], prefix="/v1/prefilled-tools", tags=["cases"], responses=USUAL_PROBLEMS
)


class PrefilledQuery(StrictModel):
    agent: Label = Field(None, description="Only this agent's cases.")


class ClearRequest(PrefilledQuery):
    by: Name = Field(description="Who makes the change.")
    cases: Names = Field([], description="Only the cases with these ids.")


@router.get("")
@AccessRule("read", own_agent)
def list_prefilled(runtime: CurrentRuntime, query: Annotated[PrefilledQuery, from_query(PrefilledQuery)]) -> CaseList:
    """List the cases that require the tools of their failed turn, though nobody chose those."""
    with runtime.store.connection() as connection:
        return CaseList(cases=find_prefilled(connection, runtime.settings, query.agent))


@router.post("/clear")
@AccessRule("review", checked_by_route)
def clear_prefilled_tools(
    runtime: CurrentRuntime, caller: CurrentCaller, body: Annotated[ClearRequest, signed_body(ClearRequest)]
) -> CaseList:
    """Clear those cases' expected tools. The reply has the cases as they were before."""
    agent = caller.resolve_agent(body.agent)
    cleared = clear_prefilled(runtime.store, runtime.settings, agent, body.cases, by=body.by, now=runtime.clock())
    return CaseList(cases=cleared)
