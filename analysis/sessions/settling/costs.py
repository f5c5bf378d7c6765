"""Prices turns in SQL, and looks up the rates for those that came with tokens and no cost."""

from canaryloop.analysis.prices.lookup import rates_for
from canaryloop.analysis.sessions.settling.workspace import Workspace
from canaryloop.rates import VIA

# Some providers are cheaper at certain hours, and those begin and end on the half hour.
_PRICE_SLOT = "toDateTime(toStartOfInterval(time, INTERVAL 30 MINUTE), 'UTC')"
PRICE_NAME = f"toString(if(provider = '' OR model = '', model, model || '{VIA}' || provider))"

# A stream that has no usage often reports zeros in its place, and a cost that was worked out from them is zero too.
_ALL_ZERO = "ifNull(input_tokens, output_tokens) = 0 AND ifNull(output_tokens, 0) = 0 AND NOT failed"
STATED_COST = f"if(ifNull(cost_usd = 0 AND model != '' AND {_ALL_ZERO}, false), NULL, cost_usd)"
_EMBEDS = "positionCaseInsensitive(model, 'embed') > 0"
_ONE_ZERO = f"answered AND NOT failed AND (input_tokens = 0 OR output_tokens = 0 AND NOT {_EMBEDS})"
LACKS_USAGE = f"""(
    input_tokens IS NULL OR output_tokens IS NULL AND NOT {_EMBEDS} OR ifNull({_ALL_ZERO} OR {_ONE_ZERO}, false)
)"""
SENT_TOKENS = "(input_tokens IS NOT NULL OR output_tokens IS NOT NULL)"

WITH_RATES = f"""
    ASOF LEFT JOIN rates
        ON {PRICE_NAME} = rate_name AND toUInt32({_PRICE_SLOT}) = slot AND ifNull(input_tokens, 0) >= from_tokens
"""
# This is `cost_of`, for a row of events WITH_RATES.
COST = f"""
    coalesce({STATED_COST}, multiIf(
        input_tokens IS NOT NULL AND per_request + per_input + per_output = 0, 0,
        {LACKS_USAGE}, NULL,
        -- An embedding has no output, so these tokens are those of several models together.
        {_EMBEDS} AND output_tokens > 0, NULL,
        per_request
            + (input_tokens - ifNull(cached_input_tokens, 0) - ifNull(cache_write_tokens, 0)) * per_input
            + ifNull(cached_input_tokens, 0) * per_cached_input
            + ifNull(cache_write_tokens, 0) * per_cache_write
            + (ifNull(output_tokens, 0) - ifNull(reasoning_tokens, 0)) * per_output
            + ifNull(reasoning_tokens, 0) * per_reasoning
    ))
"""

_UNPRICED = f"""
    SELECT DISTINCT {PRICE_NAME}, {_PRICE_SLOT} FROM current_turns WHERE {STATED_COST} IS NULL AND model != ''
"""
_STRUCTURE = """
    rate_name String, slot UInt32, from_tokens UInt32, per_request Nullable(Float64), per_input Float64,
    per_cached_input Float64, per_cache_write Float64, per_output Float64, per_reasoning Float64
"""


def stage_rates(workspace: Workspace) -> None:
    """Stage `rates`, with no row for a model whose price is unknown."""
    rates = [
        {"rate_name": name, "slot": int(slot.timestamp()), **vars(rate)}
        for name, slot in workspace.rows(_UNPRICED)
        for rate in rates_for(name, slot, workspace.settings.prices)
    ]
    workspace.upload(
        "rates", _STRUCTURE, {name: [rate[name] for rate in rates] for name in (rates[0] if rates else ())}
    )
