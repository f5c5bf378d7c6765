"""Finds a session by its id, and says why if its conversation cannot be read."""

from dataclasses import dataclass
from typing import Literal

from canaryloop.analysis.sessions.conversation import Conversation, read_conversation
from canaryloop.errors import InputError
from canaryloop.store.database import Connection, Store
from canaryloop.store.tombstones import erased_among, key_of

State = Literal["stored", "erased", "expired", "unsettled", "unknown"]

_AGENTS = "SELECT DISTINCT agent FROM events WHERE session_id = {session:String} AND type = 'turn' ORDER BY agent"
_HAS_TURN = """
    SELECT 1 FROM events WHERE agent = {agent:String} AND session_id = {session:String} AND type = 'turn' LIMIT 1
"""
# Retention leaves a row in `origins` for each session that a case or a review names.
_HAS_EXPIRED = "SELECT 1 FROM origins WHERE session = {key:UInt64} LIMIT 1"
_NO_TURNS = Conversation([], None)


@dataclass(frozen=True)
class FoundSession:
    agent: str | None
    session_id: str
    state: State
    conversation: Conversation = _NO_TURNS
    """It has turns only if the state is `stored`."""


def find_session(store: Store, session_id: str, agent: str | None, around: str = "") -> FoundSession:
    """Return a session, with the turns around the turn `around` if it is very long.

    With no agent, the session is that of the only agent that has the id. If several have it, InputError is raised.
    """
    with store.connection() as connection:
        agent = agent or _only_agent(connection, session_id)
        if agent is None or not session_id:
            return FoundSession(agent, session_id, "unknown")
        key = key_of("session", agent, session_id)
        # The tombstone is written before the rows go, so it is asked first.
        if erased_among(connection, [key]):
            return FoundSession(agent, session_id, "erased")
        if (conversation := read_conversation(connection, agent, session_id, around)).turns:
            return FoundSession(agent, session_id, "stored", conversation)
        if connection.rows(_HAS_TURN, agent=agent, session=session_id):
            return FoundSession(agent, session_id, "unsettled")
        return FoundSession(agent, session_id, "expired" if connection.rows(_HAS_EXPIRED, key=key) else "unknown")


def _only_agent(connection: Connection, session_id: str) -> str | None:
    agents: list[str] = [agent for (agent,) in connection.rows(_AGENTS, session=session_id)]
    if len(agents) > 1:
        names = ", ".join(map(repr, agents[:10]))
        raise InputError(f"Several agents have a session {session_id!r}: {names}. Add `agent` to the address.")
    return agents[0] if agents else None
