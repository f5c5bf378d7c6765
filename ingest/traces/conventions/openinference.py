"""OpenInference writes a list as numbered attributes, and metadata as one JSON text."""

import re
from typing import Any

from canaryloop.ingest.traces.conventions.convention import ANY_VALUE, Convention
from canaryloop.ingest.traces.messages.parts import structured
from canaryloop.settings.otlp import SpanKind

KIND, INPUT, OUTPUT = "openinference.span.kind", "input.value", "output.value"
KINDS: dict[str, SpanKind] = {
    "AGENT": "agent",
    "LLM": "model",
    "EMBEDDING": "embedding",
    "TOOL": "tool",
    "RETRIEVER": "retrieval",
    "EVALUATOR": "evaluator",
    ANY_VALUE: "step",
}

_LISTS = ("llm.input_messages.", "llm.output_messages.", "retrieval.documents.")
_MEMBER = re.compile(r"(\w+\.\w+)\.(\d{1,6})\.\w+\.(.+)")
_TEXT = re.compile(r"content\.(\d{1,6})")
_PART = re.compile(r"(contents|tool_calls)\.(\d{1,6})\.\w+\.(?:function\.)?(\w+)")


def prepare_openinference(attributes: dict[str, Any]) -> None:
    """Add each list under its own name, and each key of the metadata as `metadata.KEY`."""
    lists: dict[str, dict[int, dict[str, Any]]] = {}
    for key, value in attributes.items():
        if key.startswith(_LISTS) and (member := _MEMBER.fullmatch(key)):
            lists.setdefault(member[1], {}).setdefault(int(member[2]), {})[member[3]] = value
    for name, members in lists.items():
        attributes[name] = [_with_parts(members[number]) for number in sorted(members)]
    spread_metadata(attributes)


def spread_metadata(attributes: dict[str, Any]) -> None:
    """Add each key of the JSON in `metadata` as the attribute `metadata.KEY`."""
    if isinstance(metadata := structured(attributes.get("metadata")), dict):
        attributes |= {f"metadata.{key}": value for key, value in metadata.items()}


def _with_parts(member: dict[str, Any]) -> dict[str, Any]:
    lists: dict[str, dict[int, dict[str, Any]]] = {}
    for key, value in member.items():
        if "." in key and (part := _PART.fullmatch(key)):
            numbered = lists.setdefault("parts" if part[1] == "contents" else part[1], {})
            numbered.setdefault(int(part[2]), {})[part[3]] = value
        elif "." in key and (text := _TEXT.fullmatch(key)):
            lists.setdefault("parts", {})[int(text[1])] = {"text": value}
    return member | {name: [parts[number] for number in sorted(parts)] for name, parts in lists.items()}


OPENINFERENCE = Convention(
    {
        "agent": ("agent.name",),
        "version": ("metadata.agent_version",),
        "user_id": ("metadata.user_id",),
        "scenario": ("metadata.scenario",),
        "user_role": ("metadata.user_role",),
        "input": ("llm.input_messages", INPUT),
        "output": ("llm.output_messages", OUTPUT),
        "evidence": ("retrieval.documents",),
        "tool_name": ("tool.name",),
        "tool_call_id": ("tool.id",),
        "tool_args": (INPUT,),
        "tool_result": (OUTPUT,),
        "model": ("llm.response.model_name", "llm.model_name", "llm.request.model_name", "embedding.model_name"),
        "input_tokens": ("llm.token_count.prompt",),
        "cached_input_tokens": ("llm.token_count.prompt_details.cache_read",),
        "output_tokens": ("llm.token_count.completion",),
        "cost_usd": ("llm.cost.total",),
    },
    {KIND: KINDS},
    prepare_openinference,
    rank=20,
)
