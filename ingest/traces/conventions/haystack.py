"""Haystack's own tracer gives each input and output as JSON, with a model's name and usage inside its reply."""

from canaryloop.ingest.traces.conventions.convention import ANY_VALUE, Attributes, Convention
from canaryloop.ingest.traces.conventions.usage_details import spread_usage
from canaryloop.ingest.traces.messages.parts import structured

_STEP, _COMPONENT = "haystack.agent.step.", "haystack.component."
_TYPE, _ROLE = _COMPONENT + "type", "haystack.role"
_OUTPUTS = (_STEP + "llm.output", _COMPONENT + "output")
_ROLES = {"Generator": "model", "Retriever": "retrieval"}


def prepare_haystack(attributes: Attributes) -> None:
    """Tell a component's kind from its class, and take the model, the usage and the documents out of its output."""
    name = str(attributes.get(_TYPE))
    attributes[_ROLE] = next((role for ending, role in _ROLES.items() if name.endswith(ending)), "step")
    made = structured(attributes.get(_OUTPUTS[0]) or attributes.get(_OUTPUTS[1]))
    if not isinstance(made, dict):
        return
    if attributes[_ROLE] == "retrieval":
        attributes["haystack.evidence"] = made.get("documents")
    if not (isinstance(replies := made.get("replies"), list) and replies):
        return
    attributes["haystack.replies"] = {"messages": replies}
    # A chat generator's reply holds its metadata. A plain generator lists it beside the replies.
    meta = replies[0].get("meta") if isinstance(replies[0], dict) else made.get("meta")
    meta = meta[0] if isinstance(meta, list) and meta else meta
    if isinstance(meta, dict) and (_TYPE not in attributes or attributes[_ROLE] == "model"):
        attributes["haystack.model"] = meta.get("model")
        spread_usage(attributes, meta.get("usage"))


HAYSTACK = Convention(
    {
        "input": ("haystack.agent.input", _STEP + "llm.input", _COMPONENT + "input"),
        "output": ("haystack.agent.output", "haystack.replies"),
        "evidence": ("haystack.evidence",),
        "tool_name": ("haystack.tool.name",),
        "tool_args": (_STEP + "tool.input",),
        "tool_result": (_STEP + "tool.output",),
        "error": ("haystack.tool.error",),
        "model": ("haystack.model",),
    },
    {
        "haystack.agent.max_steps": {ANY_VALUE: "agent"},
        "haystack.pipeline.max_runs_per_component": {ANY_VALUE: "step"},
        "haystack.tool.name": {ANY_VALUE: "tool"},
        _STEP + "llm.input": {ANY_VALUE: "model"},
        _ROLE: {"model": "model", "retrieval": "retrieval", "step": "step"},
        _TYPE: {},
    },
    prepare_haystack,
    marks=(_TYPE, _OUTPUTS[0]),
)
