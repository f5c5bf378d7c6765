"""The doctor as a page."""

from fastapi import Request
from fastapi.responses import HTMLResponse

from canaryloop.analysis.doctor.models import ROUTE_NAMES
from canaryloop.service.http.api.doctor import get_diagnosis
from canaryloop.service.http.pages.rendering import page_router, render

router = page_router()


@router.get("/doctor")
def show_diagnosis(request: Request, agent: str = "", last: str = "24h") -> HTMLResponse:
    diagnosis = get_diagnosis(request, agent, last)
    return render(request, "doctor.html", diagnosis=diagnosis, agent=agent, last=last, routes=ROUTE_NAMES)
