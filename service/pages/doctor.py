"""The doctor as a page."""

from fastapi import Request
from fastapi.responses import HTMLResponse

from canaryloop.analysis.doctor.models import ROUTE_NAMES
from canaryloop.service.access.caller import caller_of
from canaryloop.service.pages.rendering import page_router, render
from canaryloop.service.state import service_of
from canaryloop.streams.doctor import diagnose

router = page_router()


@router.get("/doctor")
def show_diagnosis(request: Request, agent: str = "", last: str = "24h") -> HTMLResponse:
    service = service_of(request)
    diagnosis = diagnose(service, service.entrance, agent, last, alone=bool(caller_of(request).agent))
    return render(request, "doctor.html", diagnosis=diagnosis, agent=agent, last=last, routes=ROUTE_NAMES)
