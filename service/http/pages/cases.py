"""The pages of the case set: the list, the coverage, and the form that adds a case."""

from typing import Annotated

from fastapi import Query, Request, Response

from canaryloop.errors import ConflictError, InputError
from canaryloop.review.cases.coverage import CoverageQuery
from canaryloop.review.cases.requests import AddRequest, Selection
from canaryloop.service.http.access.ownership import own_agent
from canaryloop.service.http.access.rules import AccessRule, checked_by_route
from canaryloop.service.http.dependencies import CurrentCaller, CurrentRuntime, from_query, validate_parameters
from canaryloop.service.http.pages.cases_form import read_form
from canaryloop.service.http.pages.cases_shared import prefilled, render_form, show_saved, with_author
from canaryloop.service.http.pages.forms import PostedForm
from canaryloop.service.http.pages.rendering import PAGE_SIZE, page_count, page_router, render
from canaryloop.service.http.pages.times import read_typed_time

router = page_router()

_FILTERS = ("agent", "scenario", "difficulty", "tag", "as_of")


@router.get("/cases")
@AccessRule("read", own_agent)
def list_page(
    request: Request,
    runtime: CurrentRuntime,
    caller: CurrentCaller,
    status: str = "",
    page: Annotated[int, Query(ge=1)] = 1,
) -> Response:
    """List cases. With no status, drafts come first and retired cases last."""
    filters = {name: text for name in _FILTERS if (text := request.query_params.get(name, "").strip())}
    if caller.agent:
        filters["agent"] = caller.agent
    # The routes read a time with no zone as UTC, so they get the time itself and not what was typed.
    exact, zone = dict(filters), runtime.settings.review_time_zone
    if "as_of" in filters:
        exact["as_of"] = read_typed_time("As it stood at", filters["as_of"], zone).isoformat()
    selection = validate_parameters(Selection, exact | {"status": status})
    found = runtime.cases.browse(selection, caller.agent, (page - 1) * PAGE_SIZE, PAGE_SIZE)
    return render(
        request,
        "cases.html",
        cases=found.cases,
        page=page,
        pages=page_count(found.total),
        counts=found.counts,
        status=status,
        filters=filters,
        export_filters=exact,
        as_of=selection.as_of,
        zone=zone,
        choices=found.choices,
    )


@router.get("/cases-coverage")
@AccessRule("read", own_agent)
def coverage_page(
    request: Request, runtime: CurrentRuntime, query: Annotated[CoverageQuery, from_query(CoverageQuery)]
) -> Response:
    return render(request, "cases_coverage.html", query=query, coverage=runtime.cases.coverage(query))


@router.get("/cases-add")
@AccessRule("review", own_agent)
def add_page(request: Request) -> Response:
    return render_form(request, "cases_add.html", prefilled(request))


@router.post("/cases-add")
@AccessRule("review", checked_by_route)
def add_case(request: Request, runtime: CurrentRuntime, caller: CurrentCaller, typed: PostedForm) -> Response:
    values = with_author(request, typed) | {"agent": caller.resolve_agent(typed.get("agent", "").strip()) or ""}
    try:
        asked = read_form(AddRequest, values, None, "by", "note", "agent", "case_id")
        return show_saved(runtime.cases.add(asked), "add", asked.by)
    except (InputError, ConflictError) as error:
        return render_form(request, "cases_add.html", values, error)
