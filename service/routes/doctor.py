"""What is missing or wrong in what agents send."""

from typing import Annotated

from fastapi import APIRouter, Query, Request

from canaryloop.analysis.doctor.models import Diagnosis
from canaryloop.service.access.caller import caller_of
from canaryloop.service.problems import problems
from canaryloop.service.state import service_of
from canaryloop.streams.doctor import diagnose

router = APIRouter(tags=["reports"])


@router.get("/v1/doctor", responses=problems({422: "`last` is no duration.", 503: "ClickHouse failed."}))
def get_diagnosis(
    request: Request,
    agent: Annotated[str, Query(description="Default: all agents.")] = "",
    last: Annotated[str, Query(description="How far to look back, up to 7d.")] = "24h",
) -> Diagnosis:
    """Each version's signals, and each finding with the change that would fix it. It is 200 whatever is found."""
    service = service_of(request)
    return diagnose(service, service.entrance, agent, last, alone=bool(caller_of(request).agent))
