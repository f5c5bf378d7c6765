from contextlib import suppress
from datetime import UTC, datetime
from random import Random

import pytest
from genai_prices import Usage, calc_price
from genai_prices.data_snapshot import get_snapshot

from canaryloop.analysis.prices.listed_models import find_listed_model
from canaryloop.analysis.prices.lookup import rates_for
from canaryloop.analysis.sessions.settling.settle import rebuild, settle
from canaryloop.rates import TokenCounts, cost_of, price_name, split_price_name
from canaryloop.settings import Price, Settings
from tests.analysis.given import CANARY, SETTINGS, add, at, read_report, report_on, sessions, turn
from tests.support import rows

TOKENS = {"input_tokens": 1000, "cached_input_tokens": 400, "output_tokens": 100}


def test_every_listed_model_costs_what_the_library_says(store):
    """At two times of day, since some are cheaper at night, and on both sides of the long-prompt tiers."""
    expected, events = {}, []
    for provider in get_snapshot().providers:
        for model in provider.models[:40]:
            name, output = f"{provider.id}/{model.id}", 0 if "embed" in model.id.lower() else 100
            for minute, tokens in ((7, 1000), (9 * 60 + 40, 200_000), (61, 200_001), (62, 300_000)):
                usage = Usage(input_tokens=tokens, cache_read_tokens=400, output_tokens=output)
                try:
                    price = calc_price(usage, name, provider_id="litellm", genai_request_timestamp=at(minute))
                except LookupError:
                    continue
                if price.model_price.input_mtok is not None:
                    session = f"{name} {minute}"
                    expected[session] = float(price.total_price)
                    counts = TOKENS | {"input_tokens": tokens, "output_tokens": output}
                    events.append(turn(session, minute=minute, model=name, **counts))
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


def costs_of(store, turns, settings=SETTINGS):
    """Return the cost of each turn, given as its fields."""
    add(store, [turn(f"{number:05}", **fields) for number, fields in enumerate(turns)])
    settle(store, settings)
    return [cost for (cost,) in rows(store, "SELECT cost_usd FROM sessions FINAL ORDER BY session_id")]


def test_any_mixture_of_tokens_costs_what_the_library_says_in_settling_and_call_by_call(store):
    random = Random(7)
    listed = [(each.id, model) for each in get_snapshot().providers for model in each.models]
    chosen = [*random.sample(listed, 300), *(each for each in listed if each[1].id.endswith("sonar-deep-research"))]
    turns, expected, by_call = [], [], []
    for provider, model in chosen:
        minute, sent = random.randrange(24 * 60), random.choice((50, 9000, 128_001, 200_000, 200_001, 900_000))
        read, output = random.randint(0, sent), 0 if "embed" in model.id.lower() else random.randint(1, 5000)
        tokens = TokenCounts(sent, read, random.randint(0, sent - read), output, random.randint(0, output))
        names = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens", "output_reasoning_tokens")
        usage = Usage(**dict(zip(names, tokens, strict=True)))
        with suppress(LookupError):
            price = calc_price(usage, model.id, provider_id=provider, genai_request_timestamp=at(minute))
            if price.model_price.input_mtok is not None and not (provider == "openai" and "gpt-oss" in model.id):
                turns.append({"minute": minute, "model": model.id, "provider": provider, **tokens._asdict()})
                expected.append(float(price.total_price))
                by_call.append(cost_of(tokens, rates_for(price_name(model.id, provider), at(minute), {})))
    assert len(turns) > 250
    assert costs_of(store, turns) == pytest.approx(expected)
    assert by_call == pytest.approx(expected)


BEDROCK_ID = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"


@pytest.mark.parametrize(
    ("name", "provider", "model"),
    [
        ("text-embedding-3-small", "openai", "text-embedding-3-small"),
        ("chatgpt-4o-latest", "openai", "chatgpt-4o-latest"),
        (BEDROCK_ID, "aws", BEDROCK_ID),
        (f"bedrock/converse/{BEDROCK_ID}", "aws", BEDROCK_ID),
        (f"arn:aws:bedrock:us-east-1:123:inference-profile/{BEDROCK_ID}", "aws", BEDROCK_ID),
        (f"{BEDROCK_ID} via strands-agents", "aws", BEDROCK_ID),
        (f"{BEDROCK_ID} via anthropic", "aws", BEDROCK_ID),
        ("claude-sonnet-4-5-20250929-v1:0 via aws.bedrock", "aws", BEDROCK_ID),
        ("eu.amazon.nova-lite-v1:0 via amazon-bedrock", "aws", "eu.amazon.nova-lite-v1:0"),
        ("models/gemini-2.5-pro via google.generative-ai", "google", "gemini-2.5-pro"),
        ("claude-sonnet-4-5@20250929 via gcp.vertex_ai", "google", "claude-sonnet-4-5"),
        ("claude-sonnet-4-5 via vertex.anthropic.messages", "google", "claude-sonnet-4-5"),
        ("vertex_ai/claude-sonnet-4-5", "google", "claude-sonnet-4-5"),
        ("claude-sonnet-4-5 via anthropic.messages", "anthropic", "claude-sonnet-4-5"),
        ("o3-mini via az.ai.openai", "azure", "o3-mini"),
        ("o3-mini via azure.ai.openai", "azure", "o3-mini"),
        ("o3-mini via openai.responses", "openai", "o3-mini"),
        ("openai:gpt-4.1", "openai", "gpt-4.1"),
        ("openai/gpt-4.1 via gcp.vertex.agent", "openai", "gpt-4.1"),
        ("openai/gpt-4.1 via gateway", "openai", "gpt-4.1"),
        ("openai/gpt-4.1 via openrouter", "openrouter", "openai/gpt-4.1"),
        ("openai/gpt-oss-120b via groq.chat", "groq", "openai/gpt-oss-120b"),
        ("groq/openai/gpt-oss-120b via litellm", "groq", "openai/gpt-oss-120b"),
        ("llama-3.3-70b-versatile via openai", "groq", "llama-3.3-70b-versatile"),
        ("deepseek-chat via openai.chat", "deepseek", "deepseek-chat"),
        ("glm-4.6", "zai", "glm-4.6"),
        ("ft:gpt-4o-mini-2024-07-18:shop::x1", "openai", "ft:gpt-4o-mini-2024-07-18:shop::x1"),
    ],
)
def test_a_model_has_the_price_of_the_host_that_its_names_show(name, provider, model):
    assert find_listed_model(*split_price_name(name)) is calc_price(Usage(), model, provider_id=provider).model


