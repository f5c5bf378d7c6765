"""The other names under which instrumentations and frameworks send a call's provider, tokens and cost."""

import re

from canaryloop.ingest.traces.conventions.convention import Attributes, Convention

_USAGE, _DETAILS = "gen_ai.usage.", "gen_ai.usage.details."
_READS, _WRITES = _USAGE + "cache_read.input_tokens", _USAGE + "cache_creation.input_tokens"
# Pydantic AI's, OpenLIT's and LiteLLM's.
_ESTIMATES = ("operation.cost", "gen_ai.usage.cost", "gen_ai.cost.total_cost", "litellm.cost.total")
_PROVIDERS = ("gen_ai.provider.name", "gen_ai.system")
# These serve other makers' models, at prices of their own.
_HOSTS = {
    "azure.com": "azure",
    "cerebras.ai": "cerebras",
    "fireworks.ai": "fireworks",
    "groq.com": "groq",
    "novita.ai": "novita",
    "openrouter.ai": "openrouter",
    "together.xyz": "together",
}
_OPENAI, _OLLAMA_PORT = "api.openai.com", 11434
_BEDROCK_ID_WITHOUT_VENDOR = re.compile(r"[\w-]+-v\d+(:\d+)?")


def prepare_usage(attributes: Attributes) -> None:
    """Name the real host, drop estimates of zero, and complete Bedrock's total."""
    if attributes.get("server.address", _OPENAI) != _OPENAI:
        _name_the_host(attributes)
    # A framework's estimate is zero for any model that its own price list lacks.
    for key in _ESTIMATES:
        if attributes.get(key) == 0:
            del attributes[key]
    # OpenLLMetry leaves Bedrock's cache out of both the input and the total. It is known by how it cuts a model's id.
    if "gen_ai.prompt_caching" in attributes or (
        attributes.get("gen_ai.provider.name") == "aws.bedrock"
        and _BEDROCK_ID_WITHOUT_VENDOR.fullmatch(str(attributes.get("gen_ai.request.model")))
    ):
        parts = [attributes.get(key, 0) for key in (_USAGE + "input_tokens", _USAGE + "output_tokens", _READS, _WRITES)]
        if parts[0] and all(isinstance(part, int) for part in parts):
            attributes[_USAGE + "total_tokens"] = sum(parts)


def _name_the_host(attributes: Attributes) -> None:
    """Replace the provider `openai`, which is sent for any server that OpenAI's library is pointed at."""
    domain = ".".join(str(attributes["server.address"]).split(".")[-2:])
    host = "ollama" if attributes.get("server.port") == _OLLAMA_PORT else _HOSTS.get(domain)
    for key in _PROVIDERS:
        if host and attributes.get(key) == "openai":
            attributes[key] = host


USAGE = Convention(
    {
        # OpenInference's `llm.system` names the protocol, and its `llm.provider` the host.
        "provider": ("llm.provider", "llm.system"),
        "input_tokens": ("llm.usage.prompt_tokens",),
        "cached_input_tokens": (
            _USAGE + "cache_read_input_tokens",
            _USAGE + "cached_tokens",
            _USAGE + "prompt_tokens_details.cached_tokens",
            _DETAILS + "cache_read_tokens",
            _DETAILS + "cache_read_input_tokens",
            _DETAILS + "cached_tokens",
            _DETAILS + "cached_content_tokens",
            _DETAILS + "prompt_cache_hit_tokens",
            "llm.token_count.prompt_details.cache_input",
        ),
        "cache_write_tokens": (
            _USAGE + "cache_write.input_tokens",
            _WRITES,
            _USAGE + "cache_creation_input_tokens",
            _USAGE + "cache_write_input_tokens",
            _USAGE + "prompt_tokens_details.cache_creation_tokens",
            _DETAILS + "cache_write_tokens",
            _DETAILS + "cache_creation_input_tokens",
            "llm.token_count.prompt_details.cache_write",
        ),
        "output_tokens": ("llm.usage.completion_tokens",),
        "reasoning_tokens": (
            _USAGE + "reasoning.output_tokens",
            _USAGE + "reasoning_tokens",
            _USAGE + "completion_tokens_details.reasoning_tokens",
            _DETAILS + "reasoning_tokens",
            _DETAILS + "thoughts_tokens",
            _DETAILS + "thinking_tokens",
            "llm.usage.reasoning_tokens",
            "llm.token_count.completion_details.reasoning",
        ),
        "total_tokens": (_USAGE + "total_tokens", "llm.usage.total_tokens", "llm.token_count.total"),
        "cost_usd": _ESTIMATES,
    },
    # These give no kind. A span that has one of them may need correcting.
    {key: {} for key in (*_ESTIMATES, *_PROVIDERS)},
    prepare_usage,
    rank=110,
)
