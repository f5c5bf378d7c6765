"""Strands Agents follows the GenAI conventions, with its texts in span events. A few of its values would mislead."""

from canaryloop.ingest.traces.conventions.convention import Attributes, Convention
from canaryloop.ingest.traces.conventions.gen_ai import OPERATION
from canaryloop.ingest.traces.messages.chat import read_output

_ITSELF = "strands-agents"
_REDACTED = "[REDACTED]"
_INPUT, _OUTPUT = "gen_ai.input.messages", "gen_ai.output.messages"


def prepare_strands(attributes: Attributes) -> None:
    """Remove its own name as the provider, redacted texts, the usage of other turns, and an added line end."""
    for key in ("gen_ai.system", "gen_ai.provider.name"):
        if attributes.get(key) == _ITSELF:
            del attributes[key]
    # Taken for text, the same mark in each turn would make every question a re-ask and every call a repeat.
    for key in (_INPUT, _OUTPUT, "gen_ai.tool.call.arguments", "gen_ai.tool.call.result"):
        if attributes.get(key) == _REDACTED:
            del attributes[key]
    for key in (_INPUT, _OUTPUT):
        if isinstance(messages := attributes.get(key), list):
            attributes[key] = [each for each in messages if isinstance(each, dict) and each.get("content") != _REDACTED]
    if attributes.get(OPERATION) == "invoke_agent":
        attributes[_OUTPUT] = {"answer": read_output(attributes.get(_OUTPUT))[0].removesuffix("\n")}
        # An agent's usage is that of all its turns so far.
        for key in [key for key in attributes if key.startswith("gen_ai.usage.")]:
            del attributes[key]


STRANDS = Convention(
    {},
    {OPERATION: {"invoke_swarm": "agent", "invoke_graph": "agent"}},
    prepare_strands,
    marks=("gen_ai.event.start_time",),
    rank=50,
)
