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
from canaryloop.errors import InputError, TooLargeError, UnavailableError
from canaryloop.ingest.events.one_agent import own_spans
from canaryloop.ingest.traces.exports import Signal
from canaryloop.ingest.traces.reader import Export
from canaryloop.monitoring.counters import count_spans
from canaryloop.service.http.access.caller import caller_of
from canaryloop.service.http.bodies import receive_body
from canaryloop.service.runtime import runtime_of
from canaryloop.store.writer import Reservation

router = APIRouter(tags=["OpenTelemetry"])

_PROTOBUF, _JSON = "application/x-protobuf", "application/json"
EXPORT_DESCRIPTION: dict[str, Any] = {
    "response_class": Response,
    "openapi_extra": {"requestBody": {"required": True, "content": {_PROTOBUF: {}, _JSON: {}}}},
    "responses": {
        200: {"description": "All is durable, but for what `partial_success` counts as refused."},
        400: {"description": "The body is unreadable."},
        413: {"description": "The request is past a limit, which the message names."},
        429: {"description": "This address sends too fast. Exporters send the body again."},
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
    service, is_json = runtime_of(request), _is_json(request)
    route: Route = "langfuse" if "/api/public/" in request.url.path else "opentelemetry"
    try:
        with service.intake_counters.counting_body(route), Reservation(service.buffer) as reservation:
            body = await receive_body(request, service.buffer, reservation, protobuf=not is_json)
            if (encoding := request.headers.get("content-encoding", "").lower()) not in ("", "identity", "gzip"):
                raise InputError(f"The body is compressed with {encoding!r}. Use gzip, or no compression.")
            export = await asyncio.to_thread(service.span_reader.read, signal, body, utc_now(), is_json=is_json)
            export = own_spans(export, caller_of(request).agent)
            if export.rows:
                reservation.resize(len(export.rows))
                await service.sink.writer.write(export.rows)
    except InputError as error:
        return refuse_export(request, 413 if isinstance(error, TooLargeError) else 400, str(error))
    except UnavailableError as error:
        return refuse_export(request, 503, str(error))
    except HTTPException as error:
        # A slow upload may succeed next time, and exporters do not retry a 408.
        return refuse_export(request, 503, error.detail)
    count_spans(signal, export.fates)
    service.intake_counters.count_export(route, export)
    return _reply(_receipt(signal, export), is_json, 200)


def refuse_export(request: Request, status: int, reason: str) -> Response:
    return _reply(Status(message=reason), _is_json(request), status)


def _is_json(request: Request) -> bool:
    return "json" in request.headers.get("content-type", "").lower()


def _receipt(signal: Signal, export: Export) -> Message:
    refused = export.fates["refused"]
    partial: Any = {"rejected_spans" if signal == "traces" else "rejected_log_records": refused}
    response = ExportTraceServiceResponse if signal == "traces" else ExportLogsServiceResponse
    return response(partial_success=partial | {"error_message": " ".join(export.reasons)} if refused else None)


def _reply(message: Message, is_json: bool, status: int) -> Response:
    content = MessageToJson(message, indent=None) if is_json else message.SerializeToString()
    return Response(content, status, {"Retry-After": "1"} if status == 503 else None, _JSON if is_json else _PROTOBUF)
