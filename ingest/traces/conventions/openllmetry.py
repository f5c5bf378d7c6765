"""OpenLLMetry, Traceloop's SDK, wraps a function's input and output in JSON. Older releases number each message."""

import re
from typing import Any

from canaryloop.ingest.traces.conventions.convention import Attributes, Convention
from canaryloop.ingest.traces.conventions.functions import is_function_call, question_of, tool_arguments_of
from canaryloop.ingest.traces.messages.parts import structured

_KIND, _PROPERTY = "traceloop.span.kind", "traceloop.association.properties."
_INPUT, _OUTPUT = "traceloop.entity.input", "traceloop.entity.output"
_PROMPT, _COMPLETION = "gen_ai.prompt", "gen_ai.completion"
_NUMBERED = re.compile(r"(gen_ai\.\w+)\.(\d{1,6})\.(?:tool_calls\.(\d{1,6})\.(?:function\.)?)?(\w+)")
# An argument that is no JSON, such as `self`, is written as the name of its class.
_CLASS_NAME = re.compile(r"[A-Z_][A-Za-z0-9_]*")


def prepare_openllmetry(attributes: Attributes) -> None:
    """Unwrap a function's input and output, or gather a model's numbered messages into lists."""
    if _KIND in attributes:
        _unwrap(attributes)
    else:
        _gather(attributes)


def _unwrap(attributes: Attributes) -> None:
    given, made = structured(attributes.get(_INPUT)), attributes.get(_OUTPUT)
    made = None if made == "null" else structured(made)
    is_tool = attributes[_KIND] == "tool"
    if is_function_call(given):
        ids = [value for key, value in attributes.items() if key.startswith(_PROPERTY)]
        given = tool_arguments_of(given) if is_tool else question_of(given, lambda each: _is_said(each, ids))
    elif isinstance(given, dict) and given.keys() >= {"inputs", "kwargs"}:
        # The instrumentation of LangChain adds the run's tags, metadata and ids.
        given = given.get("input_str") if given["inputs"] is None else given["inputs"]
        if isinstance(made, dict):
            made = made.get("outputs", made.get("output"))
    if is_tool:
        unwrapped = {"gen_ai.tool.call.arguments": given, "gen_ai.tool.call.result": made}
        attributes |= {key: value for key, value in unwrapped.items() if value is not None}
        attributes.setdefault("gen_ai.tool.name", attributes.get("traceloop.entity.name"))
    attributes |= {_INPUT: given, _OUTPUT: {"answer": made} if isinstance(made, str) else made}


def _is_said(argument: object, ids: list[Any]) -> bool:
    return not (isinstance(argument, str) and (argument in ids or _CLASS_NAME.fullmatch(argument)))


def _gather(attributes: Attributes) -> None:
    lists: dict[str, dict[int, dict[str, Any]]] = {}
    for key, value in attributes.items():
        if key.startswith((_PROMPT, _COMPLETION)) and (found := _NUMBERED.fullmatch(key)) and found[4] != "tool_calls":
            fields = lists.setdefault(found[1], {}).setdefault(int(found[2]), {})
            if found[3]:
                fields = fields.setdefault("tool_calls", {}).setdefault(int(found[3]), {})
            fields["content" if found[4] == "user" else found[4]] = value
    for name, messages in lists.items():
        role = "user" if name == _PROMPT else "assistant"
        attributes[name] = [
            message | {"role": message.get("role") or role, "tool_calls": _in_order(message.get("tool_calls", {}))}
            for message in _in_order(messages)
        ]


def _in_order(numbered: dict[int, dict[str, Any]]) -> list[dict[str, Any]]:
    return [numbered[number] for number in sorted(numbered)]


OPENLLMETRY = Convention(
    {
        "version": (_PROPERTY + "agent_version",),
        "session_id": tuple(_PROPERTY + key for key in ("session_id", "conversation_id", "thread_id", "chat_id")),
        "user_id": (_PROPERTY + "user_id",),
        "scenario": (_PROPERTY + "scenario",),
        "user_role": (_PROPERTY + "user_role",),
        "input": (_INPUT, _PROMPT),
        "output": (_OUTPUT, _COMPLETION),
    },
    {
        _KIND: {"workflow": "agent", "agent": "agent", "task": "step", "tool": "tool"},
        "llm.request.type": {"chat": "model", "completion": "model", "embedding": "embedding", "rerank": "retrieval"},
    },
    prepare_openllmetry,
    marks=(_KIND, "llm.request.type", f"{_PROMPT}.0.content", f"{_COMPLETION}.0.content", f"{_COMPLETION}.0.role"),
    rank=60,
)
