"""Langfuse writes usage, cost and a function's arguments as JSON texts. These become attributes with plain values."""

from canaryloop.ingest.traces.conventions.convention import SPAN_NAME, Attributes, Convention
from canaryloop.ingest.traces.conventions.functions import is_function_call, question_of, tool_arguments_of
from canaryloop.ingest.traces.conventions.usage_details import read_cost_details, read_usage_details
from canaryloop.ingest.traces.messages.parts import structured
from canaryloop.ingest.traces.rows import Span

TYPE = "langfuse.observation.type"
INPUT, OUTPUT = "langfuse.observation.input", "langfuse.observation.output"
TRACE_METADATA = "langfuse.trace.metadata."
ENVIRONMENT, EXPERIMENTS = "langfuse.environment", "sdk-experiment"
UNSET_ENVIRONMENT = "default"

_STATUS_MESSAGE = "langfuse.observation.status_message"
_OWN_METADATA = "langfuse.observation.metadata."


def prepare_langfuse(attributes: Attributes) -> None:
    """Unpack the JSON texts, and add each key of the metadata as `metadata.KEY` unless it is one of ours."""
    for prefix in (_OWN_METADATA, TRACE_METADATA):
        for key in [key for key in attributes if key.startswith(prefix)]:
            name = key.removeprefix(prefix)
            attributes[name if name.startswith("canaryloop.") else f"metadata.{name}"] = _unquoted(attributes[key])
    if attributes.get(ENVIRONMENT) == EXPERIMENTS:
        attributes["langfuse.offline"] = True
    if attributes.get("langfuse.observation.level") == "ERROR":
        attributes["langfuse.error"] = attributes.get(_STATUS_MESSAGE) or True
    kind = attributes.get(TYPE)
    if is_function_call(call := structured(attributes.get(INPUT))):
        attributes[INPUT] = tool_arguments_of(call) if kind == "tool" else question_of(call)
    elif kind != "tool" and _is_argument_list(call):
        attributes[INPUT] = question_of({"args": call, "kwargs": {}})
    if kind == "tool" and isinstance(result := structured(attributes.get(OUTPUT)), dict | list):
        attributes[OUTPUT] = result  # The SDK's JSON has Chinese as escapes.
    if kind == "generation" and str(reply := attributes.get(OUTPUT)).startswith('{"tool_calls"'):
        # The JavaScript SDK gives a stream's tool calls as a message with no role.
        attributes[OUTPUT] = {"role": "assistant"} | calls if isinstance(calls := structured(reply), dict) else reply
    if kind == "retriever":
        attributes["langfuse.evidence"] = attributes.get(OUTPUT)
    if isinstance(usage := structured(attributes.get("langfuse.observation.usage_details")), dict):
        for name, count in read_usage_details(usage)._asdict().items():
            attributes[f"langfuse.tokens.{name}"] = count
    if isinstance(costs := structured(attributes.get("langfuse.observation.cost_details")), dict):
        cost = read_cost_details(costs)
        # The SDK's integrations write 0 for whatever raises or is interrupted, even around calls that did cost.
        may_be_free = kind in ("generation", "embedding") and "langfuse.error" not in attributes
        attributes["langfuse.cost"] = cost if cost or may_be_free else None


def _finish(span: Span, attributes: Attributes, exception: str) -> None:
    """Name the service after the root span, as Langfuse names a trace. Its SDK names no service."""
    if TYPE in attributes and not span.service and (span.as_root or not span.parent_id):
        span.service = attributes[SPAN_NAME].strip()


def _is_argument_list(value: object) -> bool:
    """Return whether an input is several arguments, as `observe` lists them in JavaScript, and not messages."""
    if not isinstance(value, list) or len(value) < 2 or value[0] in ("user", "human"):
        return False
    return not all(isinstance(each, list | dict) for each in value)


def _unquoted(value: object) -> object:
    """Remove the quotes that version 5 of the SDK puts around a text. A number stays as it is written."""
    return structured(value) if isinstance(value, str) and value.startswith('"') else value


LANGFUSE = Convention(
    {
        "agent": ("metadata.agent", "langfuse.trace.name"),
        "version": ("metadata.agent_version", "langfuse.version"),
        "service_version": ("langfuse.release",),
        "session_id": ("langfuse.session.id",),
        "user_id": ("langfuse.user.id",),
        "environment": (ENVIRONMENT,),
        "offline": ("langfuse.offline", "langfuse.experiment.id", "langfuse.experiment.item.id"),
        "as_root": ("langfuse.internal.is_app_root", "langfuse.internal.as_root"),
        "input": (INPUT, "langfuse.trace.input"),
        "output": (OUTPUT, "langfuse.trace.output"),
        "evidence": ("langfuse.evidence",),
        "tool_args": (INPUT,),
        "tool_result": (OUTPUT,),
        "error": ("langfuse.error",),
        "model": ("langfuse.observation.model.name",),
        "provider": ("metadata.ls_provider",),
        "input_tokens": ("langfuse.tokens.input",),
        "cached_input_tokens": ("langfuse.tokens.cached",),
        "cache_write_tokens": ("langfuse.tokens.cache_write",),
        "output_tokens": ("langfuse.tokens.output",),
        "reasoning_tokens": ("langfuse.tokens.reasoning",),
        "total_tokens": ("langfuse.tokens.total",),
        "cost_usd": ("langfuse.cost",),
    },
    {
        TYPE: {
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
        ENVIRONMENT: {},
        **{TRACE_METADATA + key: {} for key in ("agent", "agent_version", "scenario", "user_role")},
    },
    prepare_langfuse,
    finish=_finish,
    raised=(_STATUS_MESSAGE,),
    rank=30,
)
