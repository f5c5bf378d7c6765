"""The weekly digest as a page."""

from fastapi import Request
from fastapi.responses import HTMLResponse

from canaryloop.review.digest.outline import headlines_of, period_of, sections_of
from canaryloop.review.digest.reading import read_digest
from canaryloop.review.weeks import Week
from canaryloop.service.http.access.caller import caller_of
from canaryloop.service.http.pages.rendering import page_router, render
from canaryloop.service.runtime import runtime_of

router = page_router()


@router.get("/digest")
def show_digest(request: Request, week: str = "", agent: str = "") -> HTMLResponse:
    review_service = runtime_of(request).review_service
    digest = read_digest(review_service, week, agent)
    shown = Week(digest.monday, review_service.settings.review_time_zone)
    return render(
        request,
        "digest.html",
        digest=digest,
        period=period_of(digest),
        headlines=headlines_of(digest),
        sections=sections_of(digest),
        agents=list(filter(caller_of(request).sees, review_service.choices().agents)),
        earlier=shown.plus(-1).name,
        later=shown.plus(1).name if digest.over else None,
    )
