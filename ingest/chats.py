"""Reads the question and the answer from a chat log's messages."""

from typing import Any

from canaryloop.ingest.otlp.messages import read_input, read_output, structured

_SPEAKERS = ("human", "ai", "gpt")


def chat_in(value: object) -> Any:
    """Return the messages that a value holds, as JSON text too, or None if it is something else."""
    chat = structured(value)
    if isinstance(chat, dict) and isinstance(inner := chat.get("messages") or chat.get("choices"), list):
        return chat if any(map(_is_message, inner)) else None
    if isinstance(chat, list) and any(map(_is_message, chat)):
        # ShareGPT's layout has names of its own.
        return [_from_sharegpt(each) if isinstance(each, dict) and "from" in each else each for each in chat]
    return chat if _is_message(chat) else None


def text_of(field: str, value: Any) -> Any:
    """Return the user's last message for `question`, and the reply to it for `answer`. What is no chat is kept."""
    if (chat := chat_in(value)) is None:
        return value
    return (read_input if field == "question" else read_output)(chat)[0] or None


def _is_message(value: object) -> bool:
    if not isinstance(value, dict):
        return False
    if "role" in value:
        return not value.keys().isdisjoint(("content", "parts", "tool_calls"))
    return "lc" in value or value.get("type", value.get("from")) in _SPEAKERS or _is_message(value.get("message"))


def _from_sharegpt(message: dict[str, Any]) -> dict[str, Any]:
    return {"role": "assistant" if message["from"] == "gpt" else message["from"], "content": message.get("value")}
