from datetime import UTC, datetime

import pytest
from genai_prices import Usage, calc_price
from genai_prices.data_snapshot import get_snapshot

from canaryloop.analysis.settling.settle import rebuild
from canaryloop.settings import Price, Settings
from tests.analysis.given import CANARY, at, read_report, report_on, turn

TOKENS = {"input_tokens": 1000, "cached_input_tokens": 400, "output_tokens": 100}


def test_every_listed_model_costs_what_the_library_says(store):
    """At two times of day, since some are cheaper at night, and on both sides of the long-prompt tiers."""
    expected, events = {}, []
    for provider in get_snapshot().providers:
        for model in provider.models[:40]:
            name = f"{provider.id}/{model.id}"
            for minute, tokens in ((7, 1000), (9 * 60 + 40, 200_000), (61, 200_001), (62, 300_000)):
                usage = Usage(input_tokens=tokens, cache_read_tokens=400, output_tokens=100)
                try:
                    price = calc_price(usage, name, provider_id="litellm", genai_request_timestamp=at(minute))
                except LookupError:
                    continue
                if price.model_price.input_mtok is not None:
                    session = f"{name} {minute}"
                    expected[session] = float(price.total_price)
                    events.append(turn(session, minute=minute, model=name, **TOKENS | {"input_tokens": tokens}))
    report_on(store, [*events, turn("other", version=CANARY)])
    with store.connection() as connection:
        costs = dict(connection.rows("SELECT session_id, cost_usd FROM sessions FINAL WHERE session_id != 'other'"))
    assert len(expected) > 1000
    assert costs == pytest.approx(expected)


def test_prices_change_only_on_the_half_hour():
    constraints = [
        price.constraint
        for provider in get_snapshot().providers
        for model in provider.models
        if isinstance(model.prices, list)
        for price in model.prices
    ]
    times = [time for each in constraints if hasattr(each, "start_time") for time in (each.start_time, each.end_time)]
    assert times
    assert all(datetime.combine(at(0), time).astimezone(UTC).timestamp() % 1800 == 0 for time in times)


def test_an_unknown_model_has_no_cost_until_the_settings_price_it(store):
    report = report_on(store, [turn("a", model="In-House", **TOKENS), turn("b", version=CANARY, model="In-House")])
    assert (report.metrics["cost"].control, report.metrics["cost"].guard) == (None, False)
    settings = Settings(prices={"in-house": Price(input=2, cached_input=0.5, output=10)})
    rebuild(store, settings)
    cost = read_report(store, settings).metrics["cost"]
    assert (cost.control, cost.canary, cost.guard) == (
        pytest.approx((600 * 2 + 400 * 0.5 + 100 * 10) / 1e6),
        None,
        True,
    )


def test_a_stated_cost_wins_over_the_settings_which_win_over_the_library(store):
    events = [turn("a", model="gpt-4o", **TOKENS), turn("b", version=CANARY, model="gpt-4o", cost_usd=0, **TOKENS)]
    cost = report_on(store, events, Settings(prices={"gpt-4o": Price(input=1, output=1)})).metrics["cost"]
    assert (cost.control, cost.canary) == (pytest.approx(0.0011), 0)
