"""Routes that report on agents: a comparison, the overview, the doctor's diagnosis and a rollout's plan."""

from typing import Annotated

from fastapi import Query, Request
from pydantic import Field

from canaryloop.analysis.comparison.options import Options
from canaryloop.analysis.comparison.period import with_period
from canaryloop.analysis.comparison.report import Report
from canaryloop.analysis.doctor.commands import addressed
from canaryloop.analysis.doctor.models import Diagnosis
from canaryloop.analysis.explanation.spans import Explanation, SpanQuestion
from canaryloop.analysis.explanation.versions import explained
from canaryloop.analysis.planning.measure import measure_agent
from canaryloop.analysis.planning.plan import plan
from canaryloop.analysis.planning.request import PlanRequest
from canaryloop.analysis.planning.result import Plan
from canaryloop.errors import UnavailableError
from canaryloop.monitoring.overview import Overview, read_overview
from canaryloop.service.http.access.ownership import own_agent
from canaryloop.service.http.access.routing import guarded_router
from canaryloop.service.http.access.rules import AccessRule, checked_by_route
from canaryloop.service.http.dependencies import CurrentCaller, CurrentRuntime, from_query
from canaryloop.service.http.problems import USUAL_PROBLEMS, problems
from canaryloop.settings import Settings

router = guarded_router(tags=["reports"])

_UNKNOWN = problems({404: "No such agent or version. The sentence lists those that exist."})


class CompareQuery(Options):
    agent: str | None = Field(None, description="May be left out where only one agent has these versions.")
    control: str = Field(description="The version to compare against.")
    canary: str = Field(description="The version on trial.")
    explain: bool = Field(False, description="Add `causes`, which are leads to what does the harm.")
    period: bool = Field(False, description="Add `period`, the times of the first and the last turn that count.")


@router.get("/v1/compare", responses=_UNKNOWN | USUAL_PROBLEMS)
@AccessRule("read", own_agent)
def compare_versions(runtime: CurrentRuntime, query: Annotated[CompareQuery, from_query(CompareQuery)]) -> Report:
    """Compare a canary with its control. The status is 200 whatever the verdict."""
    report = runtime.compare(query.agent or None, query.control, query.canary, query)
    if query.period:
        report = with_period(runtime.store, runtime.settings, report, query, runtime.clock())
    return explained(runtime.store, runtime.settings, report, query, runtime.clock()) if query.explain else report


@router.get("/v1/explain", responses=_UNKNOWN | USUAL_PROBLEMS)
@AccessRule("read", own_agent)
def explain_metric(runtime: CurrentRuntime, query: Annotated[SpanQuestion, from_query(SpanQuestion)]) -> Explanation:
    """Say why a metric was worse in a span of time than in a baseline before it."""
    return runtime.explain(query)


@router.get("/v1/overview", responses=problems({503: "There is none yet, or ClickHouse failed."}))
@AccessRule("read", checked_by_route)
def get_overview(runtime: CurrentRuntime, caller: CurrentCaller) -> Overview:
    """Get each agent's recent quality by version, its spend and its review work, as last measured."""
    with runtime.store.connection() as connection:
        overview = read_overview(connection)
    if overview is None:
        raise UnavailableError("The first overview is still being measured. Ask again in a few seconds.")
    return overview.of(caller.agent)


@router.get("/v1/doctor", responses=problems({422: "`last` is no duration.", 503: "ClickHouse failed."}))
@AccessRule("read", own_agent)
def get_diagnosis(
    request: Request,
    runtime: CurrentRuntime,
    caller: CurrentCaller,
    agent: Annotated[str, Query(description="Default: all agents.")] = "",
    last: Annotated[str, Query(description="How far to look back, up to 7d.")] = "24h",
) -> Diagnosis:
    """Get each version's signals, and each finding with the change that would fix it. Findings still give a 200."""
    diagnosis = runtime.diagnose(caller.agent or agent, last, alone=bool(caller.agent))
    return addressed(diagnosis, _public_url(request, runtime.settings))


@router.get("/v1/plan", responses=_UNKNOWN | USUAL_PROBLEMS)
@AccessRule("read", own_agent)
def plan_rollout(
    runtime: CurrentRuntime, query: Annotated[PlanRequest, from_query(PlanRequest, fills_agent=False)]
) -> Plan:
    """Forecast a rollout, from an agent's recent traffic or, with no `agent`, from given rates."""
    if query.agent is None:
        return plan(query, runtime.settings)
    runtime.pipeline.settle_for(query.agent)
    judged = runtime.calibrated_judge()
    measured = measure_agent(runtime.store, runtime.settings, query, runtime.clock(), calibrated_judge=judged)
    return plan(query, runtime.settings, measured)


def _public_url(request: Request, settings: Settings) -> str:
    """Return the service's address as the caller knows it. A proxy may have changed the one in the request."""
    public = settings.public_url
    by_proxy = any(name.startswith(("x-forwarded-", "forwarded")) for name in request.headers)
    return str(public if public and (by_proxy or public.host == request.url.hostname) else request.base_url).rstrip("/")
