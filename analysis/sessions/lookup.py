"""Finds a session by its id, and says why if its conversation cannot be read."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

from canaryloop.analysis.sessions.conversation import Conversation, read_conversation
from canaryloop.analysis.sessions.inventory import listed, versions_by_agent
from canaryloop.analysis.sessions.listing import read_row
from canaryloop.analysis.sessions.models import SessionDetail, SessionRow
from canaryloop.errors import InputError, NotFoundError, UnknownAgentError
from canaryloop.store.database import Connection, Store
from canaryloop.store.tombstones import erased_among, key_of

State = Literal["stored", "erased", "expired", "unsettled", "unknown"]

_AGENTS = "SELECT DISTINCT agent FROM events WHERE session_id = {session:String} AND type = 'turn' ORDER BY agent"
_HAS_TURN = """
    SELECT 1 FROM events WHERE agent = {agent:String} AND session_id = {session:String} AND type = 'turn' LIMIT 1
"""
# Retention leaves a row in `origins` for each session that a case or a review names.
_HAS_EXPIRED = "SELECT 1 FROM origins WHERE session = {key:UInt64} LIMIT 1"
_AGENTS_WITH_USER = """
    SELECT DISTINCT agent FROM links
    WHERE key IN (SELECT cityHash64('user_id', arrayJoin({agents:Array(String)}), {id:String}))
"""
_AGENTS_WITH_SESSION = """
    SELECT DISTINCT agent FROM events
    WHERE agent IN {agents:Array(String)} AND session_id = {id:String} AND type = 'turn'
"""
_NEAREST_TURN = """
    SELECT turn_id FROM events
    WHERE agent = {agent:String} AND session_id = {session:String} AND type = 'turn'
    ORDER BY abs(dateDiff('millisecond', time, {time:DateTime64(6, 'UTC')})), turn_id
    LIMIT 1
"""
_WHY_NOT: dict[State, str] = {
    "erased": "was erased",
    "expired": "has expired",
    "unsettled": "has only just arrived. Ask again in a moment",
    "unknown": "is not stored here. It may have expired, or be another agent's",
}
_NO_TURNS = Conversation([], None)


@dataclass(frozen=True)
class FoundSession:
    agent: str | None
    session_id: str
    state: State
    conversation: Conversation = _NO_TURNS
    """It has turns only if the state is `stored`."""
    row: SessionRow | None = None
    turn_id: str = ""
    """The turn that was asked for, by its id or by a time."""


class Holders(NamedTuple):
    """The agents that have an id as a user's, and those that have it as a session's."""

    as_user: set[str]
    as_session: set[str]


def find_session(store: Store, session_id: str, agent: str | None, around: str | datetime = "") -> FoundSession:
    """Return a session. If it is very long, it has the turns around `around`, which is a turn's id or a time.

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
        if isinstance(around, datetime):
            nearest = connection.rows(_NEAREST_TURN, agent=agent, session=session_id, time=around)
            around = nearest[0][0] if nearest else ""
        conversation = read_conversation(connection, agent, session_id, around)
        # A pass of settling writes a session's row a moment after its turns.
        if conversation.turns and (row := read_row(connection, agent, session_id)):
            return FoundSession(agent, session_id, "stored", conversation, row, around)
        if connection.rows(_HAS_TURN, agent=agent, session=session_id):
            return FoundSession(agent, session_id, "unsettled")
        return FoundSession(agent, session_id, "expired" if connection.rows(_HAS_EXPIRED, key=key) else "unknown")


def read_session(store: Store, session_id: str, agent: str | None, around: str = "") -> SessionDetail:
    """Do as `find_session`, but raise NotFoundError with the reason if the conversation cannot be read."""
    found = find_session(store, session_id, agent, around)
    if found.row is None:
        raise NotFoundError(f"The session {session_id!r} {_WHY_NOT[found.state]}.")
    turns, _, earlier, later = found.conversation
    return SessionDetail(
        **dict(found.row), agent=found.agent or "", turns=turns, earlier_turns=earlier, later_turns=later
    )


def choose_agent(connection: Connection, asked: str | None) -> str:
    """Return the agent that was asked for, or else the only one. Otherwise, the error lists those that exist."""
    known = list(versions_by_agent(connection))
    if not known:
        if asked:
            return asked
        raise NotFoundError("There are no events yet, so there are no sessions.")
    if asked and asked not in known:
        raise UnknownAgentError(asked, listed(known))
    if not asked and len(known) > 1:
        raise InputError(f"There are several agents. Name one of {listed(known)}.")
    return asked or known[0]


def agents_with_id(connection: Connection, agents: list[str], name: str) -> Holders:
    """Return which of these agents have a user or a session with this id."""
    found = (connection.rows(sql, agents=agents, id=name) for sql in (_AGENTS_WITH_USER, _AGENTS_WITH_SESSION))
    return Holders(*({agent for (agent,) in rows} for rows in found))


def _only_agent(connection: Connection, session_id: str) -> str | None:
    agents: list[str] = [agent for (agent,) in connection.rows(_AGENTS, session=session_id)]
    if len(agents) > 1:
        names = ", ".join(map(repr, agents[:10]))
        raise InputError(f"Several agents have a session {session_id!r}: {names}. Add `agent` to say which.")
    return agents[0] if agents else None
