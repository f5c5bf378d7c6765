"""Splits a rise in cost into more turns, more tokens, a lost cache and a dearer model.

A session's cost is the product of four factors: its turns, the worth of a turn's tokens, what the cache leaves of that,
and the price. Each factor's part of the rise is its part of the rise of the logarithm.
"""

from collections.abc import Iterator
from math import log

import numpy as np
from scipy.optimize import nnls

from canaryloop.analysis.explanation.candidates import Shift
from canaryloop.analysis.explanation.cause import Kind, Suspect
from canaryloop.analysis.explanation.findings import LEAST_PART, Finding, found
from canaryloop.analysis.explanation.harm import Harm, ratios
from canaryloop.analysis.statistics.arrays import Floats

FACTORS = 4

# Of fresh input, cached input and output. They settle only what the costs leave open, as when nothing is cached.
_USUAL_PRICES = np.array([1, 0.25, 4])
_PULL_TO_USUAL = 1e-3
# A model whose share of the sessions rose by less than this is not the one to name for a higher price.
_GROWN = 0.02


def cost_findings(harm: Harm, threshold: float) -> Iterator[Finding]:
    """Yield the factors that have risen beyond chance, and that account for enough of the rise in cost."""
    observed, design = harm.observed, harm.design

    def rise(amounts: Floats, per: Floats | None = None) -> float:
        """Return the logarithm of the canary's mean, or ratio, over control's."""
        control = design.mean(amounts, harm.rows, canary=False)
        canary = control + design.contrast(amounts, harm.rows).difference
        return (log(canary / control) if min(control, canary) > 0 else 0) - (0 if per is None else rise(per))

    if not harm.is_evident or (whole := rise(harm.values)) <= 0:
        return
    turns = observed.numbers("turn_count")
    factors = [(_factor(harm, "turns", "turns per session", "number", turns), turns, None), *_token_factors(harm)]
    for shift, amounts, per in factors:
        if (part := rise(amounts, per) / whole) < LEAST_PART:
            continue
        defined = shift.rows if per is None else shift.rows[per[shift.rows] > 0]
        moved = design.contrast(np.log1p(amounts if per is None else amounts / np.where(per > 0, per, 1)), defined)
        if moved.difference > 0 and moved.strength >= threshold:
            yield found(shift, harm, part, moved.strength, harm.known)


def _factor(harm: Harm, kind: Kind, measure: str, unit: str, amounts: Floats, per: Floats | None = None) -> Shift:
    return Shift(Suspect(kind=kind, value=kind), "dearer", measure, unit, harm.rows, amounts, per)


def _token_factors(harm: Harm) -> Iterator[tuple[Shift, Floats, Floats]]:
    """Yield the factors that need tokens, each with the two amounts whose ratio it is."""
    observed = harm.observed
    sent, cached, output, cost = map(
        observed.of_turns, ("input_tokens", "cached_input_tokens", "output_tokens", "cost_usd")
    )
    counted = (sent > 0) & np.isfinite(cost)
    sent, cached, output, cost = (np.where(counted, np.nan_to_num(each), 0) for each in (sent, cached, output, cost))
    tokens = np.column_stack([np.maximum(sent - cached, 0), cached, output])
    turns = observed.total(counted)
    all_sent, all_cached, spent = map(observed.total, (sent, cached, cost))
    cache_shares = ratios(observed, all_cached, all_sent, harm.rows)
    if cache_shares[0] is None or cache_shares[1] is None or not cost.any():
        return
    # By how much its share of the sessions rose, and then by control's share.
    shares = [(model, ratios(observed, observed.count(rows), None, harm.rows)) for model, rows in observed.models]
    changes = [((canary or 0) - (control or 0), control or 0, model) for model, (control, canary) in shares]
    usual = counted & observed.turns_of_model(max(changes, key=lambda each: each[1])[2].value) if changes else counted
    usual = usual if cost[usual].any() else counted
    prices = _fit_prices(tokens[usual], cost[usual])
    worth = observed.total(tokens @ prices)
    input_price = prices[0] * (1 - cache_shares[0]) + prices[1] * cache_shares[0]
    with_old_cache = all_sent * input_price + observed.total(output) * prices[2]
    all_tokens = all_sent + observed.total(output)
    yield _factor(harm, "tokens", "tokens per turn", "number", all_tokens, turns), with_old_cache, turns
    measure = "share of input tokens read from the cache"
    yield _factor(harm, "cache", measure, "share", all_cached, all_sent), worth, with_old_cache
    if changes:
        grown = max(changes, key=lambda each: each[0])
        model = (grown if grown[0] >= _GROWN else max(changes, key=lambda each: each[1]))[2]
        measure = "cost of a million tokens over all models"
        yield Shift(model, "dearer", measure, "usd", harm.rows, spent * 1e6, all_tokens), spent, worth


def _fit_prices(tokens: Floats, cost: Floats) -> Floats:
    """Return the prices of the three kinds of token that best give these costs, which may have been stated."""
    usual = _USUAL_PRICES * cost.sum() / (tokens @ _USUAL_PRICES).sum()
    pull = _PULL_TO_USUAL * np.linalg.norm(cost)
    multiples = nnls(np.vstack([tokens * usual, pull * np.eye(3)]), np.append(cost, np.full(3, pull)))[0]
    prices: Floats = multiples * usual
    return prices
