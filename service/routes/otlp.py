"""OpenTelemetry in: OTLP over HTTP."""

import asyncio
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from google.protobuf.json_format import MessageToJson
from google.protobuf.message import Message
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from canaryloop.analysis.doctor.models import Route
from canaryloop.clock import utc_now
from canaryloop.errors import InputError, UnavailableError
from canaryloop.ingest.otlp.exports import Signal
from canaryloop.ingest.otlp.reader import Export
from canaryloop.service.bodies import receive_body
from canaryloop.service.prometheus.counters import count_spans
from canaryloop.service.state import service_of
from canaryloop.store.writer import Reservation, TooLargeError

router = APIRouter(tags=["OpenTelemetry"])

_PROTOBUF, _JSON = "application/x-protobuf", "application/json"
EXPORT_DESCRIPTION: dict[str, Any] = {
    "response_class": Response,
    "openapi_extra": {"requestBody": {"required": True, "content": {_PROTOBUF: {}, _JSON: {}}}},
    "responses": {
        200: {"description": "All is durable, but for what `partial_success` counts as refused."},
        400: {"description": "The body is unreadable."},
        413: {"description": "The body can never fit the buffer."},
        503: {"description": "The buffer is full, or ClickHouse or Kafka failed. Exporters send the body again."},
    },
}


@router.post("/v1/traces", **EXPORT_DESCRIPTION)
async def send_traces(request: Request) -> Response:
    """Take spans, as protobuf or JSON, gzipped or not. The trace of an agent becomes a turn."""
    return await receive_export(request, "traces")


@router.post("/v1/logs", **EXPORT_DESCRIPTION)
async def send_logs(request: Request) -> Response:
    """Take log records. Evaluations become scores or feedback."""
    return await receive_export(request, "logs")


async def receive_export(request: Request, signal: Signal) -> Response:
    """Replies in the encoding of the request, failures included."""
    service, is_json = service_of(request), "json" in request.headers.get("content-type", "").lower()
    route: Route = "langfuse" if "/api/public/" in request.url.path else "opentelemetry"
    try:
        with service.tally.counting_body(route), Reservation(service.buffer) as reservation:
            body = await receive_body(request, service.buffer, reservation)
            if (encoding := request.headers.get("content-encoding", "").lower()) not in ("", "identity", "gzip"):
                raise InputError(f"The body is compressed with {encoding!r}. Use gzip, or no compression.")
            export = await asyncio.to_thread(service.span_reader.read, signal, body, utc_now(), is_json=is_json)
            if export.rows:
                reservation.resize(len(export.rows))
                await service.entrance.sink.write(export.rows)
    except InputError as error:
        return _reply(Status(message=str(error)), is_json, 413 if isinstance(error, TooLargeError) else 400)
    except UnavailableError as error:
        return _reply(Status(message=str(error)), is_json, 503)
    except HTTPException as error:
        # A slow upload may succeed next time, and exporters do not retry a 408.
        return _reply(Status(message=error.detail), is_json, 503)
    count_spans(signal, export.fates)
    service.tally.count_export(route, export)
    return _reply(_receipt(signal, export), is_json, 200)


def _receipt(signal: Signal, export: Export) -> Message:
    refused = export.fates["refused"]
    partial: Any = {"rejected_spans" if signal == "traces" else "rejected_log_records": refused}
    response = ExportTraceServiceResponse if signal == "traces" else ExportLogsServiceResponse
    return response(partial_success=partial | {"error_message": " ".join(export.reasons)} if refused else None)


def _reply(message: Message, is_json: bool, status: int) -> Response:
    content = MessageToJson(message, indent=None) if is_json else message.SerializeToString()
    return Response(content, status, {"Retry-After": "1"} if status == 503 else None, _JSON if is_json else _PROTOBUF)
