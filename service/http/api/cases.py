"""Routes of the case set. An id may hold any character, so nothing else has a path under /v1/cases/."""

from typing import Annotated

from fastapi import Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field

from canaryloop.errors import ConflictError, InputError
from canaryloop.events import Time
from canaryloop.review.cases.coverage import Coverage, CoverageQuery
from canaryloop.review.cases.exports import Format, export
from canaryloop.review.cases.file_records import CaseRecord
from canaryloop.review.cases.history import RevertRequest
from canaryloop.review.cases.importing.requests import Imported, ImportRequest
from canaryloop.review.cases.requests import (
    AddRequest,
    CaseDetail,
    Changed,
    EditRequest,
    RetireRequest,
    Selection,
    Signed,
    Statuses,
)
from canaryloop.review.cases.revisions import StoredCase
from canaryloop.service.http.access.ownership import own_agent, own_case
from canaryloop.service.http.access.routing import guarded_router
from canaryloop.service.http.access.rules import AccessRule, checked_by_route
from canaryloop.service.http.bodies import media_type_of, receive_body
from canaryloop.service.http.dependencies import CurrentCaller, CurrentRuntime, from_query, signed_body
from canaryloop.service.http.problems import USUAL_PROBLEMS, problems
from canaryloop.store.writer import Reservation
from canaryloop.strict_model import StrictModel

_OWN_TYPES = ("json", "jsonl", "csv", "tab-separated-values", "spreadsheetml.sheet", "ms-excel")


def _require_own_type(request: Request) -> None:
    """Refuse a form or plain text, since a page on any site can send those."""
    if request.method != "GET" and not media_type_of(request).endswith(_OWN_TYPES):
        raise InputError("Send the header `Content-Type: application/json`, or `text/csv` to import CSV or .xlsx.")


router = guarded_router(
    dependencies=[Depends(_require_own_type)],
    prefix="/v1",
    tags=["cases"],
    responses=USUAL_PROBLEMS,
)

_UNKNOWN = problems({404: "No such case."})
_UNKNOWN_OR_CHANGED = _UNKNOWN | problems({409: "Someone else has changed or retired the case."})


class SetQuery(Selection):
    status: Statuses = Field(("active",), description="`active` (the default), `draft`, `retired`, several, or `all`.")
    format: Format = Field("jsonl", description="`jsonl`, `csv` or `promptfoo`.")


class ImportQuery(ImportRequest):
    file_name: str = Field("", description="The file's name. Its suffix helps to tell the format.")


class AsOfQuery(StrictModel):
    as_of: Time | None = Field(None, description="The case as it stood at this time.")


class CaseList(BaseModel):
    cases: list[StoredCase]


@router.get("/cases", response_class=Response)
@AccessRule("read", own_agent)
def case_set(runtime: CurrentRuntime, query: Annotated[SetQuery, from_query(SetQuery)]) -> Response:
    """Get the case set as JSON Lines, sorted by id. Drafts and retired cases are left out unless `status` asks."""
    file = export(map(CaseRecord.from_stored, runtime.cases.select(query)), query.format)
    headers = {"Content-Disposition": f'attachment; filename="{file.file_name}"', "X-Content-Type-Options": "nosniff"}
    return Response(file.content, media_type=file.media_type, headers=headers)


@router.get("/case-list")
@AccessRule("read", own_agent)
def list_cases(runtime: CurrentRuntime, query: Annotated[Selection, from_query(Selection)]) -> CaseList:
    """List every case with its status and latest revision, drafts and retired ones too."""
    return CaseList(cases=runtime.cases.select(query))


@router.get("/case-coverage")
@AccessRule("read", own_agent)
def case_coverage(runtime: CurrentRuntime, query: Annotated[CoverageQuery, from_query(CoverageQuery)]) -> Coverage:
    """Count cases by scenario and difficulty, beside the recent traffic."""
    return runtime.cases.coverage(query)


@router.post("/case-imports", responses=problems({409: "It conflicts with the set.", 413: "It is too large."}))
@AccessRule("review", own_agent)
async def import_cases(
    request: Request,
    runtime: CurrentRuntime,
    caller: CurrentCaller,
    query: Annotated[ImportQuery, from_query(ImportQuery, signed=True)],
) -> Imported:
    """Import a file of cases as JSON Lines, JSON, CSV or .xlsx. A bad record or a conflict is named, and stops it."""
    with Reservation(runtime.buffer) as reservation:
        body = await receive_body(request, runtime.buffer, reservation)
        imported = await run_in_threadpool(runtime.cases.import_file, body, query.file_name, query, caller.agent)
    if imported.blocked and not query.dry_run:
        raise ConflictError(
            f"{imported.sentences()[0]} Send `dry_run=true` to see the fields, "
            "and `new_ids=true` or `on_conflict` to go on."
        )
    return imported


@router.post("/cases", responses=problems({409: "Another case has this id."}))
@AccessRule("review", checked_by_route)
def add_case(
    runtime: CurrentRuntime, caller: CurrentCaller, body: Annotated[AddRequest, signed_body(AddRequest)]
) -> Changed:
    """Add a case. With no `expected` it is a draft. The same case again changes nothing."""
    return runtime.cases.add(body.model_copy(update={"agent": caller.resolve_agent(body.agent)}))


@router.get("/cases/{case_id:path}", responses=_UNKNOWN)
@AccessRule("read", own_case)
def show_case(runtime: CurrentRuntime, case_id: str, query: Annotated[AsOfQuery, from_query(AsOfQuery)]) -> CaseDetail:
    """Get a case with all its revisions."""
    return runtime.cases.get(case_id, query.as_of)


@router.patch("/cases/{case_id:path}", responses=_UNKNOWN_OR_CHANGED)
@AccessRule("review", own_case)
def edit_case(runtime: CurrentRuntime, case_id: str, body: Annotated[EditRequest, signed_body(EditRequest)]) -> Changed:
    """Change the fields that are given. An edit that changes nothing adds no revision."""
    edited = runtime.cases.edit(case_id, body)
    return edited.model_copy(update={"warning": runtime.review_service.check_case(edited.case)})


@router.post("/cases/{case_id:path}/retire", responses=_UNKNOWN_OR_CHANGED)
@AccessRule("review", own_case)
def retire_case(
    runtime: CurrentRuntime, case_id: str, body: Annotated[RetireRequest, signed_body(RetireRequest)]
) -> Changed:
    """Take a case out of the set. It keeps its revisions."""
    return runtime.cases.retire(case_id, body)


@router.post("/cases/{case_id:path}/restore", responses=_UNKNOWN)
@AccessRule("review", own_case)
def restore_case(runtime: CurrentRuntime, case_id: str, body: Annotated[Signed, signed_body(Signed)]) -> Changed:
    """Bring a retired case back."""
    return runtime.cases.restore(case_id, body)


@router.post("/cases/{case_id:path}/revert", responses=_UNKNOWN_OR_CHANGED)
@AccessRule("review", own_case)
def revert_case(
    runtime: CurrentRuntime, case_id: str, body: Annotated[RevertRequest, signed_body(RevertRequest)]
) -> Changed:
    """Return a case to an earlier revision, by adding a revision with its fields. Erased text does not come back."""
    return runtime.cases.revert(case_id, body)
