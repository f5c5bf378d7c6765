"""Routes that list, export and read sessions, and that send a turn to the review or make it a case."""

from typing import Annotated, Any, Literal

from fastapi import Depends, Response
from pydantic import Field, model_validator

from canaryloop.analysis.sessions.export import export_sessions
from canaryloop.analysis.sessions.listing import MOST_LISTED, list_sessions
from canaryloop.analysis.sessions.lookup import choose_agent, read_session
from canaryloop.analysis.sessions.models import SessionDetail, SessionPage
from canaryloop.analysis.sessions.session_filter import SessionFilter
from canaryloop.errors import InputError
from canaryloop.formats.exports import MEDIA_TYPES, ExportFormat
from canaryloop.review.models import Item, Reviewed
from canaryloop.review.sending import SendRequest, TurnCaseRequest, make_case_of_turn, send_turn
from canaryloop.service.http.access.ownership import own_agent
from canaryloop.service.http.access.routing import guarded_router
from canaryloop.service.http.access.rules import AccessRule, checked_by_route
from canaryloop.service.http.bodies import require_json
from canaryloop.service.http.dependencies import CurrentCaller, CurrentRuntime, from_query, signed_body
from canaryloop.service.http.downloads import Download
from canaryloop.service.http.problems import USUAL_PROBLEMS, problems
from canaryloop.strict_model import StrictModel

router = guarded_router(prefix="/v1", tags=["sessions"], responses=USUAL_PROBLEMS)

_NO_TURN = problems({404: "No such session or turn.", 409: "The turn's text has expired."})


class SessionsQuery(SessionFilter):
    agent: str | None = Field(None, description="May be left out where there is only one.")
    limit: int = Field(100, ge=1, le=MOST_LISTED, description="The most sessions on a page, up to 1,000.")
    cursor: str | None = Field(None, description="The `next_cursor` of the page before.")
    format: Literal["json", ExportFormat] = Field(
        "json", description="`jsonl`, `csv` or `parquet` gives the whole list as a file."
    )

    @model_validator(mode="before")
    @classmethod
    def _no_filter_is_empty(cls, given: Any) -> Any:
        """Refuse what a shell makes of an unset variable, since the list would then be of everybody's sessions."""
        if empty := [name for name in SessionFilter.model_fields if given.get(name, "given").strip() == ""]:
            raise ValueError(f"The filter {empty[0]!r} is empty. Give it a value, or leave it out")
        return given


class SessionQuery(StrictModel):
    agent: str | None = Field(None, description="May be left out where only one agent has the session.")
    turn_id: str = Field("", description="Of a session with over 1,000 turns, give those around this one.")
    id: str = Field("", description="An id that a path cannot hold, such as `..`. The path then has `-`.")


@router.get(
    "/sessions",
    response_model=SessionPage,
    responses={200: {"content": {kind: {} for kind in MEDIA_TYPES.values()}}, **problems({404: "No such agent."})},
)
@AccessRule("read", own_agent)
def get_sessions(
    runtime: CurrentRuntime, caller: CurrentCaller, query: Annotated[SessionsQuery, from_query(SessionsQuery)]
) -> SessionPage | Response:
    """List the sessions that meet every filter, young ones too, or export them all."""
    if query.format != "json" and query.model_fields_set & {"limit", "cursor"}:
        raise InputError("An export has the whole list. Leave `limit` and `cursor` out, or narrow the filters.")
    if not query.cursor:
        runtime.catch_up(query.agent, user_id=query.user_id)
    with runtime.store.connection() as connection:
        agent = caller.agent or choose_agent(connection, query.agent)
        if query.format == "json":
            return list_sessions(connection, runtime.settings, agent, query, query.limit, query.cursor)
    file = Download(
        export_sessions(runtime.store, runtime.settings, agent, query, query.format), MEDIA_TYPES[query.format]
    )
    file.headers["Content-Disposition"] = f'attachment; filename="sessions.{query.format}"'
    return file


@router.get("/sessions/{session:path}", responses=problems({404: "It is unknown, has expired or was erased."}))
@AccessRule("read", own_agent)
def get_session(
    runtime: CurrentRuntime, session: str, query: Annotated[SessionQuery, from_query(SessionQuery)]
) -> SessionDetail:
    """Get a session's turns, with their tool calls and all that was attached to them."""
    runtime.catch_up(query.agent, session_id=query.id or session)
    return read_session(runtime.store, query.id or session, query.agent, query.turn_id)


@router.post("/review/turns", dependencies=[Depends(require_json)], responses=_NO_TURN)
@AccessRule("review", checked_by_route)
def send_to_review(
    runtime: CurrentRuntime, caller: CurrentCaller, body: Annotated[SendRequest, signed_body(SendRequest)]
) -> Item:
    """Put a turn at the head of the review queue. Sent twice, it gives the same item."""
    body = body.model_copy(update={"agent": caller.resolve_agent(body.agent)})
    runtime.catch_up(body.agent, session_id=body.session_id)
    return send_turn(runtime.review_service, body)


@router.post("/review/turns/case", dependencies=[Depends(require_json)], responses=_NO_TURN)
@AccessRule("review", checked_by_route)
def make_case(
    runtime: CurrentRuntime, caller: CurrentCaller, body: Annotated[TurnCaseRequest, signed_body(TurnCaseRequest)]
) -> Reviewed:
    """Make a case of a turn, as if it had been sent to the review and decided there."""
    body = body.model_copy(update={"agent": caller.resolve_agent(body.agent)})
    runtime.catch_up(body.agent, session_id=body.session_id)
    return make_case_of_turn(runtime.review_service, body)
