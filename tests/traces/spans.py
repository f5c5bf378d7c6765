"""Spans and log records as OTLP's JSON. Attributes are written with `__` for a dot."""

import base64
import json
import re

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

START = 1_750_000_000
LOCAL, REMOTE = 0x101, 0x301


def trace_id(number):
    return f"{number + 1:032x}"


def any_value(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": attributes(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": [any_value(each) for each in value]}}
    kind = {bool: "boolValue", int: "intValue", float: "doubleValue", str: "stringValue"}[type(value)]
    return {kind: str(value) if kind == "intValue" else value}


def attributes(values):
    return [
        {"key": key.replace("__", "."), "value": any_value(value)} for key, value in values.items() if value is not None
    ]


def span(trace, number, parent=None, at=(0, 10), *, service="shop", version="a", error=None, flags=LOCAL, **values):
    """`at` is its start and end, in seconds. The key `resource` is for `request` to take out."""
    return {
        "resource": {"service.name": service, "service.version": version},
        "traceId": trace_id(trace),
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "flags": flags,
        "name": "span",
        "startTimeUnixNano": str(round((START + at[0]) * 1000) * 10**6),
        "endTimeUnixNano": str(round((START + at[1]) * 1000) * 10**6),
        "status": {"code": 2, "message": error} if error else {},
        "attributes": attributes(values),
    }


def agent(trace, number=1, parent=None, at=(0, 10), **values):
    return span(trace, number, parent, at, gen_ai__operation__name="invoke_agent", **values)


def chat(trace, number, parent=1, at=(1, 2), model="gpt-4o", tokens=(1000, 100), **values):
    usage = dict(zip(("gen_ai__usage__input_tokens", "gen_ai__usage__output_tokens"), tokens, strict=False))
    return span(
        trace, number, parent, at, gen_ai__operation__name="chat", gen_ai__request__model=model, **usage, **values
    )


def tool(trace, number, name, parent=1, at=(3, 4), **values):
    return span(trace, number, parent, at, gen_ai__operation__name="execute_tool", gen_ai__tool__name=name, **values)


def said(role, text):
    return [{"role": role, "parts": [{"type": "text", "content": text}]}]


def evaluation(name, value=None, label=None, *, trace=None, response=None, at=20):
    fields = {"name": name, "score.value": value, "score.label": label}
    return {
        "resource": {"service.name": "evaluator"},
        "eventName": "gen_ai.evaluation.result",
        "timeUnixNano": str((START + at) * 10**9),
        "traceId": "" if trace is None else trace_id(trace),
        "attributes": attributes(
            {f"gen_ai.evaluation.{key}": each for key, each in fields.items()} | {"gen_ai.response.id": response}
        ),
    }


def signal_of(items):
    return "traces" if "spanId" in items[0] and "eventName" not in items[0] else "logs"


def request(items):
    """As JSON. The items are all spans, or all log records."""
    noun, key = ("Spans", "spans") if signal_of(items) == "traces" else ("Logs", "logRecords")
    groups = {}
    for item in items:
        own = {name: value for name, value in item.items() if name != "resource"}
        groups.setdefault(json.dumps(attributes(item["resource"])), []).append(own)
    resources = [
        {"resource": {"attributes": json.loads(resource)}, f"scope{noun}": [{key: members}]}
        for resource, members in groups.items()
    ]
    return json.dumps({f"resource{noun}": resources}).encode()


def protobuf(items):
    def as_base64(match):
        return f'{match[1]}"{base64.b64encode(bytes.fromhex(match[2])).decode()}"'

    text = re.sub(r'("(?:traceId|spanId|parentSpanId)": )"(\w*)"', as_base64, request(items).decode())
    message = ExportTraceServiceRequest() if signal_of(items) == "traces" else ExportLogsServiceRequest()
    return ParseDict(json.loads(text), message).SerializeToString()


def whole_turn(number):
    """Even numbers are on version a, odd ones on b. Each is a session of its own."""
    common = {"version": "ab"[number % 2]}
    return [
        chat(number, 2, gen_ai__response__id=f"r{number}", **common),
        tool(number, 3, "transfer_to_human" if number % 3 == 0 else "search", **common),
        agent(number, session__id=f"s{number}", gen_ai__input__messages=said("user", f"问题 {number}"), **common),
    ]


def post(service, items, **options):
    headers = {"Content-Type": "application/json"}
    return service.client.post(f"/v1/{signal_of(items)}", content=request(items), headers=headers, **options)
