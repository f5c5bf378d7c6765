"""Routes for an agent's trends: a metric over time, its spend and its tools."""

from typing import Annotated

from canaryloop.analysis.trends.models import SpendTrend, ToolTable, Trend, TrendFilter, TrendQuery
from canaryloop.service.http.access.ownership import own_agent
from canaryloop.service.http.access.routing import guarded_router
from canaryloop.service.http.access.rules import AccessRule
from canaryloop.service.http.dependencies import CurrentRuntime, from_query
from canaryloop.service.http.problems import USUAL_PROBLEMS, problems

router = guarded_router(tags=["trends"])

_PROBLEMS = problems({404: "No such agent or version. The sentence lists those that exist."}) | USUAL_PROBLEMS
_Filter = Annotated[TrendFilter, from_query(TrendFilter)]


@router.get("/v1/trends", responses=_PROBLEMS)
@AccessRule("read", own_agent)
def get_trend(runtime: CurrentRuntime, query: Annotated[TrendQuery, from_query(TrendQuery)]) -> Trend:
    """Get a metric by hour or day and by version. Young sessions count, so the last points may still change."""
    return runtime.trends(query).metric(query.metric, query.step)


@router.get("/v1/trends/spend", responses=_PROBLEMS)
@AccessRule("read", own_agent)
def get_spend(runtime: CurrentRuntime, query: _Filter) -> SpendTrend:
    """Get the spend by day and model."""
    return runtime.trends(query).spend()


@router.get("/v1/trends/tools", responses=_PROBLEMS)
@AccessRule("read", own_agent)
def get_tools(runtime: CurrentRuntime, query: _Filter) -> ToolTable:
    """Get each tool's calls, failures and latency by version."""
    return runtime.trends(query).tools()
