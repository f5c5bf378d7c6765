"""MLflow Tracing writes every attribute as JSON, even a plain text."""

from canaryloop.ingest.traces.conventions.convention import Attributes, Convention
from canaryloop.ingest.traces.conventions.functions import question_of
from canaryloop.ingest.traces.conventions.openinference import KINDS
from canaryloop.ingest.traces.messages.parts import structured

_TYPE, _INPUTS, _OUTPUTS = "mlflow.spanType", "mlflow.spanInputs", "mlflow.spanOutputs"
_USAGE = "mlflow.chat.tokenUsage"


def prepare_mlflow(attributes: Attributes) -> None:
    """Take the quotes off each text, spread the usage, and find the question among a function's arguments."""
    attributes |= {
        key: structured(each) for key, each in attributes.items() if isinstance(each, str) and each[:1] == '"'
    }
    if isinstance(usage := structured(attributes.get(_USAGE)), dict):
        attributes |= {f"{_USAGE}.{name}": count for name, count in usage.items()}
    given = structured(attributes.get(_INPUTS))
    if attributes[_TYPE] != "TOOL" and isinstance(given, dict):
        if attributes[_TYPE] in ("CHAT_MODEL", "LLM", "EMBEDDING"):
            attributes.setdefault("mlflow.llm.model", given.get("model"))
        attributes[_INPUTS] = question_of({"args": [], "kwargs": given})
    if attributes[_TYPE] == "RETRIEVER":
        attributes["mlflow.evidence"] = attributes.get(_OUTPUTS)
    if attributes.get(_OUTPUTS) == "null":
        del attributes[_OUTPUTS]


MLFLOW = Convention(
    {
        "input": (_INPUTS,),
        "output": (_OUTPUTS,),
        "evidence": ("mlflow.evidence",),
        "tool_args": (_INPUTS,),
        "tool_result": (_OUTPUTS,),
        "model": ("mlflow.llm.model",),
        "provider": ("mlflow.llm.provider",),
        "input_tokens": (f"{_USAGE}.input_tokens",),
        "cached_input_tokens": (f"{_USAGE}.cache_read_input_tokens",),
        "cache_write_tokens": (f"{_USAGE}.cache_creation_input_tokens",),
        "output_tokens": (f"{_USAGE}.output_tokens",),
        "total_tokens": (f"{_USAGE}.total_tokens",),
    },
    {_TYPE: KINDS | {"CHAT_MODEL": "model"}},
    prepare_mlflow,
)
