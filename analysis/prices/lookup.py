"""Looks up a model's rates in the settings, or else in the data that ships with genai-prices."""

from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from typing import TYPE_CHECKING, NamedTuple

from canaryloop.analysis.prices.listed_models import find_listed_model
from canaryloop.rates import Rate, split_price_name
from canaryloop.settings import Price

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice

_MILLION = 1_000_000

# By the identity of the library's price objects, which live as long as the process.
_rates_by_price: dict[int, list[Rate]] = {}


class UnpricedModels(NamedTuple):
    """The models whose cost is unknown, by cause. Each text lists them for a sentence, or is empty."""

    without_price: str = ""
    without_usage: str = ""


def rates_for(name: str, time: datetime, overrides: Mapping[str, Price]) -> list[Rate]:
    """Return the rates in force at `time`, and none where the price is unknown. `name` is as `price_name` gives it."""
    model, provider = split_price_name(name)
    own = {key.lower(): price for key, price in overrides.items()}
    if price := own.get(name.lower()) or own.get(model.lower()):
        return [_own_rate(price)]
    known = find_listed_model(model, provider)
    if known is None:
        return []
    listed = known.get_prices(time)
    if id(listed) not in _rates_by_price:
        _rates_by_price[id(listed)] = _measure_rates(listed)
    return _rates_by_price[id(listed)]


def _own_rate(price: Price) -> Rate:
    read, write = (price.input if each is None else each for each in (price.cached_input, price.cache_write))
    return Rate(0, 0.0, *(each / _MILLION for each in (price.input, read, write, price.output, price.output)))


def _measure_rates(price: "ModelPrice") -> list[Rate]:
    """Return the rates of one of the library's prices, since the library is too slow to ask for every turn.

    Cost is linear within a tier, so the costs of six calls give the tier's rates.
    """
    from genai_prices.types import TieredPrices, Usage

    if price.input_mtok is None and any(vars(price).values()):
        return []  # Priced by the hour or the page, which tokens do not tell.

    def cost(tokens: int, output: int = 0, **parts: int) -> Decimal:
        return price.calc_price(Usage(input_tokens=tokens, output_tokens=output, **parts))["total_price"]

    tiered = (value for value in vars(price).values() if isinstance(value, TieredPrices))
    rates = []
    for start in sorted({0, *(tier.start + 1 for value in tiered for tier in value.tiers)}):
        base = cost(start)
        with_one_more = (
            cost(start + 1),
            cost(start + 1, cache_read_tokens=1),
            cost(start + 1, cache_write_tokens=1),
            cost(start, 1),
            cost(start, 1, output_reasoning_tokens=1),
        )
        per_token = [each - base for each in with_one_more]
        rates.append(Rate(start, float(base - per_token[0] * start), *map(float, per_token)))
    return rates
