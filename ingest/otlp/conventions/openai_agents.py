"""The OpenAI Agents SDK, under OpenInference, reports a handoff between two agents as a tool without a name."""

from canaryloop.ingest.otlp.conventions.convention import SPAN_NAME, Attributes, Convention

_KIND = "openinference.span.kind"


def prepare_handoff(attributes: Attributes) -> None:
    """Make a handoff a step. The model's messages already hold that call, under the name that the model used."""
    if attributes[_KIND] == "TOOL" and "tool.name" not in attributes:
        name = attributes.get(SPAN_NAME, "")
        if name == "handoff" or name.startswith("handoff to "):
            attributes[_KIND] = "CHAIN"


OPENAI_AGENTS = Convention({}, prepare=prepare_handoff, marks=(_KIND,))
