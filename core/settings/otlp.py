"""The settings for OpenTelemetry's spans, which `Settings` inherits."""

from typing import Literal

from pydantic import BaseModel, Field, NonNegativeFloat

SpanField = Literal[
    "agent",
    "service",
    "version",
    "service_version",
    "session_id",
    "user_id",
    "scenario",
    "user_role",
    "environment",
    "trace_url",
    "offline",
    "as_root",
    "input",
    "output",
    "sql",
    "evidence",
    "tool_name",
    "tool_call_id",
    "tool_args",
    "tool_result",
    "tool_sql",
    "error",
    "model",
    "provider",
    "response_id",
    "input_tokens",
    "cached_input_tokens",
    "cache_write_tokens",
    "output_tokens",
    "reasoning_tokens",
    "total_tokens",
    "cost_usd",
]
SpanKind = Literal["agent", "step", "model", "embedding", "tool", "retrieval", "evaluator"]


class OtlpSettings(BaseModel):
    otlp_names: dict[SpanField, tuple[str, ...]] = Field(
        {}, description="For each field, attributes to read before the usual ones."
    )
    otlp_kinds: dict[str, dict[str, SpanKind]] = Field(
        {}, description="For an attribute and its value, or `*` for any, the kind of span that it marks."
    )
    otlp_wait_seconds: NonNegativeFloat = Field(
        120, description="How long a trace without its root must have had no new span before it becomes a turn."
    )
