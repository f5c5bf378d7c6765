"""The Vercel AI SDK. Version 6 and version 7's legacy spans have names of their own, and version 7 adds to GenAI's."""

from canaryloop.ingest.traces.conventions.convention import Attributes, Convention
from canaryloop.ingest.traces.conventions.gen_ai import OPERATION
from canaryloop.ingest.traces.messages.parts import structured
from canaryloop.settings.otlp import SpanKind

_RUNS = ("ai.generateText", "ai.generateObject", "ai.streamText", "ai.streamObject")
_KINDS: dict[str, SpanKind] = {
    **dict.fromkeys(_RUNS, "agent"),
    **{run + (".doStream" if "stream" in run else ".doGenerate"): "model" for run in _RUNS},
    **dict.fromkeys(("ai.embed", "ai.embed.doEmbed", "ai.embedMany", "ai.embedMany.doEmbed"), "embedding"),
    **dict.fromkeys(("ai.rerank", "ai.rerank.doRerank"), "retrieval"),
    "ai.toolCall": "tool",
}
# What the model is told of a call with wrong arguments or an unknown name. Such a call gets no span.
REFUSED_CALL = ("AI_InvalidToolInputError", "AI_NoSuchToolError", "Invalid input for tool", "Model tried to call")
_RESULTS = ("ai.toolCall.result", "gen_ai.tool.call.result")
_ENDINGS = ("ai.response.finishReason", "gen_ai.response.finish_reasons", "ai.response.text", "ai.response.object")


def _context(*keys: str) -> tuple[str, ...]:
    """Return the attributes for keys of version 6's `metadata` and version 7's `runtimeContext`."""
    return tuple(prefix + key for key in keys for prefix in ("ai.telemetry.metadata.", "ai.settings.context."))


_SESSIONS = _context("sessionId", "session_id", "conversationId", "threadId", "chatId")
_USERS = _context("userId", "user_id")


def prepare_vercel(attributes: Attributes) -> None:
    """Add the reply as one message and a stream's failure as an error, and take the quotes off a tool's text."""
    said = attributes.get("ai.response.text") or attributes.get("ai.response.object")
    if (calls := attributes.get("ai.response.toolCalls")) or said:
        attributes["ai.reply"] = {"role": "assistant", "content": said, "tool_calls": calls}
    for key in attributes.keys() & _RESULTS:
        if isinstance(text := structured(attributes[key]), str):
            attributes[key] = text
    if error := _unmarked_failure(attributes):
        attributes["ai.error"] = error


def _unmarked_failure(attributes: Attributes) -> str:
    """Return why a stream failed. Its status tells of no abort, and in version 6 of no error among its parts."""
    reason = attributes.get("ai.response.finishReason")
    if reason == "error":
        return "The model's stream ended in an error"
    if attributes.get("ai.operationId") not in _RUNS and attributes.get(OPERATION) != "invoke_agent":
        return ""
    if attributes.get("ai.operationId") == "ai.streamObject" and _has_usage_alone(attributes):
        # Version 6 gives it no finish reason. The provider's metadata shows that outputs are recorded.
        return "The stream gave no valid object" if "ai.response.providerMetadata" in attributes else ""
    stopped_after_tools = (
        reason == "other" and "ai.response.toolCalls" in attributes and "ai.usage.outputTokens" not in attributes
    )
    return "The call was aborted or broke off" if stopped_after_tools or attributes.keys().isdisjoint(_ENDINGS) else ""


def _has_usage_alone(attributes: Attributes) -> bool:
    return "ai.usage.outputTokens" in attributes and attributes.keys().isdisjoint(_ENDINGS)


VERCEL = Convention(
    {
        "agent": ("ai.telemetry.functionId",),
        "version": _context("agentVersion", "agent_version"),
        "session_id": _SESSIONS,
        "user_id": _USERS,
        "scenario": _context("scenario"),
        "user_role": _context("userRole", "user_role"),
        "input": ("ai.prompt.messages", "ai.prompt"),
        "output": ("ai.reply",),
        "tool_name": ("ai.toolCall.name",),
        "tool_call_id": ("ai.toolCall.id",),
        "tool_args": ("ai.toolCall.args",),
        "tool_result": ("ai.toolCall.result",),
        "error": ("ai.error",),
        "model": ("ai.response.model", "ai.model.id"),
        "provider": ("ai.model.provider",),
        "response_id": ("ai.response.id",),
        "input_tokens": ("ai.usage.inputTokens", "ai.usage.promptTokens", "ai.usage.tokens"),
        "cached_input_tokens": ("ai.usage.inputTokenDetails.cacheReadTokens", "ai.usage.cachedInputTokens"),
        "cache_write_tokens": ("ai.usage.inputTokenDetails.cacheWriteTokens",),
        "output_tokens": ("ai.usage.outputTokens", "ai.usage.completionTokens"),
        "reasoning_tokens": ("ai.usage.outputTokenDetails.reasoningTokens", "ai.usage.reasoningTokens"),
        "total_tokens": ("ai.usage.totalTokens",),
    },
    # Only the first gives a kind. The others mark version 7's GenAI spans, which need preparing too.
    {"ai.operationId": _KINDS} | {key: {} for key in ("gen_ai.execute_tool.duration", *_SESSIONS, *_USERS)},
    prepare_vercel,
    rank=70,
)
