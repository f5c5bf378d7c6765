"""Who is behind a request."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from starlette.requests import HTTPConnection

from canaryloop.errors import ForbiddenError, UnknownCallerError
from canaryloop.settings.access import Grant, Role

_INCLUDED: dict[Role, tuple[Role, ...]] = {"review": ("read",), "admin": ("ingest", "read", "review")}


def with_included(roles: Iterable[Role]) -> frozenset[Role]:
    return frozenset(each for role in roles for each in (role, *_INCLUDED.get(role, ())))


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
        return cls(name, with_included(grant.roles), grant.agent)

    def require_known(self) -> None:
        if self is STRANGER:
            raise UnknownCallerError(
                "The token is missing, or is not among the service's tokens. Send it as `Authorization: Bearer`. "
                "Commands and the client read it from CANARYLOOP_TOKEN."
            )

    def require(self, role: Role, *, for_all_agents: bool = False) -> None:
        self.require_known()
        if role not in self.roles:
            raise ForbiddenError(f"This needs the role {role}, which {self.name!r} does not have.")
        if for_all_agents and self.agent:
            raise ForbiddenError(f"This concerns all agents, and {self.name!r} is for the agent {self.agent!r} alone.")

    def sees(self, agent: str | None) -> bool:
        """What belongs to no agent is hidden from a caller who is held to one."""
        return self.agent is None or self.agent == agent

    def own_agent(self, asked: str | None) -> str | None:
        """The agent that was asked for, else the caller's own. Raises ForbiddenError for another's."""
        if asked and not self.sees(asked):
            raise ForbiddenError(f"{self.name!r} is for the agent {self.agent!r} alone, not for {asked!r}.")
        return asked or self.agent

    def why_not_ready(self, error: Exception) -> str:
        """Anyone may probe, and the reason names servers."""
        return str(error) if "read" in self.roles else "Not ready. A token with the role read is told why."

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
