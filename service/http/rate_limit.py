"""Limits how fast one address may send requests."""

import math
import re
import time
from collections import OrderedDict
from collections.abc import Callable
from types import SimpleNamespace

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from canaryloop.analysis.doctor.models import Route
from canaryloop.service.http.api.otlp import refuse_export
from canaryloop.service.runtime import Runtime

# A refusal here would restart a pod, blind an alert or abort a rollout.
UNLIMITED = re.compile(r"/healthz|/readyz|/metrics|/v1/rollouts/[^/]+/gate|/v1/flagger/.*")
BURST_SECONDS = 10
_MOST_ADDRESSES = 50_000
_SENDING: dict[str, Route] = {
    "/v1/events": "events",
    "/v1/traces": "opentelemetry",
    "/v1/logs": "opentelemetry",
    "/api/public/otel/v1/traces": "langfuse",
    "/api/public/scores": "langfuse",
    "/api/public/ingestion": "langfuse",
    "/v1/browser/events": "browser",
    "/otel/v1/traces": "langsmith",
}
# These paths hold an id, or are a page's too.
_SENDING_PATTERNS: dict[Route, re.Pattern[str]] = {
    "langfuse": re.compile(r"DELETE (/api/public/scores)/.*"),
    "langsmith": re.compile(r"(?:POST|PATCH|DELETE) (/runs|/feedback)(/.*)?"),
}


class Allowance:
    """A token bucket for each address, kept as the time at which it is full again. It belongs to one event loop."""

    def __init__(self, per_second: float, clock: Callable[[], float] = time.monotonic) -> None:
        self.per_second, self._clock = per_second, clock
        self._full_at: OrderedDict[str, float] = OrderedDict()

    def take(self, address: str) -> float:
        """Zero if the request may go on, else the seconds until one may. A refused request costs nothing."""
        now, step = self._clock(), 1 / self.per_second
        full_at = max(self._full_at.pop(address, now), now)
        wait = max(0, full_at - now - max(0, BURST_SECONDS - step))
        self._full_at[address] = full_at if wait else full_at + step
        if len(self._full_at) > _MOST_ADDRESSES:
            self._full_at.popitem(last=False)
        return wait


def _sending(method: str, path: str) -> tuple[Route | None, str]:
    """Return the way in that a request takes, if any, and its path without an id."""
    if route := _SENDING.get(path):
        return route, path
    for route, pattern in _SENDING_PATTERNS.items():
        if found := pattern.fullmatch(f"{method} {path}"):
            return route, found[1]
    return None, ""


class LimitRates:
    """Middleware. Ingest, browsers and all else are counted apart, so a flood of one kind leaves the others alone."""

    def __init__(self, app: ASGIApp, service: Runtime) -> None:
        self._app, self._intake_counters = app, service.intake_counters
        self._allowances = {
            "ingest": Allowance(service.settings.ingest_requests_per_second),
            "browser": Allowance(service.settings.browser_requests_per_second),
            "other": Allowance(service.settings.other_requests_per_second),
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route, label = _sending(scope.get("method", ""), scope.get("path", ""))
        if scope["type"] == "http" and (route or not UNLIMITED.fullmatch(scope["path"])):
            kind = "other" if route is None else "browser" if route == "browser" else "ingest"
            if wait := self._allowances[kind].take((scope.get("client") or [""])[0]):
                await self._refuse(Request(scope), route, label, kind, math.ceil(wait))(scope, receive, send)
                return
        await self._app(scope, receive, send)

    def _refuse(self, request: Request, route: Route | None, label: str, kind: str, seconds: int) -> Response:
        if route:
            self._intake_counters.refuse(route, "too_fast")
            # The router is not reached, and the request's metric takes its label from here.
            request.scope["route"] = SimpleNamespace(path=label)
        reason = (
            f"This address sends more than the {self._allowances[kind].per_second:,g} requests a second that the "
            f"setting {kind}_requests_per_second allows. Send this one again shortly."
        )
        is_export = route is not None and request.scope["path"].endswith(("/traces", "/logs"))
        response = refuse_export(request, 429, reason) if is_export else JSONResponse({"detail": reason}, 429)
        response.headers["Retry-After"] = str(seconds)
        return response
