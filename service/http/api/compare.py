"""The report on any two versions."""

from fastapi import APIRouter, Request
from pydantic import Field

from canaryloop.analysis.comparison.options import Options
from canaryloop.analysis.comparison.report import Report
from canaryloop.service.http.problems import problems
from canaryloop.service.http.queries import describe_query, read_query
from canaryloop.service.runtime import runtime_of

router = APIRouter(tags=["reports"])


class CompareQuery(Options):
    agent: str | None = Field(None, description="May be left out where only one agent has these versions.")
    control: str = Field(description="The version to compare against.")
    canary: str = Field(description="The version on trial.")


@router.get(
    "/v1/compare",
    responses=problems(
        {
            404: "No such agent or version. The sentence lists those that exist.",
            422: "A parameter is missing, unknown or wrong.",
            503: "ClickHouse failed, or Kafka has not been reached.",
        }
    ),
    openapi_extra=describe_query(CompareQuery),
)
def compare_versions(request: Request) -> Report:
    """Compare a canary with its control. The status is 200 whatever the verdict."""
    query = read_query(request, CompareQuery)
    return runtime_of(request).compare(query.agent or None, query.control, query.canary, query)
