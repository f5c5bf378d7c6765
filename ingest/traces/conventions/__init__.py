"""Which attributes mean what. A further convention is one more file here, and one more entry of CONVENTIONS."""

from typing import Any, get_args

from canaryloop.ingest.traces.conventions.any_agent import ANY_AGENT
from canaryloop.ingest.traces.conventions.convention import ANY_VALUE, WORTH_KEEPING, Attributes, Convention
from canaryloop.ingest.traces.conventions.crewai import CREWAI
from canaryloop.ingest.traces.conventions.dify import DIFY
from canaryloop.ingest.traces.conventions.gen_ai import GEN_AI
from canaryloop.ingest.traces.conventions.general import GENERAL
from canaryloop.ingest.traces.conventions.genkit import GENKIT
from canaryloop.ingest.traces.conventions.google_adk import GOOGLE_ADK
from canaryloop.ingest.traces.conventions.haystack import HAYSTACK
from canaryloop.ingest.traces.conventions.langfuse import LANGFUSE
from canaryloop.ingest.traces.conventions.langsmith import LANGSMITH
from canaryloop.ingest.traces.conventions.litellm import LITELLM
from canaryloop.ingest.traces.conventions.llama_index import LLAMA_INDEX
from canaryloop.ingest.traces.conventions.logfire import LOGFIRE
from canaryloop.ingest.traces.conventions.mastra import MASTRA
from canaryloop.ingest.traces.conventions.mlflow import MLFLOW
from canaryloop.ingest.traces.conventions.openai_agents import OPENAI_AGENTS
from canaryloop.ingest.traces.conventions.openinference import OPENINFERENCE
from canaryloop.ingest.traces.conventions.openllmetry import OPENLLMETRY
from canaryloop.ingest.traces.conventions.own import OWN
from canaryloop.ingest.traces.conventions.pydantic_ai import PYDANTIC_AI
from canaryloop.ingest.traces.conventions.smolagents import SMOLAGENTS
from canaryloop.ingest.traces.conventions.spring_ai import SPRING_AI
from canaryloop.ingest.traces.conventions.strands import STRANDS
from canaryloop.ingest.traces.conventions.usage import USAGE
from canaryloop.ingest.traces.conventions.vercel import VERCEL
from canaryloop.settings.otlp import OtlpSettings, SpanField, SpanKind

CONVENTIONS = (
    OWN,
    GEN_AI,
    OPENINFERENCE,
    LANGFUSE,
    PYDANTIC_AI,
    STRANDS,
    OPENLLMETRY,
    VERCEL,
    GOOGLE_ADK,
    OPENAI_AGENTS,
    ANY_AGENT,
    CREWAI,
    DIFY,
    GENKIT,
    HAYSTACK,
    LITELLM,
    LLAMA_INDEX,
    LOGFIRE,
    MLFLOW,
    SMOLAGENTS,
    SPRING_AI,
    USAGE,
    MASTRA,
    GENERAL,
    LANGSMITH,
)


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
        self._hooks = [(frozenset(each.marks or each.kinds), each.prepare) for each in conventions if each.prepare]
        self._marks = frozenset(key for marks, _ in self._hooks for key in marks)
        self.worth_reading = frozenset(key for key, _ in kinds).union(
            *(each.names.get(name, ()) for each in conventions for name in (*WORTH_KEEPING, "model", "provider"))
        )
        """A span with none of these attributes has nothing to do with an agent."""

    def prepare(self, attributes: Attributes) -> None:
        if found := self._marks.intersection(attributes):
            for marks, prepare in self._hooks:
                if not marks.isdisjoint(found):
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
