"""The probes and the Prometheus endpoint, which a front end and a worker both serve."""

from collections.abc import Awaitable, Callable

from fastapi import APIRouter, Request, Response
from fastapi.telemetry import TelemetryConfig
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector
from pydantic import BaseModel

from canaryloop.errors import UnavailableError
from canaryloop.service.http.access.routing import guarded_router
from canaryloop.service.http.access.rules import AccessRule
from canaryloop.service.http.dependencies import CurrentCaller
from canaryloop.service.http.problems import problems

# FastAPI would otherwise export its own traces to wherever the OTEL_ variables point, which may be this service.
NO_TELEMETRY: TelemetryConfig = {"tracing": False, "metrics": False, "logs": False, "auto_configure": False}


class Probe(BaseModel):
    status: str = "ok"


def probe_router(check_ready: Callable[[], Awaitable[None]], metrics: Collector) -> APIRouter:
    """Return the routes of one process. `check_ready` raises UnavailableError while that process is not ready."""
    router = guarded_router(tags=["operations"])

    @router.get("/healthz")
    @AccessRule(None, rate=None)
    async def check_health() -> Probe:
        """Say that the process is alive. ClickHouse is not asked, since a restart would not bring it back."""
        return Probe()

    @router.get("/readyz", responses=problems({503: "Not ready. The sentence says why."}))
    @AccessRule(None, rate=None)
    async def check_readiness(caller: CurrentCaller) -> Probe:
        """Say whether the service can take events."""
        try:
            await check_ready()
        except UnavailableError:
            # Anyone may probe, and the reason names servers.
            if "read" in caller.roles:
                raise
            raise UnavailableError("Not ready. A token with the role read is told why.") from None
        return Probe()

    @router.get("/metrics", response_class=Response)
    @AccessRule("read", rate=None)
    def scrape_metrics(request: Request) -> Response:
        """Get verdicts, quality and the state of the pipeline, in Prometheus's text format."""
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(metrics), media_type=content_type)

    return router
