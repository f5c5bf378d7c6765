"""Finds the question, the answer and the tool calls in what a span gives as its input and output.

That is plain text, or messages as any common SDK or framework writes them, or an object that holds either.
"""

import re
from dataclasses import dataclass, field
from typing import Any

from canaryloop.events import as_text
from canaryloop.ingest.traces.messages.parts import (
    are_parts,
    part_kind,
    read_parts,
    read_request,
    result_text,
    structured,
)
from canaryloop.ingest.traces.rows import Call

_ROLES = {
    **dict.fromkeys(("user", "human", "humanmessage"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "aimessage", "aimessagechunk"), "assistant"),
    **dict.fromkeys(("tool", "function", "toolmessage"), "tool"),
    **dict.fromkeys(("system", "developer", "systemmessage"), "system"),
    "thinking": "system",
}
# Pydantic AI's own messages have a kind in the place of a role.
_KINDS = {"request": "user", "response": "assistant"}
QUESTION_KEYS = (
    "messages", "contents", "question", "input", "query", "user_input", "message", "new_message", "prompt", "args",
    "kwargs",
)  # fmt: skip
_ANSWER_KEYS = (
    "messages", "answer", "reply", "output", "result", "response", "choices", "candidates", "message", "content",
    "parts", "text",
)  # fmt: skip
_THINKING = re.compile(r"\s*<(think|thinking)>.*?(</\1>\s*|\Z)", re.DOTALL)
_JSON_START = re.compile(r'\s*(\[\s*[\[{"]|\{\s*")')
_DEEPEST = 4


@dataclass
class _Message:
    role: str
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    """The tool calls that the message asks for, and the results that it gives, which have no name."""

    @property
    def is_users(self) -> bool:
        """Whether the user wrote it. Several APIs give a tool's result the user's role."""
        return self.role == "user" and bool(self.text or not self.calls)


def read_input(value: object) -> tuple[str, list[Call]]:
    """Return the user's last message, and the results of the tools that were called after it."""
    results: list[Call] = []
    for message in reversed(_messages(structured(value), "user", QUESTION_KEYS)):
        results[:0] = [call for call in message.calls if call.id and not call.name]
        if message.is_users:
            return message.text, results
    return "", results


def read_output(value: object) -> tuple[str, list[Call]]:
    """Return the agent's last text after the user's last message, and the tool calls that it asks for."""
    said = []
    for message in reversed(_messages(structured(value), "assistant", _ANSWER_KEYS)):
        if message.is_users:
            break
        if message.role == "assistant":
            said.append(message)
    calls = [call for message in reversed(said) for call in message.calls if call.name]
    return next(filter(None, (_without_thinking(message.text) for message in said)), ""), calls


def read_result(value: object) -> tuple[str, str, bool]:
    """Return a tool's result without any message around it, the call's id, and whether the call failed."""
    if isinstance(wrapped := structured(value), dict):
        role, body = _unwrap(wrapped)
        if role == "tool" and "content" in body:
            return as_text(body["content"]), str(body.get("tool_call_id") or ""), body.get("status") == "error"
    return result_text(value), "", False


def read_passages(value: object) -> list[str]:
    """Return the text of each retrieved document."""
    documents = structured(value)
    return [
        as_text(each.get("content") or each.get("text") or each.get("page_content") or each)
        if isinstance(each, dict)
        else as_text(each)
        for each in (documents if isinstance(documents, list) else [documents])
        if each
    ]


def _messages(value: Any, role: str, keys: tuple[str, ...], depth: int = 0) -> list[_Message]:
    """Return the messages in a value. A bare text gets `role`, and an object is searched under `keys`."""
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
        if are_parts(value):
            return [_Message(role, *read_parts(value))]
        return [message for each in value for message in _messages(each, role, keys, depth + 1)]
    if not isinstance(value, dict):
        return []
    own_role, body = _unwrap(value)
    if own_role:
        return [_message(own_role, body)]
    if kind := part_kind(value):
        # OpenAI's Responses API lists calls, results and reasoning among the messages.
        text, calls = read_parts(value)
        if text or kind != "text":
            return [_Message(role if text else "assistant", text, calls)]
    found = (some for key in keys if (some := _messages(value.get(key), role, keys, depth + 1)))
    first = next(found, [])
    # Messages that end in an answer are the history, and the new question may be beside them.
    is_history = role == "user" and first and first[-1].role == "assistant" and not first[-1].calls
    return next(found, first) if is_history else first


def _unwrap(value: dict[str, Any]) -> tuple[str | None, dict[str, Any]]:
    """Return an object's role, or None if it is no message, and its fields without LangChain's wrappings."""
    path = value.get("id")
    word = path[-1] if "lc" in value and isinstance(path, list) and path else value.get("role") or value.get("type")
    body = value.get("data") or value.get("kwargs")
    if word is None and "parts" in value:
        word = _KINDS.get(str(value.get("kind")))
    return _ROLES.get(str(word).lower()), body if isinstance(body, dict) else value


def _message(role: str, body: dict[str, Any]) -> _Message:
    content = body.get("parts") or body.get("content") or ""
    if isinstance(content, dict) and "parts" in content:
        # Google ADK logs each message of the history as the content of a user's message.
        role, content = _ROLES.get(str(content.get("role")), role), content["parts"]
    text, calls = read_parts(content)
    if role == "tool" and body.get("tool_call_id") and not calls:
        return _Message(role, calls=[Call(id=str(body["tool_call_id"]), result=result_text(content))])
    if (listed := body.get("tool_calls")) and isinstance(listed := structured(listed), list):
        calls = [read_request(each) for each in listed if isinstance(each, dict)]
    return _Message(role, text, calls)


def _without_thinking(text: str) -> str:
    """Return an answer without the reasoning that open models write before it."""
    return text[thinking.end() :] if (thinking := _THINKING.match(text)) else text
