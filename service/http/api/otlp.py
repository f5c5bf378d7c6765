"""Routes that take OpenTelemetry's spans and log records, as OTLP over HTTP."""

from datetime import datetime
from typing import Any

from fastapi import Request, Response
from google.protobuf.json_format import MessageToJson
from google.protobuf.message import Message
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from canaryloop.errors import InputError, TooLargeError, UnavailableError
from canaryloop.ingest.traces.exports import Signal
from canaryloop.ingest.traces.reader import Export
from canaryloop.service.http.access.routing import guarded_router
from canaryloop.service.http.access.rules import AccessRule, checked_by_route
from canaryloop.service.http.api.intake import CurrentIntake, Intake
from canaryloop.sources import Route

router = guarded_router(tags=["OpenTelemetry"])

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


def export_rule(source: Route) -> AccessRule:
    return AccessRule("ingest", checked_by_route, rate="ingest", source=source, encode_refusal=_refuse)


def _refuse(request: Request, status: int, reason: str) -> Response:
    return _reply(Status(message=reason), _is_json(request), status)


@router.post("/v1/traces", **EXPORT_DESCRIPTION)
@export_rule("opentelemetry")
async def send_traces(intake: CurrentIntake) -> Response:
    """Take spans, as protobuf or JSON, gzipped or not. The trace of an agent becomes a turn."""
    return await receive_export(intake, "opentelemetry", "traces")


@router.post("/v1/logs", **EXPORT_DESCRIPTION)
@export_rule("opentelemetry")
async def send_logs(intake: CurrentIntake) -> Response:
    """Take log records. Evaluations become scores or feedback."""
    return await receive_export(intake, "opentelemetry", "logs")


async def receive_export(intake: Intake, source: Route, signal: Signal) -> Response:
    """Store an export, and reply in the encoding of the request, even to a failure."""
    request, is_json = intake.request, _is_json(intake.request)

    def read(body: bytes, now: datetime) -> Export:
        if (encoding := request.headers.get("content-encoding", "").lower()) not in ("", "identity", "gzip"):
            raise InputError(f"The body is compressed with {encoding!r}. Use gzip, or no compression.")
        return intake.runtime.span_reader.read(signal, body, now, is_json=is_json)

    try:
        export = await intake.store_spans(source, signal, read, protobuf=not is_json)
    except InputError as error:
        return _refuse(request, 413 if isinstance(error, TooLargeError) else 400, str(error))
    except UnavailableError as error:
        return _refuse(request, 503, str(error))
    return _reply(_receipt(signal, export), is_json, 200)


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
