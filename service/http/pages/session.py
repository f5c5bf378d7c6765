"""The page of one session's conversation, for reading only."""

from typing import Annotated

from fastapi import Query, Request, Response

from canaryloop.analysis.sessions.lookup import State, find_session
from canaryloop.service.http.access.ownership import own_agent
from canaryloop.service.http.access.rules import AccessRule
from canaryloop.service.http.dependencies import CurrentCaller, CurrentRuntime
from canaryloop.service.http.pages.rendering import page_router, render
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
    in_query: Annotated[str, Query(alias="id")] = "",
) -> Response:
    """Show a conversation with the turn `turn_id` marked. `session_link` builds the address."""
    found = find_session(runtime.store, in_query or session, caller.resolve_agent(agent), turn_id)
    status = _STATUSES[found.state]
    return render(request, "session.html", status, session=found, turn_id=turn_id, back=way_back(request))
