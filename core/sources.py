"""The routes by which events and traces arrive, each declared once with the words that messages use for it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Route = Literal["events", "client", "opentelemetry", "langfuse", "langsmith", "browser", "kafka"]


@dataclass(frozen=True)
class Source:
    """A route's name, and what someone who sends by it needs to be told."""

    title: str
    origin: str
    """Completes "Events were refused ..."."""
    where_reasons_are: str = ""
    where_token_goes: str = ""
    sends_traces: bool = False
    fixes: Mapping[tuple[str, str], str] = field(default_factory=dict)
    """By a refusal's code and field, the advice that replaces the general one. Braces are doubled."""


_OTLP_BODY = "Export OTLP over HTTP, as protobuf or JSON, plain or gzipped."

SOURCES: dict[Route, Source] = {
    "events": Source(
        "events",
        "at /v1/events",
        "The reply to the request has each reason.",
        "in the header `Authorization: Bearer SECRET`, or for `import` in CANARYLOOP_TOKEN",
    ),
    "client": Source(
        "the client",
        "from the client",
        "The logger canaryloop_client has each reason.",
        "in CANARYLOOP_TOKEN",
        fixes={("missing_field", "version"): "Give the client its version: `Client(agent, version=...)`."},
    ),
    "opentelemetry": Source(
        "OpenTelemetry",
        "over OTLP",
        "The reply to the exporter has the first reasons.",
        "in `OTEL_EXPORTER_OTLP_HEADERS=Authorization=Bearer%20SECRET`",
        sends_traces=True,
        fixes={
            ("unreadable_body", ""): _OTLP_BODY,
            ("unreadable", ""): f"{_OTLP_BODY} In JSON, ids are hex.",
            ("large_body", ""): "Lower OTEL_BSP_MAX_EXPORT_BATCH_SIZE, or raise the setting buffer_bytes.",
            ("invalid_value", "time"): "Give times in nanoseconds since 1970, and no end before its start.",
            ("missing_field", "name"): "Give each evaluation gen_ai.evaluation.name.",
            ("missing_field", "trace_id"): "Emit an evaluation within its trace, or with gen_ai.response.id.",
            ("invalid_value", "value"): "Give gen_ai.evaluation.score.value as a finite number.",
        },
    ),
    "langfuse": Source(
        "Langfuse",
        "from the Langfuse SDK",
        "The reply to the SDK has the first reasons.",
        "in LANGFUSE_SECRET_KEY",
        sends_traces=True,
        fixes={
            ("unreadable_body", ""): "Use version 4 or later of the Python SDK.",
            ("large_body", ""): "Lower LANGFUSE_FLUSH_AT, or raise the setting buffer_bytes.",
        },
    ),
    "langsmith": Source(
        "LangSmith",
        "from the LangSmith SDK",
        "The SDK logs the first reasons.",
        "in LANGSMITH_API_KEY",
        sends_traces=True,
    ),
    "browser": Source(
        "browsers",
        "from browsers",
        "The script tells `onError` each reason.",
        fixes={
            ("unknown_kind", "kind"): "Grant the signal in the token: `browser_token(..., signals=[...])`.",
            ("unreadable_body", ""): 'Use the script, or send {{"token": "...", "events": [...]}}.',
            ("large_body", ""): "Use the script, or send at most 64 KiB at once.",
            ("too_fast", ""): "Limit each user at your proxy, or raise browser_requests_per_second.",
            ("invalid_value", ""): "Send only `kind`, `turn_id`, `text`, and `time` or `age_ms`.",
        },
    ),
    "kafka": Source("Kafka", "on Kafka"),
}
