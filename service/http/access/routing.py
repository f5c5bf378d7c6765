"""Route classes that enforce an access rule, and the check at start that no route is without one."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.routing import APIRoute, iter_route_contexts
from starlette.datastructures import URLPath
from starlette.routing import BaseRoute, Match, Mount, Router
from starlette.types import Receive, Scope, Send

from canaryloop.service.http.access.admission import Admission, admission_of
from canaryloop.service.http.access.rules import AccessRule

Handler = Callable[[Request], Coroutine[Any, Any, Response]]


class GuardedRoute(APIRoute):
    """A route that enforces the `AccessRule` of its function.

    A dependency could not do this, since FastAPI reads and parses the body before it runs any.
    """

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        if not hasattr(endpoint, "access_rule"):
            raise TypeError(f"The route {path} has no access rule. Put @AccessRule(...) directly above its function.")
        self.rule: AccessRule = endpoint.access_rule
        super().__init__(path, endpoint, **options)

    def get_route_handler(self) -> Handler:
        handle = super().get_route_handler()

        async def admit_and_handle(request: Request) -> Response:
            return await admission_of(request).admit(request, self.rule) or await handle(request)

        return admit_and_handle


class GuardedWrapper(BaseRoute):
    """Enforces a rule in front of a route that has no function of ours, such as a mount or a library's route."""

    def __init__(self, route: BaseRoute, rule: AccessRule) -> None:
        self.route, self.rule = route, rule

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        return self.route.matches(scope)

    def url_path_for(self, name: str, /, **path_params: Any) -> URLPath:
        return self.route.url_path_for(name, **path_params)

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        refusal = await admission_of(request).admit(request, self.rule)
        await (refusal or self.route.handle)(scope, receive, send)


class _Unmatched(GuardedWrapper):
    """Takes every request that no route matches, so that only a known caller gets the router's 404, 405 or redirect."""

    def __init__(self, routes: list[BaseRoute]) -> None:
        super().__init__(Mount("", Router(routes)), AccessRule(None, known_only=True))

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        return Match.FULL if scope["type"] == "http" else Match.NONE, {}


def guarded_router(**options: Any) -> APIRouter:
    return APIRouter(route_class=GuardedRoute, **options)


def enforce_rules(app: FastAPI, admission: Admission) -> None:
    """Put the rules of the app's routes into effect. Raise TypeError if a route or a mount has none.

    A route that is added afterwards is never reached.
    """
    for route in iter_route_contexts(app.routes):
        if not isinstance(route.original_route, GuardedRoute | GuardedWrapper):
            raise TypeError(f"The route {route.path} has no access rule. Use guarded_router() or GuardedWrapper.")
    app.state.admission = admission
    app.routes.append(_Unmatched(list(app.routes)))
