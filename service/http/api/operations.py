"""What an operator calls: probes, Prometheus, the rebuild and the backup."""

from fastapi import APIRouter, Request, Response
from prometheus_client.exposition import choose_encoder
from pydantic import BaseModel, Field

from canaryloop.errors import UnavailableError
from canaryloop.service.http.access.caller import caller_of
from canaryloop.service.http.downloads import Download
from canaryloop.service.http.problems import problems
from canaryloop.service.http.scrape import Scrape
from canaryloop.service.runtime import runtime_of

router = APIRouter(tags=["operations"])


class Probe(BaseModel):
    status: str = "ok"


class Rebuilt(BaseModel):
    events: int = Field(description="How many raw events were read again.")


@router.get("/healthz")
async def check_health() -> Probe:
    """The process is alive. ClickHouse is not asked, since a restart would not bring it back."""
    return Probe()


@router.get("/readyz", responses=problems({503: "Not ready. The sentence says why."}))
async def check_readiness(request: Request) -> Probe:
    """The service can take events."""
    try:
        await runtime_of(request).sink.check_ready()
    except UnavailableError as error:
        raise UnavailableError(caller_of(request).why_not_ready(error)) from None
    return Probe()


@router.get("/metrics", response_class=Response)
def scrape_metrics(request: Request) -> Response:
    """Verdicts, quality and the pipeline, in Prometheus's text format."""
    encode, content_type = choose_encoder(request.headers.get("accept", ""))
    return Response(encode(Scrape(runtime_of(request))), media_type=content_type)


@router.post("/v1/rebuild", responses=problems({409: "A rebuild is already under way.", 503: "It did not finish."}))
def rebuild(request: Request) -> Rebuilt:
    """Derive sessions again from the raw events, with the service's settings. Replies when that is done."""
    return Rebuilt(events=runtime_of(request).rebuild())


@router.post(
    "/v1/backup",
    response_class=Response,
    responses={200: {"description": "The file.", "content": {"application/zip": {}}}}
    | problems({409: "A backup is already under way.", 503: "ClickHouse failed."}),
)
def back_up(request: Request) -> Response:
    """All stored data, as the file that `canaryloop restore` reads. Nothing is written on the server."""
    return Download(runtime_of(request).backup(), "application/zip")
