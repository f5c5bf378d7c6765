"""The page that imports a file of cases."""

from typing import Annotated

from fastapi import File, Form, Request, Response, UploadFile

from canaryloop.errors import InputError
from canaryloop.review.cases.files import parse_cases
from canaryloop.review.cases.requests import Signed
from canaryloop.service.http.access.ownership import own_agent
from canaryloop.service.http.access.rules import AccessRule, checked_by_route
from canaryloop.service.http.dependencies import CurrentCaller, CurrentRuntime
from canaryloop.service.http.pages.cases_form import read_form
from canaryloop.service.http.pages.cases_shared import prefilled, render_form, with_author
from canaryloop.service.http.pages.rendering import page_router

router = page_router()

_LARGEST_FILE_BYTES = 16 * 2**20


@router.get("/cases-import")
@AccessRule("review", own_agent)
def import_page(request: Request) -> Response:
    return render_form(request, "cases_import.html", prefilled(request))


@router.post("/cases-import")
@AccessRule("review", checked_by_route, largest_body=_LARGEST_FILE_BYTES)
def import_file(
    request: Request,
    runtime: CurrentRuntime,
    caller: CurrentCaller,
    file: Annotated[UploadFile, File()],
    by: Annotated[str, Form()] = "",
    agent: Annotated[str, Form()] = "",
) -> Response:
    values = with_author(request, {"by": by, "agent": caller.resolve_agent(agent.strip()) or ""})
    try:
        signed = read_form(Signed, values, None, "by")
        notes: list[str] = []
        cases = parse_cases(file.file.read(), values["agent"] or None, file.filename or "", notes.append)
        imported = runtime.cases.take_in(cases, signed, caller.agent)
    except InputError as error:
        return render_form(request, "cases_import.html", values, error)
    return render_form(request, "cases_import.html", values, imported=imported.sentences() + notes)
