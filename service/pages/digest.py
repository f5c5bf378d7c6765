"""The weekly digest as a page."""

from fastapi import Request
from fastapi.responses import HTMLResponse

from canaryloop.review.digest import read_digest
from canaryloop.review.digest_outline import headlines_of, period_of, sections_of
from canaryloop.review.weeks import Week
from canaryloop.service.access.caller import caller_of
from canaryloop.service.pages.rendering import page_router, render
from canaryloop.service.state import service_of

router = page_router()


@router.get("/digest")
def show_digest(request: Request, week: str = "", agent: str = "") -> HTMLResponse:
    desk = service_of(request).desk
    digest = read_digest(desk, week, agent)
    shown = Week(digest.monday, desk.settings.review_time_zone)
    return render(
        request,
        "digest.html",
        digest=digest,
        period=period_of(digest),
        headlines=headlines_of(digest),
        sections=sections_of(digest),
        agents=list(filter(caller_of(request).sees, desk.choices().agents)),
        earlier=shown.plus(-1).name,
        later=shown.plus(1).name if digest.over else None,
    )
