"""OpenTelemetry's conventions for generative AI."""

from canaryloop.ingest.otlp.conventions.convention import ANY_VALUE, Convention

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
        "response_id": ("gen_ai.response.id",),
        "input_tokens": ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"),
        "cached_input_tokens": ("gen_ai.usage.cache_read.input_tokens",),
        "output_tokens": ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
    },
    {
        "gen_ai.operation.name": {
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
)
