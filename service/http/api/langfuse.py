"""Serves the part of Langfuse's public API to which its SDK sends traces and scores."""

from typing import Any

from fastapi import Response
from fastapi.responses import JSONResponse

from canaryloop.errors import NotFoundError
from canaryloop.service.http.access.routing import guarded_router
from canaryloop.service.http.access.rules import AccessRule, checked_by_route
from canaryloop.service.http.api.intake import SDK_JSON_ROUTE, SDK_REFUSALS, CurrentIntake, only_score_id
from canaryloop.service.http.api.otlp import EXPORT_DESCRIPTION, export_rule, receive_export

router = guarded_router(prefix="/api/public", tags=["Langfuse"])

_SENDS_SCORES = AccessRule("ingest", checked_by_route, rate="ingest", source="langfuse")
_SENDS_NOTHING = AccessRule("ingest", checked_by_route, source="langfuse")
_PROJECT = {"id": "canaryloop", "name": "canaryloop"}
_OTHER_SUCCESSES: dict[int | str, dict[str, Any]] = {
    200: {"description": "One score alone was stored."},
    207: {"description": "Some of the array were refused, and the rest is stored."},
}


@router.get("/projects")
@_SENDS_NOTHING
async def list_projects() -> dict[str, Any]:
    """List the one project, which the SDK's `auth_check()` reads."""
    return {"data": [_PROJECT | {"organization": _PROJECT, "metadata": {}}]}


@router.post("/otel/v1/traces", **EXPORT_DESCRIPTION)
@export_rule("langfuse")
async def send_observations(intake: CurrentIntake) -> Response:
    """Take spans, as `/v1/traces` does."""
    return await receive_export(intake, "langfuse", "traces")


@router.post(
    "/scores", status_code=202, openapi_extra=SDK_JSON_ROUTE["openapi_extra"], responses=_OTHER_SUCCESSES | SDK_REFUSALS
)
@_SENDS_SCORES
async def send_scores(intake: CurrentIntake) -> Response:
    """Take an array of scores, or one. The status is 207 if some of an array are refused, and the rest is stored."""
    scores = await intake.store_scores("langfuse", intake.runtime.score_reader.read_scores)
    if not scores.is_batch:
        return JSONResponse(only_score_id(scores))
    errors = [{"message": receipt.reason} for receipt in scores.receipts if receipt.reason]
    if errors:
        counts = {"accepted": len(scores.receipts) - len(errors), "rejected": len(errors)}
        return JSONResponse(counts | {"errors": errors}, 207)
    return JSONResponse({"message": "Accepted"}, 202)


@router.post("/ingestion", status_code=207, **SDK_JSON_ROUTE)
@_SENDS_SCORES
async def send_score_events(intake: CurrentIntake) -> dict[str, Any]:
    """Take scores as version 4 of the SDK sends them."""
    receipts = (await intake.store_scores("langfuse", intake.runtime.score_reader.read_events)).receipts
    return {
        "successes": [{"id": each.id, "status": 201} for each in receipts if not each.reason],
        "errors": [{"id": each.id, "status": 400, "message": each.reason} for each in receipts if each.reason],
    }


@router.delete("/scores/{score_id:path}", status_code=204, responses=SDK_REFUSALS)
@_SENDS_SCORES
async def delete_score(intake: CurrentIntake, score_id: str) -> None:
    """Withdraw the score with this id, even if it is still on its way. An unknown id is no error."""
    reader = intake.runtime.score_reader
    only_score_id(await intake.store_scores("langfuse", lambda _, now: reader.read_deletion(score_id, now)))


@router.api_route("/{rest:path}", methods=["GET", "POST", "PUT", "PATCH", "DELETE"], include_in_schema=False)
@_SENDS_NOTHING
async def refuse_the_rest() -> None:
    raise NotFoundError("This is canaryloop, which takes Langfuse's traces and scores and serves no more of its API.")
