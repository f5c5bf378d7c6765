"""Defines a model's rates, the counts of tokens that they apply to, and the name under which they are looked up."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

VIA = " via "


class TokenCounts(NamedTuple):
    """The tokens of a call, under the names of a turn's fields. Input and output include their parts."""

    input_tokens: int = 0
    cached_input_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    reasoning_tokens: int = 0


@dataclass(frozen=True)
class Rate:
    """What a call of at least `from_tokens` input tokens costs, in USD. Some models charge more for long prompts."""

    from_tokens: int
    per_request: float
    per_input: float
    per_cached_input: float
    per_cache_write: float
    per_output: float
    per_reasoning: float

    @property
    def is_free(self) -> bool:
        return not (self.per_request or self.per_input or self.per_output)


def cost_of(tokens: TokenCounts, rates: Sequence[Rate]) -> float | None:
    """Return the cost of one call in USD, or None without a rate. `rates` must be in order of `from_tokens`."""
    if not (reached := [rate for rate in rates if rate.from_tokens <= tokens.input_tokens]):
        return None
    rate = reached[-1]
    return (
        rate.per_request
        + (tokens.input_tokens - tokens.cached_input_tokens - tokens.cache_write_tokens) * rate.per_input
        + tokens.cached_input_tokens * rate.per_cached_input
        + tokens.cache_write_tokens * rate.per_cache_write
        + (tokens.output_tokens - tokens.reasoning_tokens) * rate.per_output
        + tokens.reasoning_tokens * rate.per_reasoning
    )


def price_name(model: str, provider: str) -> str:
    """Return the name of a model in warnings and in the setting `prices`, such as `llama3 via ollama`."""
    return model + VIA + provider if provider else model


def split_price_name(name: str) -> tuple[str, str]:
    """Return the model and the provider, which may be empty."""
    model, _, provider = name.partition(VIA)
    return model, provider
