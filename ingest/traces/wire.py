"""Parses OTLP's two encodings, protobuf and JSON, into the official messages."""

import base64
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, TypeVar

from google.protobuf.json_format import ParseDict
from google.protobuf.message import DecodeError, Message
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from canaryloop.errors import InputError, TooLargeError
from canaryloop.formats.json_text import mend_text
from canaryloop.ingest.events.limits import MOST_EVENTS
from canaryloop.ingest.events.refusals import BadEvent
from canaryloop.ingest.events.spelling import parse_record
from canaryloop.ingest.traces.exports import Signal
from canaryloop.json_codec import decode_json

# A resource's attributes, and its spans or log records. One that cannot be read is a sentence that says why.
Group = tuple[dict[str, Any], Iterable[Span | LogRecord | str]]
_Parsed = TypeVar("_Parsed", bound=Message)

_LEVELS = {
    # The third names are those of Tempo's and Grafana's exports.
    "traces": (
        ("resourceSpans", "resource_spans", "batches"),
        ("scopeSpans", "scope_spans", "instrumentationLibrarySpans"),
        ("spans",),
    ),
    "logs": (("resourceLogs", "resource_logs"), ("scopeLogs", "scope_logs"), ("logRecords", "log_records")),
}
_IDS = ("traceId", "spanId", "parentSpanId", "trace_id", "span_id", "parent_span_id")
_LONGEST_CAUSE = 200
# Each span is read together with its resource, so a resource costs as if each of its spans held a copy.
_LARGEST_COPIES_BYTES = 256 * 2**20
_ATTRIBUTE_BYTES = 50


class _RequestSize:
    """Adds up a request's groups, and raises TooLargeError before one that is past a limit is read."""

    def __init__(self) -> None:
        self._items = self._copied_bytes = 0

    def add(self, resource: Resource, items: int) -> None:
        self._items += max(1, items)
        self._copied_bytes += items * (resource.ByteSize() + _ATTRIBUTE_BYTES * len(resource.attributes))
        if self._items > MOST_EVENTS:
            raise TooLargeError(f"A request holds at most {MOST_EVENTS:,} spans or log records. Send them in parts.")
        if self._copied_bytes > _LARGEST_COPIES_BYTES:
            limit = f"the limit of {_LARGEST_COPIES_BYTES // 2**20} MiB"
            raise TooLargeError(f"The resources, counted once for each span, are over {limit}. Send it in parts.")


def read_protobuf(signal: Signal, body: bytes) -> list[Group]:
    sent: Iterator[tuple[Resource, Sequence[Sequence[Span | LogRecord]]]]
    try:
        if signal == "traces":
            traces = ExportTraceServiceRequest.FromString(body).resource_spans
            sent = ((each.resource, [scope.spans for scope in each.scope_spans if scope.spans]) for each in traces)
        else:
            logs = ExportLogsServiceRequest.FromString(body).resource_logs
            sent = ((each.resource, [one.log_records for one in each.scope_logs if one.log_records]) for each in logs)
    except DecodeError:
        raise InputError(
            f"The body is not OTLP {signal} as protobuf. For JSON, send `Content-Type: application/json`."
        ) from None
    groups: list[Group] = []
    size = _RequestSize()
    for resource, scopes in sent:
        size.add(resource, sum(map(len, scopes)))
        groups.append((read_attributes(resource.attributes), chain.from_iterable(scopes)))
    return groups


def json_groups(signal: Signal, body: bytes) -> Iterator[tuple[Any, list[Any]]]:
    """Yield each resource of a request with its spans or log records, as they were sent."""
    request = load_json(body)
    resources, scopes, items = _LEVELS[signal]
    if isinstance(request, dict) and isinstance(request.get("trace"), dict):
        request = request["trace"]
    if isinstance(request, dict) and request and request.keys().isdisjoint(resources):
        raise InputError(f'The body is not OTLP {signal}: it has no "{resources[0]}".')
    for group in _members(request, resources):
        sent = [item for scope in _members(group, scopes) for item in _members(scope, items)]
        yield group.get("resource") or {}, sent


def read_json(signal: Signal, body: bytes) -> Iterator[Group]:
    """Yield each resource with its spans or log records. Each is parsed by itself, so a bad one is refused alone."""
    size = _RequestSize()
    for sent_resource, sent in json_groups(signal, body):
        resource = _parse(sent_resource, Resource())
        size.add(Resource() if isinstance(resource, str) else resource, len(sent))
        if isinstance(resource, str):
            yield {}, [resource] * len(sent)
        elif signal == "traces":
            yield read_attributes(resource.attributes), (_parse(item, Span()) for item in sent)
        else:
            yield read_attributes(resource.attributes), (_parse(item, LogRecord()) for item in sent)


def read_attributes(attributes: Iterable[KeyValue]) -> dict[str, Any]:
    return {each.key: read_any_value(each.value) for each in attributes}


def read_any_value(value: AnyValue) -> Any:
    if text := value.string_value:
        return text
    match value.WhichOneof("value"):
        case "array_value":
            return [read_any_value(each) for each in value.array_value.values]
        case "kvlist_value":
            return read_attributes(value.kvlist_value.values)
        case "int_value" | "double_value" | "bool_value" as which:
            return getattr(value, which)
    return None


def load_json(body: bytes) -> Any:
    """Parse a request's JSON, forgiving what an event's may hold, or raise InputError."""
    try:
        return decode_json(body)
    except ValueError:
        pass
    try:
        # An exporter that cuts long values leaves halves of emoji.
        return mend_text(parse_record(body))
    except BadEvent as fault:
        raise InputError(fault.reason.replace("The event", "The request")) from None
    except RecursionError:
        raise InputError("The JSON is nested too deeply.") from None


def _members(parent: object, names: tuple[str, ...]) -> list[Any]:
    members: object = (
        next((parent[name] for name in names if parent.get(name)), []) if isinstance(parent, dict) else None
    )
    if not isinstance(members, list):
        raise InputError(f'The JSON is not OTLP: "{names[0]}" should be an array within an object.')
    return members


def _as_base64(sent: str) -> str:
    """Return an id as protobuf's own JSON has it, and Tempo writes it. OTLP writes hex, which never ends in `=`."""
    raw = base64.b64decode(sent, validate=True) if str(sent).endswith("=") else bytes.fromhex(sent)
    return base64.b64encode(raw).decode()


def _parse(item: object, message: _Parsed) -> _Parsed | str:
    if not isinstance(item, dict):
        return "It is not a JSON object."
    try:
        ids = {key: _as_base64(item[key]) for key in _IDS if item.get(key)}
    except (ValueError, TypeError):
        return "An id is not hexadecimal or Base64."
    try:
        return ParseDict(item | ids | {"links": []}, message, ignore_unknown_fields=True)
    except Exception as error:  # A value of the wrong type raises more than ParseError.
        return f"It does not follow OTLP: {str(error)[:_LONGEST_CAUSE].rstrip('.')}."
