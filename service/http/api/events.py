"""Events in."""

import asyncio
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from canaryloop.analysis.doctor.models import Route
from canaryloop.errors import InputError
from canaryloop.events import event_schema
from canaryloop.ingest.events.batch import Batch
from canaryloop.ingest.events.refusals import LIMIT_CODES
from canaryloop.monitoring.counters import count_events
from canaryloop.service.http.access.caller import caller_of
from canaryloop.service.http.bodies import receive_body
from canaryloop.service.http.problems import Problem, problems
from canaryloop.service.runtime import Runtime, runtime_of
from canaryloop.store.writer import Reservation

router = APIRouter(tags=["events"])

# Up to this size, handing a body to a thread costs more than parsing it.
_SMALL_BODY_BYTES = 16 * 2**10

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
async def send_events(request: Request) -> Response:
    """Store events, and reply once they are durable. A bad event is refused alone. Sending one twice is harmless."""
    service = runtime_of(request)
    route = route_of_events(request)
    with service.intake_counters.counting_body(route), Reservation(service.buffer) as reservation:
        batch = await _parse(
            service, await receive_body(request, service.buffer, reservation), caller_of(request).agent
        )
        if batch.rows:
            reservation.resize(len(batch.rows))
            await service.sink.writer.write(batch.rows)
    count_events(batch)
    service.intake_counters.count_batch(route, batch)
    receipt = Receipt(
        accepted=batch.accepted.total(),
        rejected=[Rejected(index=each.position, reason=each.reason, field=each.field) for each in batch.rejected],
        notes=batch.notes,
    )
    return Response(receipt.model_dump_json(), _status(batch), media_type="application/json")


@router.get("/v1/events/schema")
def get_event_schema() -> dict[str, Any]:
    """The JSON Schema of one event."""
    return event_schema()


def route_of_events(request: Request) -> Route:
    return "client" if request.headers.get("user-agent", "").startswith("canaryloop-client") else "events"


def _status(batch: Batch) -> int:
    if batch.rows:
        return 200
    return 413 if all(refusal.code in LIMIT_CODES for refusal in batch.rejected) else 422


async def _parse(service: Runtime, body: bytes, only_agent: str | None) -> Batch:
    if len(body) <= _SMALL_BODY_BYTES:
        batch = service.read(body, only_agent)
    else:
        batch = await asyncio.to_thread(service.read, body, only_agent)
    if not batch.rows and not batch.rejected:
        raise InputError("The body holds no events. Send JSON Lines, an array or one object.")
    return batch
