"""Dify names its spans' kinds, session and user as Alibaba Cloud does. Its texts are under OpenInference's names."""

from canaryloop.ingest.otlp.conventions.convention import ANY_VALUE, Convention

DIFY = Convention(
    {"session_id": ("gen_ai.session.id",), "user_id": ("gen_ai.user.id",), "evidence": ("retrieval.document",)},
    {
        "gen_ai.span.kind": {
            "AGENT": "agent",
            "LLM": "model",
            "EMBEDDING": "embedding",
            "TOOL": "tool",
            "RETRIEVER": "retrieval",
            "EVALUATOR": "evaluator",
            ANY_VALUE: "step",
        }
    },
)
