"""The pages of the case set: the list, one case with its form, and the coverage."""

from collections.abc import Mapping
from typing import Annotated

from fastapi import Query, Request, Response
from fastapi.responses import RedirectResponse

from canaryloop.errors import ConflictError, InputError
from canaryloop.regression.diff import texts
from canaryloop.regression.history.repository import past_results
from canaryloop.regression.runs.models import RunCase
from canaryloop.review.cases.coverage import CoverageQuery
from canaryloop.review.cases.requests import AddRequest, EditRequest, RetireRequest, Selection, Signed
from canaryloop.service.http.access.caller import caller_of
from canaryloop.service.http.access.ownership import own_agent, own_case
from canaryloop.service.http.access.rules import AccessRule, checked_by_route
from canaryloop.service.http.dependencies import CurrentCaller, CurrentRuntime, from_query, validate_parameters
from canaryloop.service.http.pages.cases_form import case_values, read_form
from canaryloop.service.http.pages.cases_shared import prefilled, render_form, with_author
from canaryloop.service.http.pages.forms import PostedForm
from canaryloop.service.http.pages.rendering import PAGE_SIZE, page_count, page_router, remember_reviewer, render
from canaryloop.service.http.pages.templating import link
from canaryloop.service.runtime import Runtime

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
    selection = validate_parameters(Selection, filters | {"status": status})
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
        return _saved(runtime.cases.add(asked).case.case_id, asked.by)
    except (InputError, ConflictError) as error:
        return render_form(request, "cases_add.html", values, error)


@router.get("/cases/{case_id:path}")
@AccessRule("read", own_case)
def case_page(request: Request, runtime: CurrentRuntime, case_id: str) -> Response:
    return _case_page(request, runtime, case_id, {})


@router.post("/cases/{case_id:path}")
@AccessRule("review", own_case)
def change_case(request: Request, runtime: CurrentRuntime, case_id: str, typed: PostedForm) -> Response:
    cases, action, values = runtime.cases, typed.get("action"), with_author(request, typed)
    revisions = {str(each.revision): each.case for each in cases.get(case_id).revisions}
    only_signed = {name: values.get(name, "") for name in ("by", "reason", "revision")}
    try:
        if action == "retire":
            cases.retire(case_id, read_form(RetireRequest, only_signed, None, "by", "reason", "revision"))
        elif action == "restore":
            cases.restore(case_id, read_form(Signed, only_signed, None, "by"))
        else:
            shown = revisions.get(values.get("shown", ""))
            cases.edit(case_id, read_form(EditRequest, values, shown, "by", "note", "revision"))
    except ConflictError as error:
        # The user has now seen the conflict, so saving again applies their changed fields to the newer revision.
        return _case_page(
            request, runtime, case_id, {name: values[name] for name in values if name != "revision"}, error
        )
    except InputError as error:
        return _case_page(request, runtime, case_id, values, error)
    return _saved(case_id, values["by"])


def _case_page(
    request: Request, runtime: Runtime, case_id: str, typed: Mapping[str, str], error: Exception | None = None
) -> Response:
    detail = runtime.cases.get(case_id)
    values = case_values(detail.case) | dict.fromkeys(("shown", "revision"), str(detail.revision)) | dict(typed)
    past = past_results(runtime.store, case_id, caller_of(request).agent)
    revision = RunCase.of(detail.case).revision
    return render_form(
        request, "cases_case.html", values, error, detail=detail, past=past, tested=revision, texts=texts
    )


def _saved(case_id: str, by: str) -> Response:
    response = RedirectResponse(link("/cases", case_id), 303)
    remember_reviewer(response, by.strip())
    return response
