"""The cost of a trace is right or unknown, under whichever names its usage is sent."""

import json
from random import Random

import pytest

from canaryloop.analysis.sessions.settling.settle import rebuild
from canaryloop.clock import utc_now
from canaryloop.settings import Price, Settings
from tests.analysis.given import read_report
from tests.support import rows
from tests.traces.assembling import send, work
from tests.traces.spans import agent, chat, said, span, tool
from tests.traces.test_turns import fields

TOKENS = "input_tokens cached_input_tokens cache_write_tokens output_tokens reasoning_tokens"
ANSWER = {"gen_ai.output.messages": said("assistant", "周五送达。")}


def under(prefix, **counts):
    return {prefix + name: count for name, count in counts.items()}


def usage(**counts):
    return under("gen_ai.usage.", **counts)


def embedding(trace, number, parent=1, model="text-embedding-3-small", tokens=500, **values):
    named = {"gen_ai.operation.name": "embeddings", "gen_ai.request.model": model}
    return span(trace, number, parent, (0, 1), **named, **usage(input_tokens=tokens), **values)


# One call: 5,000 tokens in, of which 2,000 were read from the cache and 700 written, and 900 out, 300 on reasoning.
ONE_CALL = (5000, 2000, 700, 900, 300)
SPELLINGS = {
    "GenAI": (
        (5000, 900),
        usage(cache_read__input_tokens=2000, cache_write__input_tokens=700, reasoning__output_tokens=300),
    ),
    "OpenLLMetry": (
        (5000, 900),
        usage(cache_read_input_tokens=2000, cache_creation_input_tokens=700)
        | under("llm.usage.", reasoning_tokens=300, total_tokens=5900),
    ),
    "OpenLLMetry on Bedrock": (
        (2300, 900),
        usage(cache_read__input_tokens=2000, cache_creation__input_tokens=700, reasoning_tokens=300, total_tokens=3200),
    ),
    "Pydantic AI": (
        (5000, 900),
        under("gen_ai.usage.details.", cache_read_tokens=2000, cache_write_tokens=700, thoughts_tokens=300),
    ),
    "Strands, cache beside": (
        (2300, 900),
        usage(cache_read_input_tokens=2000, cache_write_input_tokens=700, reasoning_tokens=300, total_tokens=5900),
    ),
    "OpenInference, writes and reasoning beside": (
        (),
        under(
            "llm.token_count.",
            prompt=4300,
            completion=600,
            total=5900,
            prompt_details__cache_read=2000,
            prompt_details__cache_write=700,
            completion_details__reasoning=300,
        ),
    ),
}


@pytest.mark.parametrize("sender", SPELLINGS)
def test_each_spelling_gives_the_same_tokens(sender):
    tokens, values = SPELLINGS[sender]
    assert fields(chat(0, 1, None, tokens=tokens, **values), of=TOKENS) == ONE_CALL


@pytest.mark.parametrize(
    "details",
    [
        {"input": 2300, "input_cache_read": 2000, "input_cache_creation": 700, "output": 600, "output_reasoning": 300},
        {
            "input": 5000,
            "input_cached_tokens": 2000,
            "input_cache_write": 700,
            "output": 900,
            "output_reasoning_tokens": 300,
            "total": 5900,
        },
        {
            "input_tokens": 2300,
            "cache_read_input_tokens": 2000,
            "cache_creation_input_tokens": 700,
            "output_tokens": 900,
            "reasoning_tokens": 300,
        },
        {
            "promptTokens": 5000,
            "cachedTokens": 2000,
            "cacheWriteTokens": 700,
            "completionTokens": 900,
            "reasoningTokens": 300,
        },
        {
            "inputTokens": 2300,
            "cacheReadInputTokens": 2000,
            "cacheWriteInputTokens": 700,
            "outputTokens": 900,
            "reasoningTokens": 300,
            "totalTokens": 5900,
        },
        {
            "inputTokens": 5000,
            "inputTokenDetails": {"noCacheTokens": 2300, "cacheReadTokens": 2000, "cacheWriteTokens": 700},
            "outputTokens": 900,
            "outputTokenDetails": {"reasoningTokens": 300},
        },
        {
            "input": 1600,
            "input_cache_read": 2000,
            "input_cache_creation": 700,
            "input_ephemeral_5m_input_tokens": 700,
            "output": 600,
            "output_reasoning": 300,
            "total": 5900,
        },
        {
            "input": 0,
            "input_modality_TEXT": 2300,
            "cached_modality_TEXT": 2000,
            "cached_content_token_count": 2000,
            "input_cache_creation_5m": 700,
            "output": 600,
            "thoughts_token_count": 300,
            "total": 5900,
        },
    ],
    ids=["apart", "inclusive", "Anthropic", "camel case", "Bedrock", "Vercel", "overlapping", "modalities"],
)
def test_each_spelling_of_langfuse_s_usage_gives_the_same_tokens(details):
    observed = under("langfuse.observation.", type="generation", usage_details=json.dumps(details))
    assert fields(span(0, 1, **observed), of=TOKENS) == ONE_CALL


