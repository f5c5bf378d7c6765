"""Routes that take events in canaryloop's own format."""

from typing import Any

from fastapi import Response
from pydantic import BaseModel, Field

from canaryloop.events import event_schema
from canaryloop.ingest.events.batch import Batch
from canaryloop.ingest.events.refusals import LIMIT_CODES
from canaryloop.service.http.access.admission import source_of
from canaryloop.service.http.access.routing import guarded_router
from canaryloop.service.http.access.rules import OPEN, AccessRule, checked_by_route
from canaryloop.service.http.api.intake import CurrentIntake
from canaryloop.service.http.problems import Problem, problems

router = guarded_router(tags=["events"])

_EVENT = {"$ref": "#/components/schemas/Event"}
_EXAMPLE = {
    "type": "turn",
    "agent": "example",
    "version": "v1",
    "session_id": "s1",
    "turn_id": "1",
    "time": "2026-01-15T08:00:00Z",
}
_REQUEST_BODY = {
    "required": True,
    "description": "One event, an array of events or JSON Lines, gzipped or not. The Content-Type is not read.",
    "content": {
        "application/json": {"schema": {"anyOf": [_EVENT, {"type": "array", "items": _EVENT}]}, "example": _EXAMPLE},
        "application/x-ndjson": {"schema": _EVENT},
    },
}


class Rejected(BaseModel):
    index: int = Field(description="The event's place in the body, from 0.")
    reason: str
    field: str | None = Field(description="The field at fault, where there is one.")


class Receipt(BaseModel):
    accepted: int = Field(description="How many events are now on disk, or in Kafka.")
    rejected: list[Rejected]
    notes: list[str] = Field(description="One sentence for each unknown field.")


@router.post(
    "/v1/events",
    response_model=Receipt,
    responses={
        413: {"model": Receipt | Problem, "description": "The request, or each of its events, is past a limit."},
        422: {"model": Receipt | Problem, "description": "Every event was refused, or the body is unreadable."},
        **problems(
            {
                408: "The body took too long to arrive.",
                503: "The buffer is full, or ClickHouse or Kafka failed. Send the same body again after Retry-After.",
            }
        ),
    },
    openapi_extra={"requestBody": _REQUEST_BODY},
)
@AccessRule("ingest", checked_by_route, rate="ingest", source="events")
async def send_events(intake: CurrentIntake) -> Response:
    """Store events, and reply once they are durable. A bad event is refused alone. Sending one twice is harmless."""
    batch = await intake.store_events(source_of(intake.request, "events"))
    receipt = Receipt(accepted=batch.accepted.total(), rejected=rejected_of(batch), notes=batch.notes)
    return Response(receipt.model_dump_json(), _status(batch), media_type="application/json")


@router.get("/v1/events/schema")
@OPEN
def get_event_schema() -> dict[str, Any]:
    """Get the JSON Schema of one event."""
    return event_schema()


def rejected_of(batch: Batch) -> list[Rejected]:
    return [Rejected(index=each.position, reason=each.reason, field=each.field) for each in batch.rejected]


def _status(batch: Batch) -> int:
    if batch.rows:
        return 200
    return 413 if all(refusal.code in LIMIT_CODES for refusal in batch.rejected) else 422
