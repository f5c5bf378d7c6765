"""What the doctor's tests send."""

import time

FULL = {
    "latency_ms": 800,
    "cost_usd": 0.01,
    "error": False,
    "question": "上个月的销售额？",
    "answer": "共 120 万元。",
    "tools": [],
}
HOSTILE = "<img src=x onerror=alert(1)>`[red]\x1b[2J销售/助手&" + "w" * 90


def span(number, attributes=None, **fields):
    now = time.time_ns()
    return {
        "traceId": f"{number:032x}",
        "spanId": f"{number:016x}",
        "startTimeUnixNano": str(now - 10**9),
        "endTimeUnixNano": str(now),
        "attributes": _pairs({"gen_ai.operation.name": "invoke_agent"} | (attributes or {})),
    } | fields


def export(*spans, **service):
    resource = {"attributes": _pairs({f"service.{key}": value for key, value in service.items()})}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]}


def event(type_name, agent, **fields):
    return {"type": type_name, "agent": agent, "session_id": "s1", "time": time.time()} | fields


def healthy(agent, version="v1"):
    return [
        event("turn", agent, version=version, turn_id="1", user_id="u1", **FULL),
        event("outcome", agent, completed=True),
        event("signal", agent, kind="handoff"),
    ]


def _pairs(attributes):
    types = {str: "stringValue", int: "intValue", float: "doubleValue"}
    return [{"key": key, "value": {types[type(each)]: each}} for key, each in attributes.items() if each is not None]
