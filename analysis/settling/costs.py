"""Looks up the rates of the turns that came with tokens and no cost."""

from canaryloop.analysis.prices import rates_for
from canaryloop.analysis.settling.workspace import Workspace

# Some providers are cheaper at certain hours, and those begin and end on the half hour.
PRICE_SLOT = "toDateTime(toStartOfInterval(time, INTERVAL 30 MINUTE), 'UTC')"

_UNPRICED = f"SELECT DISTINCT model, {PRICE_SLOT} FROM current_turns WHERE cost_usd IS NULL AND model != ''"
_STRUCTURE = """
    rate_model String, slot UInt32, from_tokens UInt32,
    per_request Nullable(Float64), per_input Float64, per_cached_input Float64, per_output Float64
"""


def stage_rates(workspace: Workspace) -> None:
    """Stage `rates`, with no row for a model whose price is unknown."""
    rates = [
        {"rate_model": model, "slot": int(slot.timestamp()), **vars(rate)}
        for model, slot in workspace.rows(_UNPRICED)
        for rate in rates_for(model, slot, workspace.settings.prices)
    ]
    workspace.upload(
        "rates", _STRUCTURE, {name: [rate[name] for rate in rates] for name in (rates[0] if rates else ())}
    )
