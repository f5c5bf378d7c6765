"""The report on any two versions."""

from fastapi import APIRouter, Request
from pydantic import Field

from canaryloop.analysis.options import Options
from canaryloop.analysis.report import Report
from canaryloop.service.problems import problems
from canaryloop.service.queries import describe_query, read_query
from canaryloop.service.state import service_of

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
    return service_of(request).compare(query.agent or None, query.control, query.canary, query)