@pytest.mark.parametrize(
    ("model", "values", "tokens"),
    [
        ("gpt-4.1", usage(cache_read__input_tokens=400), (1000, 100)),
        ("gpt-4.1", usage(cache_read__input_tokens=400, total_tokens=1500), (1400, 100)),
        ("gpt-4.1", usage(cache_read__input_tokens=4000), (5000, 100)),
        ("gpt-4.1", usage(reasoning_tokens=60, total_tokens=1100), (1000, 100)),
        ("gpt-4.1", usage(reasoning_tokens=60, total_tokens=1160), (1000, 160)),
        ("gpt-4.1", usage(reasoning_tokens=600), (1000, 700)),
        ("gpt-4.1", usage(total_tokens=0), (1000, 100)),
        ("gemini-2.5-flash", usage(total_tokens=3100), (1000, 2100)),
        ("claude-sonnet-4-5", usage(total_tokens=3100), (None, 100)),
        (
            "claude-sonnet-4-5-20250929-v1:0",
            usage(cache_read__input_tokens=400, total_tokens=1100) | {"gen_ai.provider.name": "aws.bedrock"},
            (1400, 100),
        ),
    ],
)
def test_the_total_or_the_sender_tells_whether_a_part_is_inside_or_beside(model, values, tokens):
    assert fields(chat(0, 1, None, model=model, **values), of="input_tokens output_tokens") == tokens


def test_a_call_below_a_tool_is_not_the_call_that_asked_for_the_tool():
    spans = [agent(0), chat(0, 2, at=(1, 5)), tool(0, 3, "rag", parent=2), chat(0, 4, parent=3, at=(3, 4))]
    assert fields(*spans, of="input_tokens") == (2000,)


def test_of_two_accounts_of_a_call_the_fuller_counts_and_an_agent_below_them_is_apart():
    outer = chat(0, 2, at=(1, 8), **usage(cache_read__input_tokens=800))
    spans = [agent(0), outer, chat(0, 3, 2, (1, 8)), agent(0, 4, 3, (3, 7)), chat(0, 5, 4, (4, 5))]
    assert fields(*spans, of="input_tokens cached_input_tokens") == (2000, 800)


GPT_4O, EMBEDDED = (1000 * 2.5 + 100 * 10) / 1e6, 500 * 0.02 / 1e6
SUM_OF_ONE = usage(input_tokens=1000, output_tokens=100)
STREAM = chat(0, 3, at=(3, 4), tokens=(0, 0))
OURS = chat(0, 3, at=(3, 4), model="ours", gen_ai__system="vllm")
TRACES = {
    "a cache write": (
        [chat(0, 2, model="claude-sonnet-4-5", tokens=(21_000, 10), **usage(cache_creation__input_tokens=20_000))],
        (1000 * 3 + 20_000 * 3.75 + 10 * 15) / 1e6,
    ),
    "an embedding": ([chat(0, 2), embedding(0, 3)], GPT_4O + EMBEDDED),
    "an embedding sent as a call of a model": (
        [chat(0, 2), chat(0, 3, model="text-embedding-3-small", tokens=(500,), **ANSWER)],
        GPT_4O + EMBEDDED,
    ),
    "one model at two providers": (
        [
            chat(0, 2, model="claude-sonnet-4-5", gen_ai__system="anthropic"),
            chat(0, 3, model="us.anthropic.claude-sonnet-4-5-20250929-v1:0", gen_ai__provider__name="aws.bedrock"),
        ],
        0.0045 + 0.00495,
    ),
    "a host behind OpenAI's library": (
        [chat(0, 2, model="qwen/qwen3-32b", gen_ai__system="openai", server__address="api.groq.com")],
        (1000 * 0.29 + 100 * 0.59) / 1e6,
    ),
    "Ollama behind OpenAI's library": (
        [chat(0, 2, model="deepseek-r1", gen_ai__system="openai", server__address="gpu", server__port=11434)],
        None,
    ),
    "one model hosted and local": ([chat(0, 2), chat(0, 3, gen_ai__system="ollama")], None),
    "Pydantic AI's own cost": ([chat(0, 2, model="ours", operation__cost=0.25), chat(0, 3)], 0.25 + GPT_4O),
    "LiteLLM's own cost": ([chat(0, 2, model="ours", gen_ai__cost__total_cost=0.25)], 0.25),
    "a framework's zero for a model that it lacks": ([chat(0, 2, gen_ai__usage__cost=0.0)], GPT_4O),
    "a stream with zero usage": ([chat(0, 2), STREAM], None),
    "a stream with zero cost": ([chat(0, 2, tokens=(0, 0), llm__cost__total=0.0)], None),
    "an answer with no output": ([chat(0, 2, tokens=(1000, 0), **ANSWER), chat(0, 3)], None),
    "a failed call with zero usage": ([chat(0, 2), chat(0, 3, model="ours", tokens=(0, 0), error="429")], GPT_4O),
    "a sum with the same gap": ([agent(0, 9, 1, **SUM_OF_ONE), chat(0, 2, 9), chat(0, 3, 9, tokens=(0, 0))], None),
    "a sum of the known costs": (
        [agent(0, 9, 1, llm__cost__total=0.25), chat(0, 2, 9, llm__cost__total=0.25), chat(0, 3, 9, model="ours")],
        None,
    ),
    "a total beside an embedding": (
        [agent(0, 9, 1, gen_ai__request__model="gpt-4o", **SUM_OF_ONE), embedding(0, 3, 9)],
        GPT_4O + EMBEDDED,
    ),
    "a call with no price": ([chat(0, 2), OURS], None),
}


