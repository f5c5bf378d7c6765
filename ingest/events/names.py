"""Recognises the names of fields, types and kinds, however they are spelled."""

import difflib
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import get_args

from canaryloop.events import MODELS, ToolCall
from canaryloop.formats.names import LONGEST_QUOTE, fold

FIELDS_BY_TYPE = {name: frozenset(model.model_fields) for name, model in MODELS.items()}
FIELDS = frozenset().union(*FIELDS_BY_TYPE.values())
CALL_FIELDS = frozenset(ToolCall.__annotations__)
KINDS_BY_TYPE = {name: get_args(MODELS[name].model_fields["kind"].annotation) for name in ("feedback", "signal")}
ATTRIBUTE = "attributes."

_FIELDS = {fold(field): field for field in FIELDS}
_WORDS = {fold(word): word for words in (MODELS, *KINDS_BY_TYPE.values()) for word in words}

# What other programs call our fields. These are only hinted at, and never read as the field.
_OTHER_NAMES = {
    "agent": "agent_name agent_id app bot",
    "answer": "reply response output completion 回答 回复 答案",
    "args": "arguments parameters params input",
    "cached_input_tokens": "cached_tokens cache_read_tokens cache_read_input_tokens",
    "cache_write_tokens": "cache_creation_input_tokens",
    "cost_usd": "cost total_cost price",
    "error": "exception error_message failed 错误",
    "input_tokens": "prompt_tokens tokens_in",
    "latency_ms": "latency duration elapsed took response_time 耗时 延迟",
    "model": "model_name model_id 模型",
    "output_tokens": "completion_tokens tokens_out",
    "question": "prompt query input user_input user_message messages 问题 提问",
    "result": "output response",
    "session_id": "session conversation_id thread_id chat_id 会话 会话id",
    "text": "comment",
    "time": "timestamp created created_at date datetime ts start_time started_at 时间 日期",
    "tools": "tool_calls",
    "turn_id": "message_id request_id",
    "type": "event event_type",
    "user_id": "user uid customer_id 用户 用户id",
    "value": "score rating",
    "version": "agent_version release 版本",
}
# A typo leaves a name at least this similar to its field. `total_tokens` is less similar to `output_tokens`.
_LEAST_LIKENESS = 0.8


@lru_cache(4096)
def field_named(name: str) -> str | None:
    """Return the field, or the `attributes.NAME`, that a key or a column stands for."""
    head, _, attribute = name.partition(".")
    if attribute.strip() and fold(head) == "attributes":
        return ATTRIBUTE + attribute.strip()
    return _FIELDS.get(fold(name))


def word_named(value: object) -> str | None:
    """Return the type or kind of event that a value stands for."""
    return _WORDS.get(fold(value)) if isinstance(value, str) and len(value) <= LONGEST_QUOTE else None


def likely_field(name: str, valid: Collection[str]) -> str | None:
    """Return the valid field that an unknown name is a misspelling of or another word for, if there is one."""
    folded = fold(name[:LONGEST_QUOTE])
    for field, others in _OTHER_NAMES.items():
        if field in valid and folded in map(fold, others.split()):
            return field
    by_folded = {fold(field): field for field in valid}
    close = difflib.get_close_matches(folded, by_folded, 1, _LEAST_LIKENESS)
    return by_folded[close[0]] if close else None


def nearest(name: str, valid: Iterable[str]) -> str:
    start = name[:LONGEST_QUOTE].lower()
    return max(sorted(valid), key=lambda other: difflib.SequenceMatcher(None, start, other).ratio())
