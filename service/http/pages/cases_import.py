"""The page that previews a file of cases, and then imports it."""

import base64
import gzip
from typing import Annotated

from fastapi import File, Form, Request, Response, UploadFile

from canaryloop.errors import ConflictError, InputError
from canaryloop.formats.compression import GZIP_MAGIC
from canaryloop.review.cases.importing.requests import ImportRequest, shown_value
from canaryloop.service.http.access.ownership import own_agent
from canaryloop.service.http.access.rules import AccessRule, checked_by_route
from canaryloop.service.http.dependencies import CurrentCaller, CurrentRuntime
from canaryloop.service.http.pages.cases_form import read_form
from canaryloop.service.http.pages.cases_shared import prefilled, render_form, with_author
from canaryloop.service.http.pages.rendering import page_router

router = page_router()

_LARGEST_FILE_BYTES = 16 * 2**20
# The preview's form carries the file, so that the service keeps nothing in between. A field holds at most 1 MiB.
_PIECE_LENGTH = 2**19
_Text = Annotated[str, Form()]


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
    file: Annotated[UploadFile | None, File()] = None,
    piece: Annotated[list[str] | None, Form()] = None,
    file_name: _Text = "",
    by: _Text = "",
    agent: _Text = "",
    dry_run: _Text = "",
    new_ids: _Text = "",
    on_conflict: _Text = "",
    plan: _Text = "",
) -> Response:
    typed = {"by": by, "dry_run": dry_run, "new_ids": new_ids, "on_conflict": on_conflict}
    values = with_author(request, typed | {"agent": caller.resolve_agent(agent.strip()) or ""})
    values["plan"] = "" if dry_run else plan
    outdated = None
    try:
        asked = read_form(ImportRequest, values, None, *values)
        content, name = (file.file.read(), file.filename or "") if file else (_unpack(piece), file_name)
        try:
            result = runtime.cases.import_file(content, name, asked, caller.agent)
        except ConflictError as error:
            again = asked.model_copy(update={"dry_run": True, "plan": None})
            outdated, result = error, runtime.cases.import_file(content, name, again, caller.agent)
        pieces = [] if result.applied else _pack(content)
    except InputError as error:
        return render_form(request, "cases_import.html", values, error)
    shown = {"result": result, "pieces": pieces, "file_name": name, "shown_value": shown_value}
    return render_form(request, "cases_import.html", values, outdated, **shown)


def _pack(content: bytes) -> list[str]:
    """Return a file as the texts of hidden fields. It is gzipped, which the reader of cases undoes."""
    text = base64.b64encode(content if content.startswith(GZIP_MAGIC) else gzip.compress(content, 3)).decode()
    if len(text) > _LARGEST_FILE_BYTES - _PIECE_LENGTH:
        raise InputError("The file is too large to preview here. Use `canaryloop cases import --dry-run`.")
    return [text[start : start + _PIECE_LENGTH] for start in range(0, len(text), _PIECE_LENGTH)]


def _unpack(pieces: list[str] | None) -> bytes:
    try:
        if content := base64.b64decode("".join(pieces or ()), validate=True):
            return content
    except ValueError:
        pass
    raise InputError("No file arrived. Choose it again.")
