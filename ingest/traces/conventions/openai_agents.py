"""The OpenAI Agents SDK, under OpenInference, reports a handoff between two agents as a tool without a name."""

from canaryloop.ingest.traces.conventions.convention import SPAN_NAME, Attributes, Convention
from canaryloop.ingest.traces.conventions.openinference import KIND, OUTPUT


def prepare_handoff(attributes: Attributes) -> None:
    """Make a handoff a step. The model's messages already hold that call, under the name that the model used."""
    if attributes[KIND] == "TOOL" and "tool.name" not in attributes:
        name = attributes.get(SPAN_NAME, "")
        # An application's own tool of this name has a result.
        if (name == "handoff" and OUTPUT not in attributes) or name.startswith("handoff to "):
            attributes[KIND] = "CHAIN"


OPENAI_AGENTS = Convention({}, prepare=prepare_handoff, marks=(KIND,), rank=90)
