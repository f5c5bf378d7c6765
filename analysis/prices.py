"""What a model's tokens cost: from the settings, else from the data that ships with genai-prices."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING

from canaryloop.settings import Price

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

_MILLION = 1_000_000


@dataclass(frozen=True)
class Rate:
    """USD for a turn of at least `from_tokens` input tokens. Long prompts cost more a token with some models."""

    from_tokens: int
    per_request: float
    per_input: float
    per_cached_input: float
    per_output: float


# By the identity of the library's price objects, which live as long as the process.
_rates_by_price: dict[int, list[Rate]] = {}


def rates_for(model: str, time: datetime, overrides: Mapping[str, Price]) -> list[Rate]:
    """The rates in force at `time`, and none where the price is unknown."""
    for name, price in overrides.items():
        if name.lower() == model.lower():
            cached = price.input if price.cached_input is None else price.cached_input
            return [Rate(0, 0.0, price.input / _MILLION, cached / _MILLION, price.output / _MILLION)]
    known = _find_model(model)
    if known is None:
        return []
    listed = known.get_prices(time)
    if id(listed) not in _rates_by_price:
        _rates_by_price[id(listed)] = _measure_rates(listed)
    return _rates_by_price[id(listed)]


@lru_cache(maxsize=1024)
def _find_model(model: str) -> "ModelInfo | None":
    from genai_prices import Usage, calc_price  # Slow to import, and not needed where turns carry their cost.

    try:
        # This provider id makes the library read a prefix, as in "openai/gpt-4o".
        return calc_price(Usage(), model, provider_id="litellm").model
    except LookupError:
        return None


def _measure_rates(price: "ModelPrice") -> list[Rate]:
    """The library is too slow to ask for every turn. Cost is linear within a tier, so four questions give its rates."""
    from genai_prices.types import TieredPrices, Usage

    if price.input_mtok is None and any(vars(price).values()):
        return []  # Priced by the hour or the page, which tokens do not tell.

    def cost(tokens: int, cached: int = 0, output: int = 0) -> Decimal:
        return price.calc_price(Usage(input_tokens=tokens, cache_read_tokens=cached, output_tokens=output))[
            "total_price"
        ]

    tiered = (value for value in vars(price).values() if isinstance(value, TieredPrices))
    rates = []
    for start in sorted({0, *(tier.start + 1 for value in tiered for tier in value.tiers)}):
        base = cost(start)
        per_input = cost(start + 1) - base
        per_cached, per_output = cost(start + 1, cached=1) - base, cost(start, output=1) - base
        rates.append(Rate(start, *map(float, (base - per_input * start, per_input, per_cached, per_output))))
    return rates
