"""Who is behind a request."""

from dataclasses import dataclass
from typing import Self

from starlette.requests import HTTPConnection

from canaryloop.access_settings import Grant, Role
from canaryloop.errors import ForbiddenError

_INCLUDED: dict[Role, tuple[Role, ...]] = {"review": ("read",), "admin": ("ingest", "read", "review")}


@dataclass(frozen=True)
class Caller:
    name: str | None
    """That of the token, or of the proxy's user. None for a stranger, and where the service checks no callers."""
    roles: frozenset[Role]
    """With those that they include."""
    agent: str | None = None
    """The only agent whose data this caller may touch. None means all."""
    has_cookie: bool = False

    @classmethod
    def granted(cls, name: str | None, grant: Grant) -> Self:
        roles = frozenset(each for role in grant.roles for each in (role, *_INCLUDED.get(role, ())))
        return cls(name, roles, grant.agent)

    def sees(self, agent: str | None) -> bool:
        """What belongs to no agent is hidden from a caller who is held to one."""
        return self.agent is None or self.agent == agent

    def own_agent(self, asked: str | None) -> str | None:
        """The agent that was asked for, else the caller's own. Raises ForbiddenError for another's."""
        if asked and not self.sees(asked):
            raise ForbiddenError(f"{self.name!r} is for the agent {self.agent!r} alone, not for {asked!r}.")
        return asked or self.agent

    def signature(self, given: str | None) -> str | None:
        """The name to record. Raises ForbiddenError if a known caller gives another's."""
        if self.name and given and given.strip() != self.name:
            raise ForbiddenError(f"You are {self.name!r}, and cannot act as {given!r}. Leave the name out.")
        return self.name or given


ANYONE = Caller.granted(None, Grant(roles=("admin",)))
"""Every caller of a service that checks none."""
STRANGER = Caller(None, frozenset())


def caller_of(request: HTTPConnection) -> Caller:
    caller: Caller = request.scope.get("caller", ANYONE)
    return caller
