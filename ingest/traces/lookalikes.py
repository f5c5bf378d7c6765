"""Guesses from an attribute's name which field it may hold. The rules are narrow, as a wrong guess does harm."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from canaryloop.settings.otlp import SpanField

LONGEST_NAME = 120

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\da-zA-Z_]+")
_TRANSLATIONS = {
    "用户": "user", "用戶": "user", "会话": "session", "會話": "session", "对话": "conversation", "编号": "id",
    "标识": "id", "版本号": "version", "版本": "version", "应用": "app", "问题": "question", "提问": "question",
    "回答": "answer", "回复": "reply", "答案": "answer", "输入": "input", "输出": "output", "参数": "arguments",
    "工具": "tool", "名称": "name", "模型": "model", "数据库": "database",
}  # fmt: skip
_CHINESE = re.compile("|".join(sorted(_TRANSLATIONS, key=len, reverse=True)))
# These namespaces describe the machine, the protocol or a store. A number marks one member of a list.
_FOREIGN = re.compile(
    r"^(http|url|net|network|server|rpc|grpc|messaging|process|os|host|k 8 s|container|cloud|aws|azure|faas|"
    r"telemetry|otel|code|exception|browser|device|user agent|thread (id|name)$|graphql|feature flag|peer)\b"
    r"|\b(db|database|sql|mysql|postgres|postgresql|redis|mongo|mongodb|kafka|elasticsearch|mcp|schema|template)\b"
)
_MEMBER = re.compile(r"\.\d+(\.|$)")
_OF_MODELS = re.compile(r"^(ai|gen ai)\b|\b(llm|genai|openai|anthropic|langchain|chatbot)\b")

# These words mark an id as something else's than the conversation's or its user's.
_OTHERS = (
    "tool|tools|function|args|arguments|params|result|response|output|order|ticket|target|recipient|owner|author|"
    "assignee|operator|admin|staff|parent|previous|sandbox|cookie|token|auth|login|payment|checkout|worker"
)
_NOT_SAID = (
    "system|developer|tool|tools|function|search|retrieval|retriever|embedding|"
    "rewritten|expected|max|num|is|has|faq|quiz|survey|security"
)
_NOT_THE_WHOLE = "max|min|limit|budget|remaining|price|per|details|audio|image|reasoning"
_NOT_USED = f"{_NOT_THE_WHOLE}|estimated|cost"
_NOT_SPENT = f"{_NOT_THE_WHOLE}|tool|order|shipping|time|input|prompt|output|completion|cache|cached"
_ID = " ?(id|uuid|key)"
_TEXT = "( (text|value|content|messages?))?"
_TOKENS = "tokens?( count| used)?"

_IDS, _TEXTS, _NUMBERS = (str, int), (str, list, dict), (int, float, str)


@dataclass(frozen=True)
class _Rule:
    """Matches names whose last words fit one of `endings`, the surest first, and have no word of `unless`."""

    field: SpanField
    types: tuple[type, ...]
    unless: str
    endings: tuple[str, ...]


_RULES = (
    _Rule(
        "session_id",
        _IDS,
        _OTHERS,
        (f"(conversation|conv|dialog|dialogue){_ID}", f"(session|thread|chat){_ID}", "session"),
    ),
    _Rule(
        "user_id",
        _IDS,
        f"{_OTHERS}|prompt|message|role|cpu",
        (f"(user|enduser){_ID}", f"(customer|visitor|member){_ID}|uid|open ?id", "user"),
    ),
    _Rule(
        "version",
        (str, int, float),
        "tool|sdk|api|model|library|lib|client|protocol|runtime|framework",
        (
            r"(agent|\w*bot|assistant|canary) (version|release)",
            r"(\w*app|application|deployment|deploy|release|build|prompt|workflow|metadata) (version|release)|^version",
            "version",
        ),
    ),
    _Rule(
        "cached_input_tokens",
        _NUMBERS,
        f"{_NOT_USED}|write|creation|miss",
        (f"(cached|cache (read|hit))( input| prompt)? {_TOKENS}|{_TOKENS} cached",),
    ),
    _Rule(
        "input_tokens",
        _NUMBERS,
        f"{_NOT_USED}|cache|cached",
        (f"(input|prompt|in) {_TOKENS}|({_TOKENS}|usage) (input|prompt|in)",),
    ),
    _Rule(
        "output_tokens",
        _NUMBERS,
        _NOT_USED,
        (f"(output|completion|out) {_TOKENS}|({_TOKENS}|usage) (output|completion|out)",),
    ),
    _Rule("cost_usd", _NUMBERS, _NOT_SPENT, ("cost( in)? usd|usd cost",)),
    # A bare `cost` is often a duration, which is then a whole number.
    _Rule("cost_usd", (float,), _NOT_SPENT, ("cost usd", "cost|cost total")),
    _Rule("model", (str,), "car|data|product|rerank|judge|fallback", ("model( name| id)?",)),
    _Rule("tool_name", (str,), "choice", ("tool( call)? name|tool",)),
    _Rule(
        "input",
        _TEXTS,
        _NOT_SAID,
        (f"(question|utterance|user (input|message|query|prompt|text)){_TEXT}", f"(query|prompt|input){_TEXT}"),
    ),
    _Rule(
        "output",
        _TEXTS,
        _NOT_SAID,
        (f"(answer|reply|(assistant|bot) (message|response)){_TEXT}", f"(response|completion|output){_TEXT}"),
    ),
    # OpenInference's `tool.parameters` is the tool's schema.
    _Rule(
        "tool_args",
        _TEXTS,
        "definition|^tool parameters",
        ("(args|arguments|kwargs)( json| value)?", "(params|parameters|inputs?)( json| value)?"),
    ),
    _Rule("tool_result", _TEXTS, "definition", (f"(result|output){_TEXT}",)),
)
ANY_VERSION = 2
"""The rank of a version that may be any library's."""


class Lookalike(NamedTuple):
    """A field that a name may stand for, if its value has one of `types`. The lowest `rank` is the surest."""

    field: SpanField
    rank: int
    types: tuple[type, ...]


@lru_cache(maxsize=4096)
def lookalikes(name: str) -> tuple[Lookalike, ...]:
    """Return the fields that an attribute may hold. Its name has at most LONGEST_NAME characters."""
    words = _words(name)
    if _FOREIGN.search(words) or _MEMBER.search(name):
        return ()
    found = []
    for rule in _RULES:
        rank = next((at for at, ending in enumerate(rule.endings) if re.search(rf"\b({ending})$", words)), None)
        if rank is not None and not re.search(rf"\b({rule.unless})\b", words):
            found.append(Lookalike(rule.field, rank, rule.types))
    return tuple(found)


def is_of_models(name: str) -> bool:
    """Return whether a name is in a namespace that has to do with language models."""
    return bool(_OF_MODELS.search(_words(name)))


def _words(name: str) -> str:
    spelt = _CHINESE.sub(lambda found: f" {_TRANSLATIONS[found[0]]} ", name)
    return " ".join(_WORD.findall(spelt)).lower()
