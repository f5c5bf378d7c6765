"""The part of Langfuse's public API that its SDK sends traces and scores to."""

import asyncio
from collections.abc import Callable
from datetime import datetime
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import JSONResponse

from canaryloop.analysis.doctor.models import Route
from canaryloop.clock import utc_now
from canaryloop.errors import InputError, NotFoundError, UnavailableError
from canaryloop.ingest.events.one_agent import marked
from canaryloop.ingest.sdks.langfuse.scores import Scores
from canaryloop.monitoring.counters import count_spans
from canaryloop.service.http.access.caller import caller_of
from canaryloop.service.http.api.otlp import EXPORT_DESCRIPTION, receive_export
from canaryloop.service.http.bodies import receive_body
from canaryloop.service.http.problems import problems
from canaryloop.service.runtime import runtime_of
from canaryloop.store.writer import Reservation

router = APIRouter(prefix="/api/public", tags=["Langfuse"])

_NAMED = {"id": "canaryloop", "name": "canaryloop"}
JSON_BODY = {"requestBody": {"required": True, "content": {"application/json": {}}}}
_OTHER_SUCCESSES: dict[int | str, dict[str, Any]] = {
    200: {"description": "One score alone was stored."},
    207: {"description": "Some of the array were refused, and the rest is stored."},
}
REFUSALS = problems(
    {
        413: "The request is past a limit, which the sentence names.",
        422: "The body is unreadable.",
        503: "The buffer is full, or ClickHouse or Kafka failed. The SDK sends the body again.",
    }
)


@router.get("/projects")
async def list_projects() -> dict[str, Any]:
    """What `auth_check()` reads. There is one project."""
    return {"data": [_NAMED | {"organization": _NAMED, "metadata": {}}]}


@router.post("/otel/v1/traces", **EXPORT_DESCRIPTION)
async def send_observations(request: Request) -> Response:
    """The same as `/v1/traces`."""
    return await receive_export(request, "traces")


@router.post("/scores", status_code=202, openapi_extra=JSON_BODY, responses=_OTHER_SUCCESSES | REFUSALS)
async def send_scores(request: Request) -> Response:
    """Take an array of scores, or one. The status is 207 if some of an array are refused, and the rest is stored."""
    scores = await receive_scores(request, "langfuse", runtime_of(request).score_reader.read_scores)
    errors = [{"message": receipt.reason} for receipt in scores.receipts if receipt.reason]
    if not scores.is_batch:
        if errors:
            raise InputError(errors[0]["message"])
        return JSONResponse({"id": scores.receipts[0].id})
    if errors:
        counts = {"accepted": len(scores.receipts) - len(errors), "rejected": len(errors)}
        return JSONResponse(counts | {"errors": errors}, 207)
    return JSONResponse({"message": "Accepted"}, 202)


@router.post("/ingestion", status_code=207, openapi_extra=JSON_BODY, responses=REFUSALS)
async def send_score_events(request: Request) -> dict[str, Any]:
    """Take scores as version 4 of the SDK sends them."""
    receipts = (await receive_scores(request, "langfuse", runtime_of(request).score_reader.read_events)).receipts
    return {
        "successes": [{"id": each.id, "status": 201} for each in receipts if not each.reason],
        "errors": [{"id": each.id, "status": 400, "message": each.reason} for each in receipts if each.reason],
    }


@router.delete("/scores/{score_id:path}", status_code=204, responses=REFUSALS)
async def delete_score(request: Request, score_id: str) -> None:
    """Withdraw the score with this id, even if it is still on its way. An unknown id is no error."""
    reader = runtime_of(request).score_reader
    scores = await receive_scores(request, "langfuse", lambda _, now: reader.read_deletion(score_id, now))
    if reason := scores.receipts[0].reason:
        raise InputError(reason)


@router.api_route("/{rest:path}", methods=["GET", "POST", "PUT", "PATCH", "DELETE"], include_in_schema=False)
async def refuse_the_rest() -> None:
    raise NotFoundError("This is canaryloop, which takes Langfuse's traces and scores and serves no more of its API.")


async def receive_scores(request: Request, route: Route, read: Callable[[bytes, datetime], Scores]) -> Scores:
    """Read the body's scores, and return once they are durable."""
    service = runtime_of(request)
    with service.intake_counters.counting_body(route), Reservation(service.buffer) as reservation:
        try:
            body = await receive_body(request, service.buffer, reservation)
        except HTTPException as error:
            # A slow upload may succeed next time, and the SDK does not retry a 408.
            raise UnavailableError(error.detail) from None
        scores = await asyncio.to_thread(read, body, utc_now())
        scores.rows = marked(scores.rows, caller_of(request).agent)
        if scores.rows:
            reservation.resize(len(scores.rows))
            await service.sink.writer.write(scores.rows)
    count_spans("scores", scores.fates)
    if refused := scores.fates["refused"]:
        service.intake_counters.refuse(route, "bad_score", count=refused)
    return scores
