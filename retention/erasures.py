"""The record of erasures: who erased which user or session, by its hash."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

import msgspec
from pydantic import BaseModel, Field, field_validator

from canaryloop.errors import ConflictError, InputError, NotFoundError, validating
from canaryloop.events import Time
from canaryloop.session_ids import SessionIds
from canaryloop.settings import Settings
from canaryloop.store.damage.records import read_damage
from canaryloop.store.database import Connection
from canaryloop.store.tombstones import key_of, key_sql
from canaryloop.strict_model import StrictModel

Subject = Literal["user", "session"]

_ERASURES = """
    SELECT time, agent, subject, key, until, erased_by AS by FROM erasures
    WHERE {agent:String} IN ('', agent)
    ORDER BY time, key
"""


class Erasure(StrictModel):
    """One erasure. It names nobody, and is all that it takes to repeat the erasure elsewhere."""

    time: Time
    agent: str = Field(min_length=1, max_length=1000)
    subject: Subject
    key: str = Field(pattern=r"^[0-9a-f]{16}$", description="A hash of the subject, the agent and the id.")
    until: Time = Field(description="A user's later conversations are kept. An erased session stays closed.")
    by: str = Field(max_length=1000, description="Who asked for it. Empty if that is unknown.")

    @field_validator("time", "until")
    @classmethod
    def _can_be_stored(cls, time: datetime) -> datetime:
        if time.year >= 2200:
            raise ValueError("should be before the year 2200")
        return time


class Erasures(StrictModel):
    erasures: list[Erasure] = Field(description="The oldest first.")


class Erased(BaseModel):
    erasure: Erasure
    sessions: int = Field(description="How many were stored.")


def _agents_with(subject: Subject) -> str:
    """Return SQL for each agent that has or had the id, with its number of sessions and its latest time."""
    column, key = f"{subject}_id", key_sql(subject, "agent", "{id:String}")
    return f"""
        SELECT agent, uniqExactIf(session_id, is_turn), max(time)
        FROM (
            SELECT agent, session_id, type = 'turn' AS is_turn, time FROM events WHERE {column} = {{id:String}}
            -- A session outlives its events where a damaged file has lost them.
            UNION ALL SELECT agent, session_id, true, started FROM sessions FINAL WHERE {column} = {{id:String}}
            UNION ALL SELECT agent, '', false, time FROM traces WHERE {column} = {{id:String}} AND agent != ''
            UNION ALL SELECT agent, '', false, started FROM origins WHERE {subject} = {key}
            UNION ALL SELECT agent, '', false, until FROM erasures WHERE key = {key}
        )
        GROUP BY agent
        ORDER BY agent
    """


def record_erasure(
    connection: Connection, settings: Settings, subject: Subject, name: str, agent: str | None, by: str
) -> Erased:
    """Validate and store an erasure. From then on it will be finished, whatever happens to this process."""
    name, agent = name.strip(), (agent or "").strip()
    if not name:
        raise InputError(f"The {subject}'s id is empty.")
    if subject == "user" and name.lower() in {user.strip().lower() for user in settings.anonymous_users}:
        raise InputError(f"{name!r} is among anonymous_users, and names no one user. Erase the session instead.")
    held = {owner: rest for owner, *rest in connection.rows(_agents_with(subject), id=name)}
    if subject == "session" and not held and SessionIds(settings).is_placeholder(name):
        advice = "Erase the user, or the session under the id that the review shows."
        raise NotFoundError(f"{name!r} is among placeholder_sessions, and names no one session. {advice}")
    if not agent and not held:
        advice = "delete any damaged files that hold it, and to " if read_damage(connection) else ""
        raise NotFoundError(
            f"No agent has this {subject}. Name the agent to {advice}keep out what is still on its way."
        )
    if not agent and len(held) > 1:
        agents = ", ".join(map(repr, held))
        raise ConflictError(f"The agents {agents} each have this {subject}. Name the agent. Nothing was erased.")
    agent, now = agent or next(iter(held)), connection.now()
    sessions, latest = held.get(agent, (0, now))
    key = f"{key_of(subject, agent, name):016x}"
    # A sender's clock may be ahead.
    asked = {"time": now, "agent": agent, "subject": subject, "key": key, "until": max(now, latest), "by": by}
    with validating("parameter"):
        erasure = Erasure.model_validate(asked)
    _append(connection, [erasure])
    return Erased(erasure=erasure, sessions=sessions)


def store_erasures(connection: Connection, erasures: Sequence[Erasure]) -> None:
    """Store those of the erasures that are not on record yet."""
    known = set(read_erasures(connection).erasures)
    _append(connection, [each for each in dict.fromkeys(erasures) if each not in known])


def _append(connection: Connection, erasures: Sequence[Erasure]) -> None:
    rows = [each.model_dump(exclude={"by"}) | {"key": int(each.key, 16), "erased_by": each.by} for each in erasures]
    if rows:
        connection.insert_json("erasures", msgspec.json.Encoder().encode_lines(rows))


def read_erasures(connection: Connection, agent: str | None = None) -> Erasures:
    rows = connection.records(_ERASURES, agent=agent or "")
    return Erasures(erasures=[Erasure.model_validate(row | {"key": f"{row['key']:016x}"}) for row in rows])