def test_each_trace_costs_what_its_calls_do_or_is_unpriced(store):
    for number, (name, (spans, _)) in enumerate(TRACES.items()):
        root = agent(number, session__id=name)
        send(store, root, *(each | {"traceId": root["traceId"]} for each in spans))
    work(store)
    found = rows(store, "SELECT session_id, cost_usd, unpriced FROM sessions FINAL")
    assert {name: cost for name, cost, _ in found} == pytest.approx({name: cost for name, (_, cost) in TRACES.items()})
    assert all(unpriced == (cost is None) for _, cost, unpriced in found)


def test_a_price_that_comes_later_is_never_applied_to_another_model_s_tokens(store):
    send(store, agent(0), chat(0, 2), OURS)
    work(store)
    priced = Settings(prices={"ours": Price(input=1, output=1)})
    rebuild(store, priced)
    assert rows(store, "SELECT model, cost_usd FROM turns FINAL") == [("ours", None)]
    work(store, priced, again=True)
    assert rows(store, "SELECT cost_usd FROM turns FINAL") == [(pytest.approx(GPT_4O + 0.0011),)]


def plain(model, scale=1, **values):
    return lambda number, size, **common: [
        chat(number, 2, model=model, tokens=(size * scale, 100 * scale), **values, **common)
    ]


def with_embedding(scale):
    return lambda number, size, **common: [
        *plain("gpt-4.1", scale)(number, size, **common),
        embedding(number, 3, **common),
    ]


def with_part(model, name, share):
    return lambda number, size, **common: plain(model, **{name: int(size * share)})(number, size, **common)


def with_thoughts(count):
    def calls(number, size, **common):
        counts = under("llm.token_count.", completion_details__reasoning=count, total=size + 100 + count)
        return plain("gemini-2.5-flash", **counts)(number, size, **common)

    return calls


READS, WRITES = "gen_ai.usage.cache_read_input_tokens", "gen_ai.usage.cache_creation.input_tokens"
# Control's calls, the canary's, and the verdict.
CANARIES = {
    "twice the cost with an embedding": (with_embedding(1), with_embedding(2), "rollback"),
    "streams with zero usage": (plain("gpt-4.1-mini"), plain("gpt-4.1", 0, **ANSWER), "wait"),
    "loses its cache": (with_part("gpt-4.1", READS, 0.9), with_part("gpt-4.1", READS, 0), "rollback"),
    "writes to the cache": (plain("claude-sonnet-4-5"), with_part("claude-sonnet-4-5", WRITES, 1), "rollback"),
    "turns reasoning on": (with_thoughts(0), with_thoughts(3000), "rollback"),
}


def simulated_traffic(service, control, canary, first):
    """Return the spans of 100 users a version, who ask one question each."""
    random, spans = Random(first), []
    for number in range(first, first + 200):
        version, calls = (("a", control), ("b", canary))[number % 2]
        common = {"service": service, "version": version}
        spans += calls(number, random.randint(9500, 10_500), **common)
        start = (number - first) * 60
        spans.append(agent(number, at=(start, start + 3), session__id=f"s{number}", user__id=f"u{number}", **common))
    return spans


def test_a_dearer_canary_is_not_promoted_and_its_healthy_twin_is(store):
    expected = {}
    for harm, (control, canary, verdict) in CANARIES.items():
        for name, calls, outcome in ((harm, canary, verdict), (f"twin of {harm}", control, "promote")):
            send(store, *simulated_traffic(name, control, calls, 1000 * len(expected)))
            expected[name] = outcome
    work(store)
    asked = {"control": "a", "canary": "b", "guards": "cost", "now": utc_now()}
    reports = {name: read_report(store, agent=name, **asked) for name in expected}
    assert {name: report.verdict for name, report in reports.items()} == expected, [
        each.reason for each in reports.values()
    ]
    assert "unpriced_model" in [each.code for each in reports["streams with zero usage"].warnings if each.blocks]
