"""The page of the doctor's diagnosis."""

from fastapi import Request
from fastapi.responses import HTMLResponse

from canaryloop.analysis.doctor.models import ROUTE_NAMES
from canaryloop.service.http.access.ownership import own_agent
from canaryloop.service.http.access.rules import AccessRule
from canaryloop.service.http.api.reports import get_diagnosis
from canaryloop.service.http.dependencies import CurrentCaller, CurrentRuntime
from canaryloop.service.http.pages.rendering import page_router, render

router = page_router()


@router.get("/doctor")
@AccessRule("read", own_agent)
def show_diagnosis(
    request: Request, runtime: CurrentRuntime, caller: CurrentCaller, agent: str = "", last: str = "24h"
) -> HTMLResponse:
    agent = caller.agent or agent
    diagnosis = get_diagnosis(request, runtime, caller, agent, last)
    return render(request, "doctor.html", diagnosis=diagnosis, agent=agent, last=last, routes=ROUTE_NAMES)
