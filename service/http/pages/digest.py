"""The page of the weekly digest."""

from fastapi import Request
from fastapi.responses import HTMLResponse

from canaryloop.review.digest.outline import headlines_of, period_of, sections_of
from canaryloop.review.weeks import Week
from canaryloop.service.http.access.ownership import own_agent
from canaryloop.service.http.access.rules import AccessRule
from canaryloop.service.http.dependencies import CurrentCaller, CurrentRuntime
from canaryloop.service.http.pages.rendering import page_router, render

router = page_router()


@router.get("/digest")
@AccessRule("read", own_agent)
def show_digest(
    request: Request, runtime: CurrentRuntime, caller: CurrentCaller, week: str = "", agent: str = ""
) -> HTMLResponse:
    review_service = runtime.review_service
    digest = review_service.digest(week, caller.agent or agent)
    shown = Week(digest.monday, runtime.settings.review_time_zone)
    return render(
        request,
        "digest.html",
        digest=digest,
        period=period_of(digest),
        headlines=headlines_of(digest),
        sections=sections_of(digest),
        agents=list(filter(caller.may_see, review_service.choices().agents)),
        earlier=shown.plus(-1).name,
        later=shown.plus(1).name if digest.over else None,
    )
