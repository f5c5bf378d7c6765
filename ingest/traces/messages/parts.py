"""Reads one part of a message: a text, a request for a tool, or a tool's result. Reasoning gives nothing.

Most senders name a part's kind under `type`. Google and Bedrock name it by the key that holds it.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

from canaryloop.events import as_text
from canaryloop.ingest.traces.rows import Call
from canaryloop.json_codec import decode_json

PartKind = Literal["text", "request", "result", "reasoning"]

_TYPES: dict[str, PartKind] = {
    **dict.fromkeys(("text", "input_text", "output_text", "refusal", "user-prompt"), "text"),
    **dict.fromkeys(("tool_call", "tool_use", "tool-call", "function_call", "custom_tool_call"), "request"),
    **dict.fromkeys(("tool_call_response", "tool_result", "tool-result", "tool-return"), "result"),
    **dict.fromkeys(("function_call_output", "custom_tool_call_output"), "result"),
    **dict.fromkeys(("reasoning", "thinking", "redacted_thinking"), "reasoning"),
}
_HOLDERS: dict[str, PartKind] = {
    **dict.fromkeys(("function_call", "functionCall", "toolUse", "tool_call", "toolRequest"), "request"),
    **dict.fromkeys(
        ("function_response", "functionResponse", "toolResult", "tool_call_result", "toolResponse"), "result"
    ),
    "reasoningContent": "reasoning",
}
_ID_KEYS = ("call_id", "tool_call_id", "toolCallId", "tool_use_id", "toolUseId", "id", "ref")
_NAME_KEYS = ("name", "toolName", "tool_name")
_BLOCK_STARTS = ('[{"text"', '[{"type"', '[{"json"')
# The Vercel AI SDK gives a result as one of these types and a `value`.
_RESULT_TYPES = ("text", "json", "error-text", "error-json", "content")


def structured(value: object) -> Any:
    """Return the parsed value of a text that holds a JSON array, object or string, and any other value unchanged."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{", '"')):
        with suppress(ValueError):
            return decode_json(value)
    return value


def part_kind(value: object) -> PartKind | None:
    """Return the kind of a value that is surely a part. An application's own object with a `text` has none."""
    if not isinstance(value, dict):
        return None
    if word := value.get("type") or value.get("part_kind"):
        return _TYPES.get(str(word))
    if value.get("thought") is True:
        return "reasoning"
    for key, kind in _HOLDERS.items():
        if isinstance(value.get(key), dict):
            return kind
    return "text" if len(value) == 1 and "text" in value else None


def read_parts(content: object) -> tuple[str, list[Call]]:
    """Return the text of a message's content, and its calls. A call that is a result has no name."""
    if isinstance(content, str):
        if not (content.startswith("[{") and are_parts(parts := structured(content))):
            return content, []
        content = parts
    texts, calls = [], []
    for part in content if isinstance(content, list) else [content]:
        if not isinstance(part, dict):
            texts.append("" if part is None else as_text(part))
        elif (kind := part_kind(part)) == "request":
            calls.append(read_request(_held(part)))
        elif kind == "result":
            body = _held(part)
            calls.append(Call(_id(body), result=result_text(_given(body, "response", "result", "output", "content"))))
        elif kind == "text" or not (kind or part.get("type") or part.get("part_kind")):
            texts.append(as_text(part.get("content") or part.get("text") or part.get("refusal") or ""))
    return "\n".join(filter(None, texts)), calls


def are_parts(value: object) -> bool:
    """Return whether a value is a list of parts, and not one of messages or of an application's own objects."""
    return (
        isinstance(value, list)
        and all(isinstance(each, dict) and "role" not in each for each in value)
        and any(map(part_kind, value))
    )


def read_request(call: dict[str, Any]) -> Call:
    """Return the call that a model asks for."""
    function = call["function"] if isinstance(call.get("function"), dict) else call
    arguments = _given(function, "arguments", "args", "input")
    return Call(_id(call), str(_given(function, *_NAME_KEYS) or ""), read_arguments(arguments))


def read_arguments(value: object) -> str:
    """Return arguments as JSON with sorted keys, so that a repeated call is known however it was written."""
    return "" if value is None else as_text(structured(value))


def result_text(value: object) -> str:
    """Return a tool's result as text, without the blocks that a framework has put around it."""
    if isinstance(value, dict) and value.keys() == {"type", "value"} and value["type"] in _RESULT_TYPES:
        value = value["value"]
    blocks = structured(value) if isinstance(value, str) and value.startswith(_BLOCK_STARTS) else value
    if isinstance(blocks, list) and blocks:
        if all(part_kind(each) == "text" for each in blocks):
            return read_parts(blocks)[0]
        if len(blocks) == 1 and isinstance(blocks[0], dict) and blocks[0].keys() == {"json"}:
            value = blocks[0]["json"]
    return "" if value is None else as_text(value)


def _held(part: dict[str, Any]) -> dict[str, Any]:
    return next((part[key] for key in _HOLDERS if isinstance(part.get(key), dict)), part)


def _id(body: dict[str, Any]) -> str:
    """Return a call's id. Google may give none, and then matches a result to its request by the tool's name."""
    body = origin if isinstance(origin := body.get("origin"), dict) else body  # Haystack's result holds its request.
    return str(_given(body, *_ID_KEYS) or _given(body, *_NAME_KEYS) or "")


def _given(body: Mapping[str, Any], *keys: str) -> Any:
    return next((body[key] for key in keys if body.get(key) is not None), None)
