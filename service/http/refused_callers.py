"""Counts the requests of intake routes that are turned away before their route runs, for the doctor."""

from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from canaryloop.analysis.doctor.models import Route
from canaryloop.service.http.access.caller import STRANGER, caller_of
from canaryloop.service.http.access.table import Entry
from canaryloop.service.http.api.events import route_of_events
from canaryloop.service.runtime import Runtime

_TOKEN_HEADERS = ("authorization", "x-api-key")


class CountRefusedCallers:
    """Middleware around `AdmitCallers`. It keeps a route and a code, and nothing that the caller chose."""

    def __init__(self, app: ASGIApp, service: Runtime) -> None:
        self._app, self._intake_counters, self._tokens = app, service.intake_counters, service.settings.tokens

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def note_status(message: Message) -> None:
            if (status := message.get("status")) in (401, 403):
                self._count(Request(scope), status)
            await send(message)

        await self._app(scope, receive, note_status)

    def _count(self, request: Request, status: int) -> None:
        entry = request.scope.get("route")
        if not isinstance(entry, Entry) or entry.rule.role != "ingest":
            return
        route, caller = _route_of(request, entry.path), caller_of(request)
        if status == 401:
            has_token = any(request.headers.get(name) for name in _TOKEN_HEADERS)
            self._intake_counters.refuse(route, "unknown_token" if has_token else "no_token")
        elif caller is STRANGER:
            self._intake_counters.refuse(route, "other_site")
        else:
            # A proxy may name any user, but the settings name the tokens.
            token = caller.name if caller.name in self._tokens else ""
            self._intake_counters.refuse_role(route, caller.agent or "", token or "")


def _route_of(request: Request, pattern: str) -> Route:
    if pattern == "/v1/events":
        return route_of_events(request)
    if pattern.startswith("/v1/"):
        return "opentelemetry"
    return "langfuse" if pattern.startswith("/api/public/") else "langsmith"
