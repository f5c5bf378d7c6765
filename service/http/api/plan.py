"""The users and days that a verdict needs."""

from fastapi import APIRouter, Request

from canaryloop.analysis.planning.measure import measure_agent
from canaryloop.analysis.planning.plan import plan
from canaryloop.analysis.planning.request import PlanRequest
from canaryloop.analysis.planning.result import Plan
from canaryloop.clock import utc_now
from canaryloop.service.http.problems import problems
from canaryloop.service.http.queries import describe_query, read_query
from canaryloop.service.runtime import runtime_of

router = APIRouter(tags=["reports"])


@router.get(
    "/v1/plan",
    responses=problems(
        {
            404: "No such agent or version. The sentence lists those that exist.",
            422: "A parameter is missing, unknown or wrong, or the agent has too little traffic to measure.",
            503: "ClickHouse failed.",
        }
    ),
    openapi_extra=describe_query(PlanRequest),
)
def plan_rollout(request: Request) -> Plan:
    """Forecast a rollout, from an agent's recent traffic or, with no `agent`, from given rates."""
    service, query = runtime_of(request), read_query(request, PlanRequest)
    if query.agent is None:
        return plan(query, service.settings)
    service.settle()
    judged = service.calibrated_judge()
    measured = measure_agent(service.store, service.settings, query, utc_now(), calibrated_judge=judged)
    return plan(query, service.settings, measured)
