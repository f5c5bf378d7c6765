"""The pages of the review queue: the week's batch, the other items, and the start of triage."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from fastapi import Depends, Query, Request, Response
from fastapi.responses import RedirectResponse

from canaryloop.review.models import Filters
from canaryloop.review.queue.reasons import Reason
from canaryloop.service.http.access.ownership import own_agent
from canaryloop.service.http.access.rules import AccessRule, checked_by_route
from canaryloop.service.http.dependencies import CurrentCaller, CurrentRuntime
from canaryloop.service.http.pages.forms import PostedForm
from canaryloop.service.http.pages.last_step import last_step_of
from canaryloop.service.http.pages.rendering import (
    PAGE_SIZE,
    page_count,
    page_router,
    remember_reviewer,
    render,
    reviewer_of,
)
from canaryloop.service.http.pages.templating import link
from canaryloop.service.http.pages.way_back import local_path, path_of

router = page_router()


@dataclass
class TriageOptions:
    """The filters that a reviewer chose on the queue page. Every link and form of the triage carries them on."""

    agent: str = ""
    version: str = ""
    reason: Reason | Literal[""] = ""
    scenario: str = ""
    past_budget: bool = False

    @property
    def filters(self) -> Filters:
        return Filters.model_validate({name: getattr(self, name) or None for name in Filters.model_fields})

    def link(self, path: str, *parts: str, **query: object) -> str:
        return link(
            path, *parts, **self.filters.model_dump(), past_budget="true" if self.past_budget else None, **query
        )


async def _get_options(caller: CurrentCaller, given: Annotated[TriageOptions, Depends()]) -> TriageOptions:
    return replace(given, agent=caller.resolve_agent(given.agent) or "")


CurrentOptions = Annotated[TriageOptions, Depends(_get_options)]


@router.get("/review")
@AccessRule("read", own_agent)
def queue(
    request: Request,
    runtime: CurrentRuntime,
    caller: CurrentCaller,
    options: CurrentOptions,
    view: Literal["week", "open", "confirmed", "dismissed"] = "week",
    page: Annotated[int, Query(ge=1, le=10**9)] = 1,
) -> Response:
    review_service = runtime.review_service
    batch = review_service.batch(options.filters, reviewer_of(request))
    context: dict[str, Any] = {"items": batch.items, "pages": 1}
    if view != "week":
        listed = review_service.items(options.filters, view, PAGE_SIZE, (page - 1) * PAGE_SIZE)
        context = {"items": listed.items, "pages": page_count(listed.total)}
    choices = review_service.choices(options.filters.agent)
    choices = choices.model_copy(update={"agents": list(filter(caller.may_see, choices.agents))})
    context |= {"choices": choices, "last": last_step_of(request)}
    return render(request, "review_queue.html", batch=batch, options=options, view=view, page=page, **context)


@router.get("/review/next")
@AccessRule("review", own_agent, changes_state=True)
def next_item(request: Request, runtime: CurrentRuntime, options: CurrentOptions) -> Response:
    review_service, reviewer = runtime.review_service, reviewer_of(request)
    if reviewer is None:
        return RedirectResponse(link("/review/name", then=path_of(request)), 303)
    if item_id := review_service.take_next(reviewer, options.filters, past_budget=options.past_budget):
        return RedirectResponse(options.link("/review/items", item_id), 303)
    batch = review_service.batch(options.filters, reviewer)
    return render(request, "review_done.html", batch=batch, options=options, last=last_step_of(request))


@router.get("/review/name")
@AccessRule("review", checked_by_route)
def name_form(request: Request, caller: CurrentCaller, then: str = "/review") -> Response:
    if caller.name:
        return RedirectResponse(local_path(then, "/review"), 303)
    return render(request, "review_name.html", then=then, name=reviewer_of(request) or "", error=None)


@router.post("/review/name")
@AccessRule("review", checked_by_route)
def give_name(request: Request, typed: PostedForm) -> Response:
    name, then = typed.get("name", "").strip(), typed.get("then", "")
    if not 0 < len(name) <= 200:
        return render(
            request, "review_name.html", 422, then=then, name=name, error="Give a name of 1 to 200 characters."
        )
    response = RedirectResponse(local_path(then, "/review"), 303)
    remember_reviewer(response, name)
    return response
