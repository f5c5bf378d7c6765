"""Logfire gives the OpenAI Agents SDK's spans under plain names, and some models' messages as a list of events."""

from itertools import takewhile

from canaryloop.ingest.traces.conventions.convention import Attributes, Convention
from canaryloop.ingest.traces.conventions.gen_ai import OPERATION
from canaryloop.ingest.traces.conventions.usage_details import spread_usage
from canaryloop.ingest.traces.messages.parts import structured

_INPUT, _OUTPUT = "logfire.input", "logfire.output"


def prepare_logfire(attributes: Attributes) -> None:
    """Give a span the attributes of the GenAI conventions. Its own names are too common to be read on any other."""
    if "logfire.span_type" not in attributes:
        return
    template = str(attributes.get("logfire.msg_template"))
    if template.startswith("OpenAI Agents trace:"):
        attributes[OPERATION] = "invoke_workflow"
        if attributes.get("group_id") != "null":
            attributes.setdefault("gen_ai.conversation.id", attributes.get("group_id"))
    elif template.startswith("Agent run:"):
        attributes[OPERATION] = "invoke_agent"
    elif template.startswith("Function:"):
        attributes |= {OPERATION: "execute_tool", "gen_ai.tool.name": attributes.get("name")}
        attributes |= {_INPUT: attributes.get("input"), _OUTPUT: attributes.get("output")}
    elif "gen_ai.request.model" in attributes:
        _prepare_model(attributes)


def _prepare_model(attributes: Attributes) -> None:
    spread_usage(attributes, structured(attributes.get("usage")))
    if isinstance(events := structured(attributes.get("events")), list):
        replies = list(takewhile(_is_reply, reversed(events)))
        attributes |= {_INPUT: events, _OUTPUT: replies[::-1]}
    else:
        attributes[_INPUT] = attributes.get("input") or attributes.get("request_data")
        attributes[_OUTPUT] = attributes.get("output") or attributes.get("response_data")


def _is_reply(event: object) -> bool:
    return isinstance(event, dict) and ("message" in event or event.get("role") == "assistant")


LOGFIRE = Convention(
    {"input": (_INPUT,), "output": (_OUTPUT,), "tool_args": (_INPUT,), "tool_result": (_OUTPUT,)},
    # This gives no kind. It is all that the root of the OpenAI Agents SDK can be known by.
    {"group_id": {}},
    prepare_logfire,
    marks=("group_id", "handoffs", "mcp_data", "events", "request_data"),
)
