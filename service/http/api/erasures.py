"""Routes that erase a user or a session, and list past erasures."""

from typing import Annotated

from fastapi import Depends
from pydantic import Field

from canaryloop.retention.erasures import Erased, Erasures, Subject
from canaryloop.service.http.access.ownership import own_agent
from canaryloop.service.http.access.routing import guarded_router
from canaryloop.service.http.access.rules import AccessRule
from canaryloop.service.http.bodies import require_json
from canaryloop.service.http.dependencies import CurrentRuntime, from_query
from canaryloop.service.http.problems import problems
from canaryloop.service.runtime import Runtime
from canaryloop.strict_model import StrictModel

router = guarded_router(
    prefix="/v1",
    tags=["erasure"],
    responses=problems({422: "A parameter is missing, unknown or wrong.", 503: "It did not finish. Ask again."}),
)

_NEEDS_AGENT = problems({404: "No agent has the id, and none is named.", 409: "Several have it, and none is named."})


class AgentQuery(StrictModel):
    agent: str | None = Field(None, description="Only this agent's.")


class ErasureQuery(AgentQuery):
    by: str | None = Field(None, description="Who asks. With a token, it is the token's name.")


SignedQuery = Annotated[ErasureQuery, from_query(ErasureQuery, signed=True)]


@router.delete("/users/{user_id:path}", responses=_NEEDS_AGENT)
@AccessRule("admin", own_agent)
def erase_user(runtime: CurrentRuntime, user_id: str, query: SignedQuery) -> Erased:
    """Erase a user's sessions and feedback so far, and what was made of them. Replies when that is done."""
    return _erase(runtime, "user", user_id, query)


@router.delete("/sessions/{session_id:path}", responses=_NEEDS_AGENT)
@AccessRule("admin", own_agent)
def erase_session(runtime: CurrentRuntime, session_id: str, query: SignedQuery) -> Erased:
    """Erase a session, and what was made of it. Replies when that is done."""
    return _erase(runtime, "session", session_id, query)


@router.get("/erasures")
@AccessRule("admin", own_agent)
def list_erasures(runtime: CurrentRuntime, query: Annotated[AgentQuery, from_query(AgentQuery)]) -> Erasures:
    """List who erased what. Users and sessions are named by their hashes."""
    return runtime.retention.erasures(query.agent)


@router.post("/erasures", dependencies=[Depends(require_json)])
@AccessRule("admin")
def repeat_erasures(runtime: CurrentRuntime, listed: Erasures) -> Erasures:
    """Do listed erasures again, after a restore. Replies when that is done, with all that are now on record."""
    return runtime.retention.repeat(listed)


def _erase(runtime: Runtime, subject: Subject, name: str, query: ErasureQuery) -> Erased:
    runtime.sink.catch_up()
    return runtime.retention.erase(subject, name, query.agent, query.by or "")