@pytest.mark.parametrize(
    "name",
    [
        "deepseek-r1:14b",
        "deepseek-r1:latest via openai",
        "mistral-nemo:12b-instruct-2407-q4_K_M",
        "deepseek-r1 via ollama",
        "deepseek-r1 via ollama.chat",
        "ollama_chat/deepseek-r1 via gemini",
        "hosted_vllm/glm-4.6",
        "glm-4.6 via vllm",
        "mistral-nemo via lmstudio",
        "deepseek-r1-distill-qwen-32b",
        "deepseek-ai/DeepSeek-R1 via openai",
        "openai/gpt-oss-20b via openai",
        "Qwen3-32B",
        "gemma-3",
        pytest.param("aws/" * 5000 + "gpt-4.1", id="endless prefixes"),
        "DeepSeek-R1-Q4_K_M.gguf",
        "/srv/claude-sonnet-4-5",
        "deepseek-chat via groq",
    ],
)
def test_a_model_that_runs_locally_or_at_a_host_in_doubt_has_no_price(name):
    assert rates_for(name, at(0), {}) == []


def test_the_settings_price_cache_writes_and_a_model_at_one_provider(store):
    prices = {"ours": Price(input=2, cache_write=5, output=10), "ours via cloud": Price(input=4, output=10)}
    tokens = {"model": "ours", "input_tokens": 1000, "cache_write_tokens": 400, "output_tokens": 100}
    turns = [tokens, tokens | {"provider": "ollama"}, tokens | {"provider": "Cloud"}]
    assert costs_of(store, turns, Settings(prices=prices)) == pytest.approx([0.0042, 0.0042, 0.005])


def test_zero_usage_is_unknown_unless_the_call_failed_or_the_model_is_free(store):
    zeros = {"model": "gpt-4.1", "input_tokens": 0, "output_tokens": 0}
    examples = [
        (zeros, None),
        (zeros | {"cost_usd": 0}, None),
        (zeros | {"input_tokens": 1000, "answer": "好的。"}, None),
        (zeros | {"output_tokens": 1000, "answer": "好的。"}, None),
        (zeros | {"cost_usd": 0.5}, 0.5),
        (zeros | {"error": "Timeout"}, 0),
        (zeros | {"model": "free"}, 0),
        (zeros | {"model": None, "cost_usd": 0}, 0),
        ({"model": "gpt-4.1", "cost_usd": 0}, 0),
        ({"model": "text-embedding-3-small", "input_tokens": 10**6, "answer": "好的。"}, 0.02),
        ({"model": "text-embedding-3-small", "input_tokens": 10**6, "output_tokens": 50}, None),
    ]
    settings = Settings(prices={"free": Price(input=0, output=0)})
    assert costs_of(store, [fields for fields, _ in examples], settings) == pytest.approx([c for _, c in examples])


def test_a_turn_that_failed_with_no_usage_adds_nothing_but_does_not_make_a_session_free(store):
    failures = [turn(name, "2", error="429") for name in ("alone", "second")]
    partly = turn("partly", "2", error="429", model="ours", output_tokens=5)
    add(store, [*failures, partly, *(turn(name, cost_usd=2) for name in ("partly", "second"))])
    settle(store, SETTINGS)
    costs = rows(store, "SELECT session_id, cost_usd FROM sessions FINAL ORDER BY session_id")
    assert costs == [("alone", None), ("partly", None), ("second", 2)]


def test_unknown_cost_on_both_versions_holds_a_promotion_and_names_each_model_with_its_provider(store):
    local = {"model": "deepseek-r1", "provider": "ollama", **TOKENS}
    stream = {"model": "gpt-4.1", "provider": "azure", "input_tokens": 0, "output_tokens": 0}
    report = report_on(store, [*sessions("v1", 100, **local), *sessions(CANARY, 100, **stream)])
    (warning,) = (each for each in report.warnings if each.code == "unpriced_model")
    assert (report.verdict, warning.blocks) == ("wait", True)
    assert (
        "No price is known for 'deepseek-r1 via ollama'. Calls of 'gpt-4.1 via azure' reported zero" in warning.message
    )
