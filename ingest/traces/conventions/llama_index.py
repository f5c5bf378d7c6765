"""LlamaIndex, under OpenInference, reports its own objects where the texts should be."""

from canaryloop.ingest.traces.conventions.convention import SPAN_NAME, Attributes, Convention
from canaryloop.ingest.traces.conventions.functions import tool_arguments_of
from canaryloop.ingest.traces.conventions.openinference import INPUT, KIND, OUTPUT
from canaryloop.ingest.traces.messages.parts import structured


def prepare_llama_index(attributes: Attributes) -> None:
    """Unwrap a tool's call, and drop what only looks like an answer or a model's call."""
    name = attributes.get(SPAN_NAME, "")
    if name.endswith("._prepare_chat_with_tools"):
        # Taken for a call without usage, it would make every turn's cost unknown.
        attributes[KIND] = "CHAIN"
    elif name.endswith(("Tool.call", "Tool.acall", "Tool.__call__")):
        if isinstance(given := structured(attributes.get(INPUT)), dict) and given.keys() <= {"args", "kwargs"}:
            attributes[INPUT] = tool_arguments_of({"args": [], "kwargs": {}} | given)
        if isinstance(made := structured(attributes.get(OUTPUT)), dict) and "raw_output" in made:
            attributes[OUTPUT] = made["raw_output"]
    elif name.endswith(".run") and str(attributes.get(OUTPUT)).startswith("StopEvent("):
        del attributes[OUTPUT]


LLAMA_INDEX = Convention({}, prepare=prepare_llama_index, marks=(KIND,))
