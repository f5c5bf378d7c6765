"""Erasure of a user or a session, and the record of erasures."""

from fastapi import APIRouter, Depends, Request
from pydantic import BaseModel, ConfigDict, Field

from canaryloop.retention.erasures import Erased, Erasures, Subject
from canaryloop.service.http.access.caller import caller_of
from canaryloop.service.http.bodies import require_json
from canaryloop.service.http.problems import problems
from canaryloop.service.http.queries import describe_query, read_query
from canaryloop.service.runtime import runtime_of

router = APIRouter(
    prefix="/v1",
    tags=["erasure"],
    responses=problems({422: "A parameter is missing, unknown or wrong.", 503: "It did not finish. Ask again."}),
)

_NEEDS_AGENT = problems({404: "No agent has the id, and none is named.", 409: "Several have it, and none is named."})


class OfAgent(BaseModel):
    model_config = ConfigDict(extra="forbid")

    agent: str | None = Field(None, description="Only this agent's.")


class Asked(OfAgent):
    by: str | None = Field(None, description="Who asks. With a token, it is the token's name.")


@router.delete("/users/{user_id:path}", responses=_NEEDS_AGENT, openapi_extra=describe_query(Asked))
def erase_user(request: Request, user_id: str) -> Erased:
    """Erase a user's sessions and feedback so far, and what was made of them. Replies when that is done."""
    return _erase(request, "user", user_id)


@router.delete("/sessions/{session_id:path}", responses=_NEEDS_AGENT, openapi_extra=describe_query(Asked))
def erase_session(request: Request, session_id: str) -> Erased:
    """Erase a session, and what was made of it. Replies when that is done."""
    return _erase(request, "session", session_id)


@router.get("/erasures", openapi_extra=describe_query(OfAgent))
def list_erasures(request: Request) -> Erasures:
    """Who erased what, by its hash."""
    return runtime_of(request).retention.erasures(read_query(request, OfAgent).agent)


@router.post("/erasures", dependencies=[Depends(require_json)])
def repeat_erasures(request: Request, listed: Erasures) -> Erasures:
    """Do listed erasures again, after a restore. Replies when that is done, with all that are now on record."""
    return runtime_of(request).retention.repeat(listed)


def _erase(request: Request, subject: Subject, name: str) -> Erased:
    service, asked = runtime_of(request), read_query(request, Asked)
    by = caller_of(request).signature(asked.by) or ""
    service.sink.catch_up()
    return service.retention.erase(subject, name, asked.agent, by)
