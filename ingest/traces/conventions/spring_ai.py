"""Spring AI follows the GenAI conventions for a model's call, and has names of its own for the rest."""

from canaryloop.ingest.traces.conventions.convention import Convention
from canaryloop.ingest.traces.conventions.gen_ai import OPERATION

SPRING_AI = Convention(
    {
        "session_id": ("spring.ai.chat.client.conversation.id",),
        "tool_name": ("spring.ai.tool.definition.name",),
        "tool_call_id": ("spring.ai.tool.call.id",),
        "tool_args": ("spring.ai.tool.call.arguments",),
        "tool_result": ("spring.ai.tool.call.result",),
    },
    {
        "spring.ai.kind": {"chat_client": "agent", "advisor": "step", "tool_call": "tool", "vector_store": "retrieval"},
        OPERATION: {"embedding": "embedding"},
    },
)
