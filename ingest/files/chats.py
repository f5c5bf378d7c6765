"""Reads the question and the answer from a chat log's messages."""

import ast
import re
from contextlib import suppress
from typing import Any

from canaryloop.ingest.traces.messages.chat import read_input, read_output
from canaryloop.ingest.traces.messages.parts import structured
from canaryloop.json_codec import canonical_json, decode_json

_SPEAKERS = ("human", "ai", "gpt")
_OTHER_ROLES = {"customer": "user", "gpt": "assistant", "bot": "assistant", "agent": "assistant"}
_CHAT_START = re.compile(r"""\s*(?:\{\s*["']messages["']\s*:\s*)?\[\s*\{\s*["'](?:role|content|from)["']\s*:""")
_BROKEN_CHAT = "Some messages are cut off or are not valid JSON, so their turns have no question or no answer."


def chat_in(value: object) -> Any:
    """Return the messages that a value holds, as JSON text too, or None if it is something else."""
    chat = _parsed(value)
    if isinstance(chat, dict) and isinstance(inner := chat.get("messages") or chat.get("choices"), list):
        if not any(map(_is_message, inner)):
            return None
        return chat | {"messages": chat_in(inner)} if chat.get("messages") else chat
    if isinstance(chat, list) and any(map(_is_message, chat)):
        return [_in_common_names(each) if isinstance(each, dict) else each for each in chat]
    return _in_common_names(chat) if _is_message(chat) else None


def text_of(field: str, value: Any, notes: dict[str, None]) -> Any:
    """Return the user's last message for `question`, and the reply for `answer`. Other values are unchanged."""
    if (chat := chat_in(value)) is None:
        if isinstance(value, str) and _CHAT_START.match(value) and _parsed(value) is value:
            # Such a text starts alike in every turn, and would make each question a re-ask.
            notes[_BROKEN_CHAT] = None
            return None
        return value
    return (read_input if field == "question" else read_output)(chat)[0] or None


def _parsed(value: object) -> Any:
    """Return what a JSON text stands for. A data frame saves a column of messages in Python's notation instead."""
    parsed = structured(value)
    if isinstance(parsed, str) and _CHAT_START.match(parsed):
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return decode_json(canonical_json(ast.literal_eval(parsed.strip())))
    return parsed


def _is_message(value: object) -> bool:
    if not isinstance(value, dict):
        return False
    if "role" in value:
        return not value.keys().isdisjoint(("content", "text", "parts", "tool_calls"))
    if "value" in value and value.get("from") in ("user", "assistant"):
        return True
    return "lc" in value or value.get("type", value.get("from")) in _SPEAKERS or _is_message(value.get("message"))


def _in_common_names(message: dict[str, Any]) -> dict[str, Any]:
    """Return a message with `role` and `content`, for which ShareGPT and many teams' logs have names of their own."""
    if not isinstance(role := message.get("role") or message.get("from"), str):
        return message
    content = message.get("content") or message.get("text") or message.get("value")
    return message | {"role": _OTHER_ROLES.get(role.lower(), role), "content": content}
