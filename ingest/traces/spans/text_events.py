"""Converts texts that come as span events or log records to the attributes of the GenAI conventions."""

from collections.abc import Iterable
from typing import Any

from canaryloop.ingest.traces.conventions.convention import Attributes
from canaryloop.ingest.traces.messages.parts import structured

DETAILS_EVENT = "gen_ai.client.inference.operation.details"

_INPUT, _OUTPUT = "gen_ai.input.messages", "gen_ai.output.messages"
# Google ADK writes this for every message unless it is told to capture content.
_ELIDED = "<elided>"
_CHOICE = "gen_ai.choice"
_MESSAGES = {f"gen_ai.{role}.message": role for role in ("user", "assistant", "tool")}
_WHOLE = {
    "gen_ai.content.prompt": ("gen_ai.prompt", _INPUT),
    "gen_ai.content.completion": ("gen_ai.completion", _OUTPUT),
}
TEXT_EVENTS = frozenset((DETAILS_EVENT, _CHOICE, *_MESSAGES, *_WHOLE))

# An event's name, its attributes, and its body if it is a log record.
TextEvent = tuple[str, Attributes, object]


def read_text_events(events: Iterable[TextEvent], *, of_tool: bool = False) -> Attributes:
    """Return the attributes that a span's events stand for. The events are in the order in which they happened."""
    found: Attributes = {}
    messages: Attributes = {}
    for name, attributes, body in events:
        fields = _fields(attributes, body)
        if "user.id" in fields:
            found["user.id"] = fields["user.id"]
        if fields.get("content") == _ELIDED:
            continue
        if name == DETAILS_EVENT:
            found |= fields
        elif name in _WHOLE:
            key, target = _WHOLE[name]
            found[target] = fields.get(key) or fields.get("content") or body
        elif of_tool and name == _CHOICE:
            found["gen_ai.tool.call.result"] = fields.get("message")
        elif of_tool:
            found["gen_ai.tool.call.arguments"] = fields.get("content")
        elif name != _CHOICE:
            message = fields | {"role": _MESSAGES[name], "tool_call_id": fields.get("tool_call_id") or fields.get("id")}
            messages.setdefault(_INPUT, []).append(message)
        elif not fields.get("index"):
            messages.setdefault(_OUTPUT, []).append(_choice(fields))
    return messages | found


def _fields(attributes: Attributes, body: object) -> Attributes:
    """Return an event's fields, which are its attributes, its body, or JSON in the attribute gen_ai.event.content."""
    given = body or attributes.get("gen_ai.event.content")
    if isinstance(fields := structured(given), dict):
        return attributes | fields
    return {"content": given} | attributes if given else attributes


def _choice(fields: Attributes) -> dict[str, Any]:
    message = fields.get("message")
    if isinstance(parsed := structured(message), dict) and (parsed is message or parsed.get("role") == "assistant"):
        return fields | parsed | {"role": "assistant"}
    return fields | {"role": "assistant", "content": message or fields.get("content")}
