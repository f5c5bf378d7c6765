"""Finds the entry of genai-prices that stands for a model, from the names that applications and frameworks send."""

import re
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

_LONGEST_NAME = 500
_LOCAL_PROVIDER = re.compile(
    r"ollama|vllm|sglang|llama.?cpp|llamafile|lm.?studio|lmdeploy|xinference|gpt4all|^local|^(tgi|mlx|self.?hosted)$"
)
# The library's id by the start of a provider's name, where the library would not find it or would find another.
_PROVIDER_IDS = {
    "az.": "azure",
    "azure": "azure",
    "aws": "aws",
    "gcp.vertex.agent": "",  # This is Google ADK, which calls anyone's models.
    "gcp.": "google",
    "x_ai": "x-ai",
    "fireworks": "fireworks",
    "together": "together",
    "zhipu": "zhipuai",
}
# Their names are also sent for other hosts, and other hosts' models are also sent under their names.
_LOOSELY_NAMED = ("openai", "anthropic", "google", "azure", "aws")
# A path that says nothing of the price, as in Google's resource names and Bedrock's ARNs.
_PATH = re.compile(r"^(((projects|publishers)/.*/)?models|arn:aws[^/]*|litellm(_proxy)?|converse|invoke|responses)/")
_PREFIX = re.compile(r"([a-z_-]+)[/:](.+)")
_LOCAL_FILE = re.compile(r"^[.~]*/|^hf\.co/|^[^@].*\b(gguf|awq|gptq|mlx)\b")
# As Ollama's `deepseek-r1:7b`. Bedrock's versions, fine-tuned models and OpenRouter's variants have colons too.
_LOCAL_TAG = re.compile(r"(?!ft:)[^:]+:(?!(\d+(:\w+)?|free|batch|thinking|extended|beta|nitro|floor|online)$).+")
# Open weights are published under their size, and anyone may serve them.
_OPEN_WEIGHTS = re.compile(r"[-_/][\dx.]+b(-(a\d+b|\d+e?|v[\d.]+|instruct|it|chat|base|thinking|fp8))*$")
# The makers of models that the library lists, but does not tell by their names.
_MAKERS = {
    "aws": re.compile(r"([a-z-]+\.)?(anthropic|amazon|meta|mistral|cohere|ai21|deepseek|qwen|openai|writer)\.[a-z]"),
    "openai": re.compile(r"text-embedding-(3|ada)|chatgpt-|codex-|ft:"),
}


@lru_cache(maxsize=1024)
def find_listed_model(model: str, provider: str = "") -> "ModelInfo | None":
    """Return the library's entry, or None if it has none, the model runs locally or its host is in doubt.

    A provider that the library does not know, such as a framework's name, counts as none.
    """
    if len(model) > _LONGEST_NAME:
        return None
    model, provider = _PATH.sub("", model.lower()), provider.lower()
    prefix, rest = match.groups() if (match := _PREFIX.fullmatch(model)) else ("", model)
    if _LOCAL_PROVIDER.search(provider) or _LOCAL_PROVIDER.search(prefix):
        return None
    host, named = _provider_named(provider), _provider_named(prefix)
    is_certain = host is not None and host.id not in _LOOSELY_NAMED
    if host and (is_certain or named is not host) and host.id != "openai" and (found := _listed_by(host, model)):
        return found
    if named and (named is host or not is_certain):
        return find_listed_model(rest, prefix)
    if is_certain or _LOCAL_TAG.fullmatch(model) or _LOCAL_FILE.search(model):
        return None
    # Any server that speaks OpenAI's protocol goes by its name, and OpenAI does not serve its own open weights.
    if host and not _OPEN_WEIGHTS.search(model) and (found := _listed_by(host, model)):
        return found
    return _by_name_alone(model)


def _providers() -> "list[Provider]":
    # The library is slow to import, and is not needed where turns carry their cost.
    from genai_prices.data_snapshot import get_snapshot

    return get_snapshot().providers


def _provider_named(name: str) -> "Provider | None":
    """Return the provider of a name such as `aws.bedrock` or `groq.chat`, whose first part says the most."""
    from genai_prices.data_snapshot import find_provider_by_id

    name = next((known for start, known in _PROVIDER_IDS.items() if name.startswith(start)), name)
    return find_provider_by_id(_providers(), name.partition(".")[0])


def _listed_by(provider: "Provider | None", model: str) -> "ModelInfo | None":
    if provider is None or _LOCAL_TAG.fullmatch(model):
        return None
    return provider.find_model(model, all_providers=_providers())


def _by_name_alone(model: str) -> "ModelInfo | None":
    """Return the maker's entry, or else that of the hosts that list the model, if they agree on its price."""
    providers = _providers()
    makers = [each for each in providers if each.id in _MAKERS and _MAKERS[each.id].match(model)]
    makers += [each for each in providers if each.model_match and each.model_match.is_match(model)]
    if _OPEN_WEIGHTS.search(model):
        # Only a name that one host has made its own says who served it.
        makers, providers = [each for each in makers if each.id not in ("openai", "deepseek")], []
    if makers and (found := makers[0].find_model(model)):
        return found
    # Hugging Face's hosts list repositories, whose names local servers use too. Copilot is paid by subscription.
    hosts = [each for each in providers if not each.id.startswith(("huggingface", "github-copilot"))]
    entries = {each.id: found for each in hosts if (found := each.find_model(model)) and not _is_free(found)}
    resold = entries.pop("openrouter", None)
    first = next(iter(entries.values()), resold)
    return first if first and all(each.prices == first.prices for each in entries.values()) else None


def _is_free(model: "ModelInfo") -> bool:
    """Return whether a host gives the model away, which says nothing of what it costs elsewhere."""
    return not isinstance(model.prices, list) and not any(vars(model.prices).values())
