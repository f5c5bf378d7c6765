"""The page of one session's conversation, and the form that sends a turn to the review or makes it a case."""

from typing import Annotated

from fastapi import Query, Request, Response
from fastapi.responses import RedirectResponse

from canaryloop.analysis.sessions.lookup import State, find_session
from canaryloop.errors import InputError
from canaryloop.review.sending import SendRequest, TurnCaseRequest, make_case_of_turn, send_turn, sent_items
from canaryloop.service.http.access.ownership import own_agent
from canaryloop.service.http.access.rules import AccessRule
from canaryloop.service.http.dependencies import CurrentCaller, CurrentRuntime, validate_parameters
from canaryloop.service.http.pages.forms import PostedForm
from canaryloop.service.http.pages.rendering import page_router, render, reviewer_of
from canaryloop.service.http.pages.sessions_form import read_filter
from canaryloop.service.http.pages.templating import link, session_link
from canaryloop.service.http.pages.way_back import way_back

router = page_router()

_STATUSES: dict[State, int] = {"stored": 200, "unsettled": 200, "erased": 410, "expired": 410, "unknown": 404}


@router.get("/sessions/{session:path}")
@AccessRule("read", own_agent)
def session_page(
    request: Request,
    runtime: CurrentRuntime,
    caller: CurrentCaller,
    session: str,
    agent: str = "",
    turn_id: str = "",
    around: str = "",
    in_query: Annotated[str, Query(alias="id")] = "",
) -> Response:
    """Show a conversation with one turn marked, by its id or by a time. `session_link` builds the address."""
    time = read_filter({"around": around}, runtime.settings.review_time_zone, runtime.clock()).around
    found = find_session(runtime.store, in_query or session, caller.resolve_agent(agent), turn_id or time or "")
    sent = sent_items(runtime.review_service, found.agent, found.session_id) if found.agent and found.row else {}
    return render(request, "session.html", _STATUSES[found.state], session=found, sent=sent, back=way_back(request))


@router.post("/review/turns")
@AccessRule("review", own_agent)
def send(
    request: Request,
    runtime: CurrentRuntime,
    caller: CurrentCaller,
    typed: PostedForm,
    agent: str = "",
    session_id: str = "",
    turn_id: str = "",
) -> Response:
    """Send a turn to the review and return to it or, with `answer_was`, make it a case and open that.

    The ids are in the address, since a browser alters the line breaks in a form's fields.
    """
    if not (reviewer := reviewer_of(request)):
        raise InputError("This browser has no reviewer's name. Give one at /review/name, then send the form again.")
    turn = {"agent": caller.resolve_agent(agent), "session_id": session_id, "turn_id": turn_id, "reviewer": reviewer}
    if "answer_was" not in typed:
        item = send_turn(runtime.review_service, validate_parameters(SendRequest, turn))
        return RedirectResponse(session_link(session_id, item.agent, turn_id), 303)
    wanted = validate_parameters(TurnCaseRequest, turn | {"answer_was": typed["answer_was"]})
    made = make_case_of_turn(runtime.review_service, wanted)
    return RedirectResponse(
        link("/cases", made.case.case_id) if made.case else link("/review/items", made.item.id), 303
    )
