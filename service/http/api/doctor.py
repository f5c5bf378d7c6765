"""What is missing or wrong in what agents send."""

from typing import Annotated

from fastapi import APIRouter, Query, Request

from canaryloop.analysis.doctor.commands import addressed
from canaryloop.analysis.doctor.models import Diagnosis
from canaryloop.service.doctor import diagnose
from canaryloop.service.http.access.caller import caller_of
from canaryloop.service.http.problems import problems
from canaryloop.service.runtime import runtime_of

router = APIRouter(tags=["reports"])


@router.get("/v1/doctor", responses=problems({422: "`last` is no duration.", 503: "ClickHouse failed."}))
def get_diagnosis(
    request: Request,
    agent: Annotated[str, Query(description="Default: all agents.")] = "",
    last: Annotated[str, Query(description="How far to look back, up to 7d.")] = "24h",
) -> Diagnosis:
    """Each version's signals, and each finding with the change that would fix it. It is 200 whatever is found."""
    service = runtime_of(request)
    diagnosis = diagnose(service, service.sink, agent, last, alone=bool(caller_of(request).agent))
    return addressed(diagnosis, _own_url(request))


def _own_url(request: Request) -> str:
    """Return the service's address as the caller has it. A proxy may have changed the one in the request."""
    public = runtime_of(request).settings.public_url
    by_proxy = any(name.startswith(("x-forwarded-", "forwarded")) for name in request.headers)
    return str(public if public and (by_proxy or public.host == request.url.hostname) else request.base_url).rstrip("/")
