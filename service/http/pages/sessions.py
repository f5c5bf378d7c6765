"""The list of an agent's sessions. Its address holds its filters, so that it can be shared."""

from functools import partial
from typing import Any

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from canaryloop.analysis.sessions.inventory import versions_by_agent
from canaryloop.analysis.sessions.listing import list_sessions
from canaryloop.analysis.sessions.lookup import agents_with_id, choose_agent
from canaryloop.analysis.sessions.session_filter import SessionFilter
from canaryloop.service.http.access.ownership import own_agent
from canaryloop.service.http.access.rules import AccessRule
from canaryloop.service.http.dependencies import CurrentCaller, CurrentRuntime
from canaryloop.service.http.pages.forms import FormError
from canaryloop.service.http.pages.rendering import PAGE_SIZE, page_router, render
from canaryloop.service.http.pages.sessions_form import form_values, read_filter
from canaryloop.service.http.pages.templating import session_link, sessions_link
from canaryloop.signals import BY_KEY
from canaryloop.store.database import Connection

router = page_router()


@router.get("/sessions")
@AccessRule("read", own_agent)
def sessions_page(request: Request, runtime: CurrentRuntime, caller: CurrentCaller) -> Response:
    """Show a page of the list. The form sends `id`, a user's or a session's, and is redirected to a plain address."""
    typed = {name: ",".join(request.query_params.getlist(name)) for name in request.query_params}
    asked, cursor, typed_id = (typed.pop(name, None) for name in ("agent", "cursor", "id"))
    if typed_id is not None:
        typed["user_id"] = typed_id.strip()
    zone = runtime.settings.review_time_zone
    with runtime.store.connection() as connection:
        versions = {name: each for name, each in versions_by_agent(connection).items() if caller.may_see(name)}
        agent = caller.agent or (choose_agent(connection, asked) if asked else next(iter(versions), ""))
        show = partial(render, request, "sessions.html", agent=agent, versions=versions, signals=BY_KEY, zone=zone)
        try:
            chosen = read_filter(typed, zone, runtime.clock())
        except FormError as error:
            return show(status_code=422, values=typed, errors=error.errors, listed=None)
        if typed_id is not None:
            return RedirectResponse(_address_for(connection, agent, list(versions), chosen), 303)
        listed = list_sessions(connection, runtime.settings, agent, chosen, PAGE_SIZE, cursor)
        is_session = bool(chosen.user_id and agents_with_id(connection, [agent], chosen.user_id).as_session)
    context: dict[str, Any] = {"chosen": chosen, "listed": listed, "cursor": cursor, "is_session": is_session}
    return show(values=form_values(chosen, zone), errors={}, **context)


def _address_for(connection: Connection, agent: str, agents: list[str], chosen: SessionFilter) -> str:
    """Return where a form leads: to the user's sessions or else to the session with that id, of any of the agents."""
    if chosen.user_id:
        having = agents_with_id(connection, agents, chosen.user_id)
        for name in (agent, *agents):
            if name in having.as_user:
                return sessions_link(name, chosen)
            if name in having.as_session:
                return session_link(chosen.user_id, name, around=chosen.query().get("around"))
    return sessions_link(agent, chosen)
