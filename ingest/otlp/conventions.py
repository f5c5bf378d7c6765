"""Which attributes mean what. A further convention is one more entry of CONVENTIONS."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, get_args

from canaryloop.ingest.langfuse import observations
from canaryloop.ingest.otlp.openinference import gather_openinference
from canaryloop.settings.otlp import OtlpSettings, SpanField, SpanKind

Attributes = dict[str, Any]

ANY_VALUE = "*"
OWN_ATTRIBUTES = "canaryloop.attributes."
# A span of no kind is kept for these, since it may be the only one of its trace to have them.
_WORTH_KEEPING: tuple[SpanField, ...] = (
    "agent", "version", "session_id", "user_id", "scenario", "user_role", "trace_url", "offline", "sql", "evidence"
)  # fmt: skip


@dataclass(frozen=True)
class Convention:
    """Of a field's `names`, the first that a span or its resource has is read. `kinds` is as the setting otlp_kinds.

    `prepare` is for what a name cannot say. It gets the attributes of each span that has one of those in `kinds`,
    and adds or replaces attributes that `names` lists. A ValueError, with a sentence, refuses the span.
    """

    names: Mapping[SpanField, tuple[str, ...]]
    kinds: Mapping[str, Mapping[str, SpanKind]] = field(default_factory=dict)
    prepare: Callable[[Attributes], None] | None = None


OWN = Convention(
    {name: (f"canaryloop.{name}",) for name in (*_WORTH_KEEPING, "cost_usd")}
    | {
        "input": ("canaryloop.question",),
        "output": ("canaryloop.answer",),
        "environment": (OWN_ATTRIBUTES + "environment",),
    },
    {"canaryloop.question": {ANY_VALUE: "agent"}},
)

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

OPENINFERENCE = Convention(
    {
        "agent": ("agent.name",),
        "version": ("metadata.agent_version",),
        "user_id": ("metadata.user_id",),
        "scenario": ("metadata.scenario",),
        "user_role": ("metadata.user_role",),
        "input": ("llm.input_messages", "input.value"),
        "output": ("llm.output_messages", "output.value"),
        "evidence": ("retrieval.documents",),
        "tool_name": ("tool.name",),
        "tool_call_id": ("tool.id",),
        "tool_args": ("input.value",),
        "tool_result": ("output.value",),
        "model": ("llm.response.model_name", "llm.model_name", "llm.request.model_name", "embedding.model_name"),
        "input_tokens": ("llm.token_count.prompt",),
        "cached_input_tokens": ("llm.token_count.prompt_details.cache_read",),
        "output_tokens": ("llm.token_count.completion",),
        "cost_usd": ("llm.cost.total",),
    },
    {
        "openinference.span.kind": {
            "AGENT": "agent",
            "LLM": "model",
            "EMBEDDING": "embedding",
            "TOOL": "tool",
            "RETRIEVER": "retrieval",
            "EVALUATOR": "evaluator",
            ANY_VALUE: "step",
        }
    },
    gather_openinference,
)

LANGFUSE = Convention(
    {
        "agent": ("metadata.agent", "langfuse.trace.name"),
        "version": ("metadata.agent_version", "langfuse.version"),
        "service_version": ("langfuse.release",),
        "session_id": ("langfuse.session.id",),
        "user_id": ("langfuse.user.id",),
        "environment": (observations.ENVIRONMENT,),
        "offline": ("langfuse.offline", "langfuse.experiment.id", "langfuse.experiment.item.id"),
        "as_root": ("langfuse.internal.is_app_root", "langfuse.internal.as_root"),
        "input": (observations.INPUT, "langfuse.trace.input"),
        "output": (observations.OUTPUT, "langfuse.trace.output"),
        "evidence": ("langfuse.evidence",),
        "tool_args": (observations.INPUT,),
        "tool_result": (observations.OUTPUT,),
        "error": ("langfuse.error",),
        "model": ("langfuse.observation.model.name",),
        "input_tokens": ("langfuse.tokens.input",),
        "cached_input_tokens": ("langfuse.tokens.cached",),
        "output_tokens": ("langfuse.tokens.output",),
        "cost_usd": ("langfuse.cost",),
    },
    {
        observations.TYPE: {
            "agent": "agent",
            "generation": "model",
            "embedding": "embedding",
            "tool": "tool",
            "retriever": "retrieval",
            "evaluator": "evaluator",
            "span": "step",
            "chain": "step",
            "guardrail": "step",
        },
        # These give no kind. The SDK puts them on other instrumentations' spans too, which then need preparing.
        observations.ENVIRONMENT: {},
        **{observations.TRACE_METADATA + key: {} for key in ("agent", "agent_version", "scenario", "user_role")},
    },
    observations.gather_langfuse,
)

GENERAL = Convention(
    {
        "service": ("service.name",),
        "service_version": ("service.version",),
        "session_id": ("session.id",),
        "user_id": ("user.id", "enduser.id"),
        "user_role": ("user.roles", "enduser.role"),
        "environment": ("deployment.environment.name", "deployment.environment"),
        "tool_sql": ("db.query.text", "db.statement"),
        "error": ("error.type",),
    }
)

CONVENTIONS = (OWN, GEN_AI, OPENINFERENCE, LANGFUSE, GENERAL)


class Names:
    """The conventions and the settings as one table. The settings come first, then the conventions in their order."""

    def __init__(self, settings: OtlpSettings) -> None:
        conventions = (Convention(settings.otlp_names, settings.otlp_kinds), *CONVENTIONS)
        self._fields: dict[str, list[tuple[SpanField, int]]] = {}
        for name in get_args(SpanField):
            for rank, key in enumerate(key for each in conventions for key in each.names.get(name, ())):
                self._fields.setdefault(key, []).append((name, rank))
        self.environments = tuple(key for each in conventions for key in each.names.get("environment", ()))
        """The attributes that name an environment, in their order."""
        kinds = [(key, values) for each in conventions for key, values in each.kinds.items()]
        self._kinds = [(key, {value.lower(): kind for value, kind in values.items()}) for key, values in kinds]
        self._hooks = [(each.kinds.keys(), each.prepare) for each in conventions if each.prepare]
        self.worth_reading = frozenset(key for key, _ in kinds).union(
            *(each.names.get(name, ()) for each in conventions for name in _WORTH_KEEPING)
        )
        """A span with none of these attributes has nothing to do with an agent."""

    def prepare(self, attributes: Attributes) -> None:
        for keys, prepare in self._hooks:
            if not keys.isdisjoint(attributes):
                prepare(attributes)

    def kind(self, attributes: Attributes) -> SpanKind | None:
        for key, kinds in self._kinds:
            if key in attributes and (kind := kinds.get(str(attributes[key]).lower()) or kinds.get(ANY_VALUE)):
                return kind
        return None

    def fields(self, attributes: Attributes) -> dict[SpanField, Any]:
        found: dict[SpanField, Any] = {}
        ranks: dict[SpanField, int] = {}
        for key in self._fields.keys() & attributes.keys():
            if (value := attributes[key]) is not None and value != "":
                for name, rank in self._fields[key]:
                    if rank <= ranks.get(name, rank):
                        found[name], ranks[name] = value, rank
        return found
