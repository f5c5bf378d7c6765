"""LangSmith's runs as spans, with inputs and outputs as JSON. The runs that come by its own API are given this form."""

import re
from typing import Any

from canaryloop.ingest.traces.conventions.convention import Attributes, Convention
from canaryloop.ingest.traces.conventions.functions import question_of
from canaryloop.ingest.traces.messages.parts import structured
from canaryloop.ingest.traces.rows import Span

KIND, NAME, PROJECT = "langsmith.span.kind", "langsmith.trace.name", "langsmith.trace.session_name"
INPUTS, OUTPUTS, METADATA = "gen_ai.prompt", "gen_ai.completion", "langsmith.metadata."
EXAMPLE = "langsmith.reference_example_id"
UNSET_PROJECT = "default"
# The SDK traces all evaluators to this project, and gives those of summaries and comparisons no other mark.
_EVALUATORS_PROJECT = "evaluators"

_USAGE_AND_MODEL = ("gen_ai.usage.", "gen_ai.system", "gen_ai.request.model", "gen_ai.response.")
_TRACEBACK = re.compile(r"Traceback \(most recent call last\)|\n\s+at |\nNoneType: None")
_OF_CHUNKS = ("content", "text", "delta", "token")
# An item of one of these types is a whole message, and no chunk of one.
_MESSAGES = ("human", "ai", "tool", "system")
# The frames of server-sent events, and the `repr` of a stream that is returned unread. The model's call has the words.
_NO_ANSWER = re.compile(r"(data|event): ?[^\n]*\n|<[\w. <>]+ at 0x[0-9a-fA-F]+>\Z")


def prepare_langsmith(attributes: Attributes) -> None:
    """Add the parts of the inputs and outputs as `langsmith.*`, and take out what the SDK has only guessed."""
    kind = str(attributes[KIND]).lower()
    # The SDK calls a prompt template a chat, and a retriever an embedding.
    attributes.pop("gen_ai.operation.name", None)
    for key in [key for key in attributes if key.startswith(METADATA + "canaryloop.")]:
        attributes[key.removeprefix(METADATA)] = attributes[key]
    if attributes.get(PROJECT, UNSET_PROJECT) != UNSET_PROJECT:
        attributes["service.name"] = attributes[PROJECT]
    marks = (EXAMPLE, METADATA + "example_version", METADATA + "reference_example_id", METADATA + "reference_run_id")
    is_evaluator = attributes.get(PROJECT) == _EVALUATORS_PROJECT
    attributes["langsmith.offline"] = is_evaluator or any(attributes.get(key) for key in marks) or None
    inputs, outputs = structured(attributes.pop(INPUTS, None)), structured(attributes.pop(OUTPUTS, None))
    if inputs == {"input": None} and attributes.get(METADATA + "ls_integration") == "langgraph":
        inputs = {"input": {"resume": "", "goto": []}}  # A graph that is given nothing goes on where it paused.
    result = _only(outputs, "output", "outputs", "documents")
    if kind in ("llm", "embedding"):
        _gather_call(attributes, inputs, result := _last_generation(result))
    else:
        for key in [key for key in attributes if key.startswith(_USAGE_AND_MODEL)]:
            del attributes[key]
        if kind in ("tool", "retriever"):
            attributes["langsmith.usage.cost"] = _cost(structured(attributes.get(METADATA + "usage_metadata")))
    if kind == "tool":
        attributes |= {"langsmith.tool": attributes.get(NAME), "langsmith.arguments": _only(inputs, "input")}
        attributes["langsmith.output"] = result
    elif kind == "retriever":
        attributes["langsmith.evidence"] = result
    else:
        result = _joined_chunks(result)
        is_no_answer = kind != "llm" and isinstance(result, str) and _NO_ANSWER.match(result)
        attributes["langsmith.output"] = None if is_no_answer else {"output": result}
    are_arguments = kind != "llm" and isinstance(inputs, dict)
    attributes["langsmith.input"] = question_of({"args": [], "kwargs": inputs}, bool) if are_arguments else inputs


def without_traceback(error: str) -> str:
    """Return a run's error less its traceback, and less the exception that the SDK's spans wrap it in."""
    error = error.removeprefix("Exception: ")
    return _TRACEBACK.split(error, 1)[0].strip() or error.strip().rpartition("\n")[2]


def _finish(span: Span, attributes: Attributes, exception: str) -> None:
    """Fail a span that raised. The SDK sets the status OK at a run's start, which no error may then replace."""
    if exception and KIND in attributes:
        span.failed, span.error = True, without_traceback(exception)


def _only(value: Any, *wrappers: str) -> Any:
    """Return what the SDK has wrapped in an object because it was none itself."""
    is_wrapped = isinstance(value, dict) and len(value) == 1 and not value.keys().isdisjoint(wrappers)
    return next(iter(value.values())) if is_wrapped else value


