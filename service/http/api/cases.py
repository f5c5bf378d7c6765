"""The case set. An id may hold any character, so nothing else has a path under /v1/cases/."""

from fastapi import APIRouter, Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, ConfigDict, Field

from canaryloop.errors import InputError
from canaryloop.events import Time
from canaryloop.review.cases.coverage import Coverage, CoverageQuery
from canaryloop.review.cases.exports import Format, export
from canaryloop.review.cases.files import parse_cases
from canaryloop.review.cases.models import Label
from canaryloop.review.cases.requests import (
    AddRequest,
    CaseDetail,
    Changed,
    EditRequest,
    Imported,
    RetireRequest,
    Selection,
    Signed,
    Statuses,
)
from canaryloop.review.cases.revisions import StoredCase
from canaryloop.service.http.access.caller import caller_of
from canaryloop.service.http.bodies import media_type_of, receive_body
from canaryloop.service.http.problems import problems
from canaryloop.service.http.queries import describe_query, read_query
from canaryloop.service.runtime import runtime_of
from canaryloop.store.writer import Reservation

_OWN_TYPES = ("json", "jsonl", "csv", "tab-separated-values", "spreadsheetml.sheet", "ms-excel")


def _require_own_type(request: Request) -> None:
    """A page on any site can send a form or plain text here, so such a body is not read."""
    if request.method != "GET" and not media_type_of(request).endswith(_OWN_TYPES):
        raise InputError("Send the header `Content-Type: application/json`, or `text/csv` to import CSV or .xlsx.")


router = APIRouter(
    dependencies=[Depends(_require_own_type)],
    prefix="/v1",
    tags=["cases"],
    responses=problems({422: "A parameter or a field is missing, unknown or wrong.", 503: "ClickHouse failed."}),
)

_UNKNOWN = problems({404: "No such case."})
_UNKNOWN_OR_CHANGED = _UNKNOWN | problems({409: "Someone else has changed or retired the case."})


class SetQuery(Selection):
    status: Statuses = Field(("active",), description="`active` (the default), `draft`, `retired`, several, or `all`.")
    format: Format = Field("jsonl", description="`jsonl`, `csv` or `promptfoo`.")


class ImportQuery(Signed):
    agent: Label = Field(None, description="The agent of the records that name none.")


class When(BaseModel):
    model_config = ConfigDict(extra="forbid")

    as_of: Time | None = Field(None, description="The case as it stood at this time.")


class CaseList(BaseModel):
    cases: list[StoredCase]


@router.get("/cases", openapi_extra=describe_query(SetQuery), response_class=Response)
def case_set(request: Request) -> Response:
    """The case set as JSON Lines, sorted by id. Drafts and retired cases are left out unless `status` asks."""
    query = read_query(request, SetQuery)
    file = export((each.case for each in runtime_of(request).cases.select(query)), query.format)
    headers = {"Content-Disposition": f'attachment; filename="{file.file_name}"', "X-Content-Type-Options": "nosniff"}
    return Response(file.content, media_type=file.media_type, headers=headers)


@router.get("/case-list", openapi_extra=describe_query(Selection))
def list_cases(request: Request) -> CaseList:
    """Every case with its status and latest revision, drafts and retired ones too."""
    return CaseList(cases=runtime_of(request).cases.select(read_query(request, Selection)))


@router.get("/case-coverage", openapi_extra=describe_query(CoverageQuery))
def case_coverage(request: Request) -> Coverage:
    """Cases by scenario and difficulty, beside the recent traffic."""
    return runtime_of(request).cases.coverage(read_query(request, CoverageQuery))


@router.post("/case-imports", openapi_extra=describe_query(ImportQuery), responses=problems({413: "It is too large."}))
async def import_cases(request: Request) -> Imported:
    """The body is a file of cases: JSON Lines, JSON, CSV or .xlsx. A bad record is named, and then nothing changes."""
    service, caller = runtime_of(request), caller_of(request)
    query = read_query(request, ImportQuery, by=caller.signature(request.query_params.get("by")))
    with Reservation(service.buffer) as reservation:
        body = await receive_body(request, service.buffer, reservation)
        notes: list[str] = []
        imported = await run_in_threadpool(
            lambda: service.cases.take_in(parse_cases(body, query.agent, note=notes.append), query, caller.agent)
        )
    return imported.model_copy(update={"notes": notes})


@router.post("/cases", responses=problems({409: "Another case has this id."}))
def add_case(request: Request, body: AddRequest) -> Changed:
    """Add a case. With no `expected` it is a draft. The same case again changes nothing."""
    return runtime_of(request).cases.add(body.model_copy(update={"agent": caller_of(request).own_agent(body.agent)}))


@router.get("/cases/{case_id:path}", openapi_extra=describe_query(When), responses=_UNKNOWN)
def show_case(request: Request, case_id: str) -> CaseDetail:
    """A case with all its revisions."""
    return runtime_of(request).cases.get(case_id, read_query(request, When).as_of)


@router.patch("/cases/{case_id:path}", responses=_UNKNOWN_OR_CHANGED)
def edit_case(request: Request, case_id: str, body: EditRequest) -> Changed:
    """Change the fields that are given. An edit that changes nothing adds no revision."""
    return runtime_of(request).cases.edit(case_id, body)


@router.post("/cases/{case_id:path}/retire", responses=_UNKNOWN_OR_CHANGED)
def retire_case(request: Request, case_id: str, body: RetireRequest) -> Changed:
    """Take a case out of the set. It keeps its revisions."""
    return runtime_of(request).cases.retire(case_id, body)


@router.post("/cases/{case_id:path}/restore", responses=_UNKNOWN)
def restore_case(request: Request, case_id: str, body: Signed) -> Changed:
    """Bring a retired case back."""
    return runtime_of(request).cases.restore(case_id, body)
