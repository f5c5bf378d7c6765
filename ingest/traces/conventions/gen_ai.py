"""OpenTelemetry's conventions for generative AI."""

from typing import Any

from canaryloop.ingest.traces.conventions.convention import ANY_VALUE, Attributes, Convention
from canaryloop.settings.otlp import SpanField, SpanKind

OPERATION = "gen_ai.operation.name"


def kind_of_unnamed_call(attributes: Attributes, fields: dict[SpanField, Any], failed: bool) -> SpanKind | None:
    """Return the kind of a span that no convention has given one, if it is a call of a model all the same.

    A call that fails has no usage to be known by, and neither has many a stream. Both must count, or the error rate
    would be that of the other calls alone.
    """
    operation = attributes.get(OPERATION)
    if "model" not in fields:
        return "model" if failed and not operation and "provider" in fields else None
    says_more = not operation and not fields.keys().isdisjoint(("provider", "input", "output", "response_id"))
    if operation == "create_agent" or not (failed or says_more):
        return None
    return "embedding" if "embed" in f"{fields['model']} {operation}".lower() else "model"


GEN_AI = Convention(
    {
        "agent": ("gen_ai.agent.name",),
        "version": ("gen_ai.agent.version",),
        "session_id": ("gen_ai.conversation.id",),
        "input": ("gen_ai.input.messages",),
        "output": ("gen_ai.output.messages",),
        "evidence": ("gen_ai.retrieval.documents",),
        "tool_name": ("gen_ai.tool.name",),
        "tool_call_id": ("gen_ai.tool.call.id",),
        "tool_args": ("gen_ai.tool.call.arguments",),
        "tool_result": ("gen_ai.tool.call.result",),
        "model": ("gen_ai.response.model", "gen_ai.request.model"),
        "provider": ("gen_ai.provider.name", "gen_ai.system"),
        "response_id": ("gen_ai.response.id",),
        "input_tokens": ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"),
        "cached_input_tokens": ("gen_ai.usage.cache_read.input_tokens",),
        "output_tokens": ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
    },
    {
        OPERATION: {
            "invoke_agent": "agent",
            "invoke_workflow": "agent",
            "chat": "model",
            "text_completion": "model",
            "generate_content": "model",
            "embeddings": "embedding",
            "execute_tool": "tool",
            "retrieval": "retrieval",
        },
        # Some instrumentations name no operation.
        "gen_ai.tool.name": {ANY_VALUE: "tool"},
        "gen_ai.usage.output_tokens": {ANY_VALUE: "model"},
        "gen_ai.usage.completion_tokens": {ANY_VALUE: "model"},
    },
    rank=10,
)
