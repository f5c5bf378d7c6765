"""Hugging Face's smolagents, under OpenInference, gives the question and a tool's arguments among other parameters."""

from canaryloop.ingest.traces.conventions.convention import Attributes, Convention
from canaryloop.ingest.traces.conventions.functions import tool_arguments_of
from canaryloop.ingest.traces.conventions.openinference import INPUT
from canaryloop.ingest.traces.messages.parts import structured

_RUN = "smolagents.max_steps"


def prepare_smolagents(attributes: Attributes) -> None:
    """Take a run's task, or a tool's arguments, out of the parameters."""
    text = attributes.get(INPUT)
    if _RUN in attributes:
        if isinstance(given := structured(text), dict):
            attributes[INPUT] = {"question": given.get("task")}
    elif isinstance(text, str) and '"sanitize_inputs_outputs"' in text:
        given = structured(text)
        if isinstance(given, dict) and given.keys() == {"args", "kwargs", "sanitize_inputs_outputs"}:
            attributes[INPUT] = tool_arguments_of(given)


SMOLAGENTS = Convention({}, prepare=prepare_smolagents, marks=(_RUN, "tool.parameters"))
