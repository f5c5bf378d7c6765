"""Mozilla's any-agent has one attribute for what a model or a tool gave back."""

from canaryloop.ingest.traces.conventions.convention import Attributes, Convention
from canaryloop.ingest.traces.conventions.gen_ai import OPERATION
from canaryloop.ingest.traces.messages.parts import structured

_OUTPUT = "gen_ai.output"


def prepare_any_agent(attributes: Attributes) -> None:
    """Drop a model's requests for tools, which are no answer. Each tool has a span of its own."""
    made = structured(attributes[_OUTPUT])
    if isinstance(made, list) and all(isinstance(each, dict) and "tool.name" in each for each in made):
        del attributes[_OUTPUT]
    elif attributes.get(OPERATION) == "call_llm":
        attributes[_OUTPUT] = {"answer": attributes[_OUTPUT]}


ANY_AGENT = Convention(
    {"output": (_OUTPUT,), "tool_args": ("gen_ai.tool.args",), "tool_result": (_OUTPUT,)},
    {OPERATION: {"call_llm": "model"}},
    prepare_any_agent,
    marks=(_OUTPUT,),
)
