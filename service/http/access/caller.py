"""The caller behind a request, and what that caller may do."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from starlette.requests import HTTPConnection

from canaryloop.errors import ForbiddenError, UnknownCallerError
from canaryloop.settings.access import Grant, Role

_INCLUDED: dict[Role, tuple[Role, ...]] = {"review": ("read",), "admin": ("ingest", "read", "review", "release")}


def expand_roles(roles: Iterable[Role]) -> frozenset[Role]:
    """Return the roles together with those that they include."""
    return frozenset(each for role in roles for each in (role, *_INCLUDED.get(role, ())))


@dataclass(frozen=True)
class SignIn:
    """What a valid sign-in cookie says."""

    id: str
    name: str
    """The name of the token that signed in."""
    expires: datetime


@dataclass(frozen=True)
class Caller:
    """The token, proxy user or signed-in person that made a request."""

    name: str | None
    """The token's or proxy user's name. None for an anonymous caller, and where the service checks no callers."""
    roles: frozenset[Role]
    """The granted roles, and those that they include."""
    agent: str | None = None
    """The only agent whose data this caller may touch. None means all."""
    sign_in: SignIn | None = None
    """Set for a caller who is known by a cookie."""

    @classmethod
    def from_grant(cls, name: str | None, grant: Grant) -> Self:
        return cls(name, expand_roles(grant.roles), grant.agent)

    def require_known(self) -> None:
        if self is ANONYMOUS:
            raise UnknownCallerError(
                "The token is missing, or is not among the service's tokens. Send it as `Authorization: Bearer`. "
                "Commands and the client read it from CANARYLOOP_TOKEN."
            )

    def require(self, *roles: Role, for_all_agents: bool = False) -> None:
        """Raise ForbiddenError unless the caller has one of the roles."""
        self.require_known()
        if self.roles.isdisjoint(roles):
            raise ForbiddenError(f"This needs the role {' or '.join(roles)}, which {self.name!r} does not have.")
        if for_all_agents and self.agent:
            raise ForbiddenError(f"This concerns all agents, and {self.name!r} is for the agent {self.agent!r} alone.")

    def may_see(self, agent: str | None) -> bool:
        """Return whether the caller may see this agent's data. A restricted caller sees none that has no agent."""
        return self.agent is None or self.agent == agent

    def resolve_agent(self, asked: str | None) -> str | None:
        """Return the agent that was asked for, or else the caller's own. Raise ForbiddenError for another agent."""
        if asked and not self.may_see(asked):
            raise ForbiddenError(f"{self.name!r} is for the agent {self.agent!r} alone, not for {asked!r}.")
        return asked or self.agent

    def resolve_name(self, given: str | None) -> str | None:
        """Return the name to record for an action. Raise ForbiddenError if a known caller gives another name."""
        if self.name and given and given.strip() != self.name:
            raise ForbiddenError(f"You are {self.name!r}, and cannot act as {given!r}. Leave the name out.")
        return self.name or given


UNCHECKED = Caller.from_grant(None, Grant(roles=("admin",)))
"""The caller of every request to a service that checks no callers."""
ANONYMOUS = Caller(None, frozenset())
"""The caller of a request that carries no valid credential."""


def caller_of(request: HTTPConnection) -> Caller:
    caller: Caller = request.scope["caller"]
    return caller
