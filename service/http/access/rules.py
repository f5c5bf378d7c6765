"""The access rule that every route declares."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Literal, TypeVar

from starlette.requests import Request
from starlette.responses import Response

from canaryloop.service.http.middleware.uploads import LARGEST_BODY_BYTES
from canaryloop.service.http.problems import problem_response
from canaryloop.settings.access import Role
from canaryloop.sources import Route

RateKind = Literal["ingest", "browser", "other"]
Endpoint = TypeVar("Endpoint", bound=Callable[..., object])


@dataclass(frozen=True)
class AccessRule:
    """What a route asks of its caller. It decorates the route's function, below the router's own decorator:

    @router.get("/{name}/report")
    @AccessRule("read", own_rollout)
    def get_report(...): ...
    """

    role: Role | None
    """The role that the caller needs. None lets anyone in."""
    agent_check: Callable[[Request], None] | None = None
    """The check for a caller who is restricted to one agent, from `ownership`. With None, such a caller is refused."""
    _: KW_ONLY
    or_role: Role | None = None
    """Another role that is enough."""
    known_only: bool = False
    """Whether an anonymous caller is refused although no role is needed."""
    token_in_body: bool = False
    """Whether the token may come as `metadata.token` of a JSON body, for Flagger, which can set no header."""
    changes_state: bool = False
    """Whether the route changes something although its method is GET, so that other sites' pages are refused."""
    cross_site: bool = False
    """Whether other sites' pages are meant to call the route."""
    rate: RateKind | None = "other"
    """The rate limit that applies. Use None where a refusal would restart a pod, blind an alert or abort a rollout."""
    encode_refusal: Callable[[Request, int, str], Response] = problem_response
    """Builds the reply to a caller that is past the rate limit, from a status and a sentence."""
    source: Route | None = None
    """The source of events under which the doctor counts this route's refusals."""
    largest_body: int = LARGEST_BODY_BYTES

    @property
    def roles(self) -> list[Role]:
        """The roles of which the caller needs one."""
        return [role for role in (self.role, self.or_role) if role]

    def __call__(self, endpoint: Endpoint) -> Endpoint:
        vars(endpoint)["access_rule"] = self
        return endpoint


def checked_by_route(request: Request) -> None:
    """Admit a caller who is restricted to one agent, since the route applies that itself or holds no agent's data."""


OPEN = AccessRule(None)
