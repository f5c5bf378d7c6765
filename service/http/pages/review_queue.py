"""The week's batch, the rest of the queue, and the way from there into triage."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from fastapi import Depends, Query, Request, Response
from fastapi.responses import RedirectResponse

from canaryloop.review.models import Filters
from canaryloop.review.queue.reasons import Reason
from canaryloop.service.http.access.caller import caller_of
from canaryloop.service.http.pages.forms import Posted
from canaryloop.service.http.pages.last_step import last_step_of
from canaryloop.service.http.pages.rendering import (
    link,
    own_path,
    page_router,
    path_of,
    remember_reviewer,
    render,
    reviewer_of,
)
from canaryloop.service.runtime import runtime_of

router = page_router()
_PAGE_SIZE = 100


@dataclass
class Course:
    """What a reviewer chose on the queue page. Every link and form of the triage carries it on."""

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


Chosen = Annotated[Course, Depends()]


@router.get("/review")
def queue(
    request: Request,
    course: Chosen,
    view: Literal["week", "open", "confirmed", "dismissed"] = "week",
    page: Annotated[int, Query(ge=1, le=10**9)] = 1,
) -> Response:
    review_service = runtime_of(request).review_service
    batch = review_service.batch(course.filters, reviewer_of(request))
    context: dict[str, Any] = {"items": batch.items, "pages": 1}
    if view != "week":
        listed = review_service.items(course.filters, view, _PAGE_SIZE, (page - 1) * _PAGE_SIZE)
        context = {"items": listed.items, "pages": -(-listed.total // _PAGE_SIZE)}
    choices = review_service.choices(course.filters.agent)
    choices = choices.model_copy(update={"agents": list(filter(caller_of(request).sees, choices.agents))})
    context |= {"choices": choices, "last": last_step_of(request)}
    return render(request, "review_queue.html", batch=batch, course=course, view=view, page=page, **context)


@router.get("/review/next")
def next_item(request: Request, course: Chosen) -> Response:
    review_service, reviewer = runtime_of(request).review_service, reviewer_of(request)
    if reviewer is None:
        return ask_for_name(request)
    if item_id := review_service.take_next(reviewer, course.filters, past_budget=course.past_budget):
        return RedirectResponse(course.link("/review/items", item_id), 303)
    batch = review_service.batch(course.filters, reviewer)
    return render(request, "review_done.html", batch=batch, course=course, last=last_step_of(request))


def ask_for_name(request: Request) -> Response:
    """Leads back to the page that was asked for."""
    return RedirectResponse(link("/review/name", then=path_of(request)), 303)


@router.get("/review/name")
def name_form(request: Request, then: str = "/review") -> Response:
    if caller_of(request).name:
        return RedirectResponse(own_path(then, "/review"), 303)
    return render(request, "review_name.html", then=then, name=reviewer_of(request) or "", error=None)


@router.post("/review/name")
def give_name(request: Request, typed: Posted) -> Response:
    name, then = typed.get("name", "").strip(), typed.get("then", "")
    if not 0 < len(name) <= 200:
        return render(
            request, "review_name.html", 422, then=then, name=name, error="Give a name of 1 to 200 characters."
        )
    response = RedirectResponse(own_path(then, "/review"), 303)
    remember_reviewer(response, name)
    return response
