"""Genkit gives each action's input and output as JSON, with a model's usage inside its output."""

from canaryloop.ingest.traces.conventions.convention import ANY_VALUE, Attributes, Convention
from canaryloop.ingest.traces.conventions.functions import question_of
from canaryloop.ingest.traces.conventions.usage_details import spread_usage
from canaryloop.ingest.traces.messages.parts import structured

_METADATA = "genkit:metadata:"
_SUBTYPE, _NAME, _INPUT, _OUTPUT = _METADATA + "subtype", "genkit:name", "genkit:input", "genkit:output"
_USAGE = "genkit:usage:"


def prepare_genkit(attributes: Attributes) -> None:
    """Find a flow's question, unquote a tool's result, and give a model its name, its provider and its usage."""
    subtype, made = attributes[_SUBTYPE], structured(attributes.get(_OUTPUT))
    if subtype == "tool":
        attributes[_OUTPUT] = made
    elif subtype == "retriever" and isinstance(made, dict):
        attributes["genkit:evidence"] = made.get("documents")
    elif subtype == "flow" and isinstance(given := structured(attributes.get(_INPUT)), dict):
        named = {name: value for name, value in given.items() if not name.endswith("Id")}
        attributes[_INPUT] = question_of({"args": [], "kwargs": named})
    elif subtype == "model":
        plugin, _, model = str(attributes.get(_NAME, "")).partition("/")
        attributes |= {"genkit:model": model or plugin, "genkit:provider": plugin if model else None}
        if isinstance(made, dict):
            if isinstance(usage := made.get("usage"), dict):
                attributes |= {_USAGE + name: count for name, count in usage.items()}
            # The plugin for OpenAI's protocol leaves the cached tokens out of Genkit's own usage.
            raw = made["raw"].get("usage") if isinstance(made.get("raw"), dict) else None
            if isinstance(raw, dict) and "prompt_tokens" in raw:
                spread_usage(attributes, raw)


GENKIT = Convention(
    {
        "session_id": (_METADATA + "sessionId", "genkit:sessionId"),
        "user_id": (_METADATA + "userId",),
        "input": (_INPUT,),
        "output": (_OUTPUT,),
        "evidence": ("genkit:evidence",),
        "tool_args": (_INPUT,),
        "tool_result": (_OUTPUT,),
        "model": ("genkit:model",),
        "provider": ("genkit:provider",),
        "input_tokens": (_USAGE + "inputTokens",),
        "cached_input_tokens": (_USAGE + "cachedContentTokens",),
        "output_tokens": (_USAGE + "outputTokens",),
        "reasoning_tokens": (_USAGE + "thoughtsTokens",),
        "total_tokens": (_USAGE + "totalTokens",),
    },
    {
        _SUBTYPE: {
            "flow": "agent",
            "model": "model",
            "embedder": "embedding",
            "tool": "tool",
            "retriever": "retrieval",
            "evaluator": "evaluator",
        },
        "genkit:type": {ANY_VALUE: "step"},
    },
    prepare_genkit,
    marks=(_SUBTYPE,),
)
