"""Finds the question, the answer and the tool calls in what a span gives as its input and output.

That is plain text, or messages as the GenAI conventions, OpenAI, Anthropic or LangChain write them, or an object that
holds either.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import orjson

from canaryloop.events import as_text
from canaryloop.ingest.otlp.rows import Call

_ROLES = {
    **dict.fromkeys(("user", "human", "humanmessage"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "aimessage", "aimessagechunk"), "assistant"),
    **dict.fromkeys(("tool", "function", "toolmessage"), "tool"),
    **dict.fromkeys(("system", "developer", "systemmessage"), "system"),
}
QUESTION_KEYS = ("messages", "question", "input", "query", "user_input", "message", "prompt", "args", "kwargs")
_ANSWER_KEYS = ("messages", "answer", "output", "result", "response", "choices", "message", "content", "text")
_JSON_START = re.compile(r'\s*(\[\s*[\[{"]|\{\s*")')
_QUERY = re.compile(r"\s*(select|with)\b.*\bfrom\b", re.IGNORECASE | re.DOTALL)
_DEEPEST = 4


@dataclass
class _Message:
    role: str
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    """Those that it asks for, and those that it answers, which have no name."""


def structured(value: object) -> Any:
    """What a JSON text stands for, and any other value as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{", '"')):
        with suppress(orjson.JSONDecodeError):
            return orjson.loads(value)
    return value


def read_input(value: object) -> tuple[str, list[Call]]:
    """The last thing that the user said, and the results of the tools since."""
    results: list[Call] = []
    for message in reversed(_messages(structured(value), "user", QUESTION_KEYS)):
        results[:0] = [call for call in message.calls if call.id and not call.name]
        if message.role == "user" and (message.text or not message.calls):
            return message.text, results
    return "", results


def read_output(value: object) -> tuple[str, list[Call]]:
    """The agent's last words since the user's, and the calls that it asks for."""
    said = []
    for message in reversed(_messages(structured(value), "assistant", _ANSWER_KEYS)):
        if message.role == "user":
            break
        if message.role == "assistant":
            said.append(message)
    calls = [call for message in reversed(said) for call in message.calls if call.name]
    return next((message.text for message in said if message.text), ""), calls


def read_arguments(value: object) -> str:
    """As JSON with sorted keys, so that a repeated call is known however it was written."""
    return "" if value is None else as_text(structured(value))


def read_result(value: object) -> tuple[str, str, bool]:
    """A tool's result without any message around it, and from that message the call's id and whether it failed."""
    if isinstance(wrapped := structured(value), dict):
        role, body = _unwrap(wrapped)
        if role == "tool" and "content" in body:
            return as_text(body["content"]), str(body.get("tool_call_id") or ""), body.get("status") == "error"
    return "" if value is None else as_text(value), "", False


def read_passages(value: object) -> list[str]:
    documents = structured(value)
    return [
        as_text(each.get("content") or each.get("text") or each.get("page_content") or each)
        if isinstance(each, dict)
        else as_text(each)
        for each in (documents if isinstance(documents, list) else [documents])
        if each
    ]


def sql_in(arguments: str) -> str:
    """A tool's argument `sql`, else any that is a query."""
    given = structured(arguments)
    if isinstance(given, dict) and isinstance(given.get("sql"), str):
        return str(given["sql"])
    texts = given.values() if isinstance(given, dict) else [given]
    return next((text for text in texts if isinstance(text, str) and _QUERY.match(text)), "")


def _messages(value: Any, role: str, keys: tuple[str, ...], depth: int = 0) -> list[_Message]:
    if isinstance(value, str):
        # JSON that an exporter has cut starts alike in every turn, and would make each question a re-ask.
        return [] if depth == 0 and _JSON_START.match(value) else [_Message(role, value)]
    if depth > _DEEPEST:
        return []
    if isinstance(value, list):
        if len(value) == 2 and isinstance(value[0], str) and value[0] in _ROLES:
            return [_Message(_ROLES[value[0]], as_text(value[1]))]
        if depth == 0 and value and not any(isinstance(each, list | dict) for each in value):
            return [_Message(role, as_text(value))]
        return [message for each in value for message in _messages(each, role, keys, depth + 1)]
    if not isinstance(value, dict):
        return []
    own_role, body = _unwrap(value)
    if own_role:
        return [_message(own_role, body)]
    return next((found for key in keys if (found := _messages(value.get(key), role, keys, depth + 1))), [])


def _unwrap(value: dict[str, Any]) -> tuple[str | None, dict[str, Any]]:
    """The role, if it is a message, and its fields. LangChain has two wrappings."""
    path = value.get("id")
    word = path[-1] if "lc" in value and isinstance(path, list) and path else value.get("role") or value.get("type")
    body = value.get("data") or value.get("kwargs")
    return _ROLES.get(str(word).lower()), body if isinstance(body, dict) else value


def _message(role: str, body: dict[str, Any]) -> _Message:
    content = body.get("parts") or body.get("content") or []
    if role == "tool" and body.get("tool_call_id"):
        return _Message(role, calls=[Call(id=str(body["tool_call_id"]), result=as_text(content or ""))])
    texts, calls = [], []
    for part in content if isinstance(content, list) else [content]:
        if not isinstance(part, dict):
            texts.append(as_text(part))
        elif (kind := part.get("type", "text")) in ("text", "input_text", "output_text"):
            texts.append(as_text(part.get("content") or part.get("text") or ""))
        elif kind in ("tool_call", "tool_use"):
            calls.append(_request(part))
        elif kind in ("tool_call_response", "tool_result"):
            result = next((part[key] for key in ("response", "result", "content") if key in part), "")
            calls.append(Call(id=str(part.get("id") or part.get("tool_use_id") or ""), result=as_text(result)))
    if isinstance(listed := body.get("tool_calls"), list) and listed:
        calls = [_request(each) for each in listed if isinstance(each, dict)]
    return _Message(role, "\n".join(filter(None, texts)), calls)


def _request(call: dict[str, Any]) -> Call:
    function = call["function"] if isinstance(call.get("function"), dict) else call
    arguments = next((function[key] for key in ("arguments", "args", "input") if key in function), None)
    return Call(id=str(call.get("id") or ""), name=str(function.get("name") or ""), args=read_arguments(arguments))
