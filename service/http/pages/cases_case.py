"""The page of one case: its form, its origin, its results and its history."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from fastapi import Request, Response

from canaryloop.errors import ConflictError, InputError, NotFoundError
from canaryloop.regression.diff import texts
from canaryloop.regression.history.repository import past_results
from canaryloop.regression.runs.models import RunCase
from canaryloop.review.cases.editing import OutdatedError
from canaryloop.review.cases.erased import ERASED
from canaryloop.review.cases.models import Case
from canaryloop.service.http.access.caller import caller_of
from canaryloop.service.http.access.ownership import own_case
from canaryloop.service.http.access.rules import AccessRule
from canaryloop.service.http.dependencies import CurrentRuntime
from canaryloop.service.http.pages.cases_form import case_values, read_submission, rebased_values
from canaryloop.service.http.pages.cases_shared import render_form, show_saved, with_author
from canaryloop.service.http.pages.forms import PostedForm
from canaryloop.service.http.pages.rendering import page_router
from canaryloop.service.runtime import Runtime

router = page_router()


@router.get("/cases/{case_id:path}")
@AccessRule("read", own_case)
def case_page(request: Request, runtime: CurrentRuntime, case_id: str, done: str = "", revision: int = 0) -> Response:
    """Show a case. After a save, `done` and `revision` say what was saved."""
    return _render_case(request, runtime, case_id, done=done, saved_revision=revision)


@router.post("/cases/{case_id:path}")
@AccessRule("review", own_case)
def change_case(request: Request, runtime: CurrentRuntime, case_id: str, typed: PostedForm) -> Response:
    values = with_author(request, typed)
    try:
        sent = read_submission(values, runtime.cases.get(case_id).revisions)
        return show_saved(runtime.cases.submit(case_id, sent), sent.action, sent.by)
    except OutdatedError as error:
        # The form now starts from the latest revision, so it shows exactly what sending it again will save.
        values = rebased_values(values, error.merged.case, error.latest.revision)
        return _render_case(request, runtime, case_id, values, error, outdated=error, sent=sent)
    except (InputError, ConflictError) as error:
        return _render_case(request, runtime, case_id, values, error)


def _render_case(
    request: Request,
    runtime: Runtime,
    case_id: str,
    values: Mapping[str, str] | None = None,
    error: Exception | None = None,
    **context: Any,
) -> Response:
    detail = runtime.cases.get(case_id)
    page = {
        "detail": detail,
        "past": past_results(runtime.store, case_id, caller_of(request).agent),
        "tested": RunCase.of(detail.case).revision,
        "texts": texts,
        "erased": ERASED,
        "item_has_origin": _item_has_origin(runtime, detail.case),
        "warning": None if detail.retired else runtime.review_service.check_case(detail.case),
        "done": "",
        "outdated": None,
    }
    values = case_values(detail.case) | {"shown": str(detail.revision)} | dict(values or {})
    return render_form(request, "cases_case.html", values, error, **page | context)


def _item_has_origin(runtime: Runtime, case: Case) -> bool:
    """Return whether the case's review item can still show the conversation that the case names."""
    if (origin := case.provenance) and origin.item and origin.session_id:
        with suppress(NotFoundError, ConflictError):
            item = runtime.review_service.detail(origin.item, origin.session_id, origin.turn_id).item
            # An imported case may name any item, also one of an agent that this reader may not see.
            return item.agent == case.agent
    return False