def _at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _joined_chunks(output: Any) -> Any:
    """Return the text of a generator, whose output is the list of its chunks, and any other output as it is."""
    if not isinstance(output, list) or any(_at(chunk, "role") or _at(chunk, "type") in _MESSAGES for chunk in output):
        return output
    texts = [next((_at(chunk, key) for key in _OF_CHUNKS if _at(chunk, key)), chunk) for chunk in output]
    return "".join(text for text in texts if isinstance(text, str)) or output


def _last_generation(outputs: Any) -> Any:
    """Return the message in the result of a LangChain model, and any other output as it is."""
    found = _at(outputs, "generations")
    while isinstance(found, list) and found:
        found = found[-1]
    if not isinstance(found, dict):
        return outputs
    return found.get("message") or {"text": found.get("text"), "usage": _at(outputs, "llm_output", "token_usage")}


def _gather_call(attributes: Attributes, inputs: Any, reply: Any) -> None:
    body = _at(reply, "kwargs") or reply
    models = (
        _at(body, "model"),
        _at(body, "response_metadata", "model_name"),
        attributes.get(METADATA + "ls_model_name"),
    )
    if model := next(filter(None, (*models, _at(inputs, "model"))), None):
        attributes["gen_ai.response.model"] = model
    # LangChain and a wrapped client within it report the same call side by side, which only this id shows.
    if response_id := _at(body, "response_metadata", "id") or (_at(body, "object") and _at(body, "id")):
        attributes["gen_ai.response.id"] = response_id
    attributes["gen_ai.system"] = attributes.get(METADATA + "ls_provider")
    usage = structured(attributes.get(METADATA + "usage_metadata")) or _at(body, "usage_metadata") or _at(body, "usage")
    if not isinstance(usage, dict):
        return
    sent = usage.get("input_token_details") or usage.get("prompt_tokens_details")
    written = usage.get("output_token_details") or usage.get("completion_tokens_details")
    counts = {
        "input": usage.get("input_tokens", usage.get("prompt_tokens")),
        "output": usage.get("output_tokens", usage.get("completion_tokens")),
        "total": usage.get("total_tokens"),
        "cached": _part(sent, "cache_read", "cached_tokens"),
        "cache_write": _part(sent, "cache_creation") or _part(sent, "ephemeral_"),
        "reasoning": _part(written, "reasoning"),
        "cost": _cost(usage),
    }
    attributes |= {f"langsmith.usage.{name}": count for name, count in counts.items()}


def _cost(usage: Any) -> Any:
    """Return the cost that the application has given, as a whole or for the input and the output."""
    parts = [_at(usage, "input_cost"), _at(usage, "output_cost")]
    if _at(usage, "total_cost") is None and all(isinstance(part, int | float) for part in parts):
        return sum(parts)
    return _at(usage, "total_cost")


def _part(details: Any, *words: str) -> float | None:
    """Add up a part of the tokens, which is split over keys such as `priority_cache_read` by how it is priced."""
    listed = details.items() if isinstance(details, dict) else ()
    counts = [n for key, n in listed if isinstance(n, int | float) and any(word in key for word in words)]
    return sum(counts) if counts else None


LANGSMITH = Convention(
    {
        "agent": (METADATA + "agent",),
        "version": (METADATA + "agent_version",),
        "service_version": (METADATA + "version", METADATA + "revision_id"),
        "session_id": (METADATA + "session_id", METADATA + "thread_id", METADATA + "conversation_id"),
        "user_id": (METADATA + "user_id",),
        "scenario": (METADATA + "scenario",),
        "user_role": (METADATA + "user_role",),
        "environment": (METADATA + "environment",),
        "offline": ("langsmith.offline",),
        "input": ("langsmith.input",),
        "output": ("langsmith.output",),
        "evidence": ("langsmith.evidence",),
        "tool_name": ("langsmith.tool",),
        "tool_call_id": (METADATA + "tool_call_id",),
        "tool_args": ("langsmith.arguments",),
        "tool_result": ("langsmith.output",),
        "input_tokens": ("langsmith.usage.input",),
        "cached_input_tokens": ("langsmith.usage.cached",),
        "cache_write_tokens": ("langsmith.usage.cache_write",),
        "output_tokens": ("langsmith.usage.output",),
        "reasoning_tokens": ("langsmith.usage.reasoning",),
        "total_tokens": ("langsmith.usage.total",),
        "cost_usd": ("langsmith.usage.cost",),
    },
    # A prompt template or a parser that is run alone is no turn.
    {KIND: {"llm": "model", "embedding": "embedding", "tool": "tool", "retriever": "retrieval", "chain": "step"}},
    prepare_langsmith,
    finish=_finish,
    rank=140,
)
