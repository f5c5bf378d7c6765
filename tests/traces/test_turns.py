"""What a set of spans says, with no store."""

import json
from datetime import UTC, datetime
from time import process_time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from canaryloop.analysis.prices.lookup import rates_for
from canaryloop.clock import utc_now
from canaryloop.events import CUT_MARK
from canaryloop.ingest.events.batch import check_events
from canaryloop.ingest.traces.reader import SpanReader
from canaryloop.ingest.traces.rows import span_in
from canaryloop.ingest.traces.trace import read_trace
from canaryloop.settings import Price, Settings
from canaryloop.streams.kafka.checking import check_record
from tests.traces.spans import (
    REMOTE,
    agent,
    attributes,
    chat,
    evaluation,
    protobuf,
    request,
    said,
    signal_of,
    span,
    tool,
    trace_id,
)

PRICES = {"big": Price(input=10, output=100), "small": Price(input=1, output=2)}
WHEN = datetime(2025, 7, 1, tzinfo=UTC)


def export_of(items, **options):
    return SpanReader(Settings(**options)).read(signal_of(items), request(items), utc_now(), is_json=True)


def trace_of(*spans, logs=(), **options):
    exports = [export_of(items, **options) for items in (spans, logs) if items]
    assert [export.reasons for export in exports] == [[]] * len(exports)
    rows = [span_in(line) for export in exports for line in export.rows.splitlines()]
    return read_trace(trace_id(0), rows, lambda model: rates_for(model, WHEN, PRICES))


def fields(*spans, of, **options):
    turn = trace_of(*spans, **options).turn
    return tuple(turn.get(name) for name in of.split())


def test_an_agents_trace_gives_every_field():
    spans = [
        agent(
            0,
            gen_ai__agent__name="bi",
            gen_ai__agent__version="1.10",
            gen_ai__conversation__id=7,
            enduser__id="u",
            user__roles=["manager"],
            canaryloop__scenario="问数",
            canaryloop__attributes__region="east",
            gen_ai__input__messages=json.dumps(
                said("user", "Hi") + said("assistant", "Yes?") + said("user", "销售额?")
            ),
            gen_ai__output__messages=said("assistant", "42"),
        ),
        chat(0, 2, gen_ai__usage__cache_read__input_tokens=600),
        tool(0, 4, "plot", at=(5, 6), error="No axis"),
        tool(0, 3, "query", gen_ai__tool__call__arguments={"q": "select 1 from t"}, gen_ai__tool__call__result="[1]"),
        span(0, 5, 1, gen_ai__operation__name="retrieval", gen_ai__retrieval__documents='[{"content": "GMV is…"}]'),
    ]
    assert trace_of(*spans).turn == {
        "type": "turn",
        "agent": "bi",
        "version": "1.10",
        "session_id": "7",
        "turn_id": trace_id(0),
        "time": datetime(2025, 6, 15, 15, 6, 40, tzinfo=UTC),
        "user_id": "u",
        "user_role": "manager",
        "scenario": "问数",
        "trace_url": "",
        "attributes": {"region": "east"},
        "question": "销售额?",
        "answer": "42",
        "latency_ms": 10_000,
        "error": "",
        "sql": "select 1 from t",
        "evidence": ["GMV is…"],
        "model": "gpt-4o",
        "input_tokens": 1000,
        "cached_input_tokens": 600,
        "output_tokens": 100,
        "tools": [
            {"name": "query", "args": '{"q":"select 1 from t"}', "result": "[1]", "error": "", "latency_ms": 1000},
            {"name": "plot", "result": "", "error": "No axis", "latency_ms": 1000},
        ],
    }
    assert SpanReader(Settings()).read("traces", protobuf(spans), utc_now(), is_json=False) == export_of(spans)


def test_openinference_gives_documents_metadata_and_a_declared_cost():
    def of_kind(number, kind, **values):
        return span(0, number, number > 1 and 1, openinference__span__kind=kind, **values)

    documents = {f"retrieval__documents__{place}__document__content": f"d{place}" for place in (10, 2)}
    assert fields(
        of_kind(1, "CHAIN", input__value='{"question": "Why?"}', output__value="So.", metadata='{"scenario": "faq"}'),
        of_kind(2, "RETRIEVER", input__value="why", **documents),
        of_kind(3, "LLM", llm__token_count__prompt=5, llm__token_count__completion=1, llm__cost__total=0.25),
        of_kind(4, "EVALUATOR"),
        chat(0, 5, parent=4),
        of="question answer scenario evidence cost_usd input_tokens",
    ) == ("Why?", "So.", "faq", ["d2", "d10"], 0.25, 5)


TOTAL = {"gen_ai__usage__input_tokens": 2000, "gen_ai__usage__output_tokens": 200}


@pytest.mark.parametrize(
    ("spans", "tokens"),
    [
        ([agent(0, **TOTAL), chat(0, 2), chat(0, 3, at=(3, 4))], 2000),
        ([agent(0, **TOTAL)], 2000),
        ([agent(0, **TOTAL), chat(0, 2), chat(0, 3, tokens=())], 2000),
        ([agent(0), chat(0, 2), chat(0, 3, tokens=())], None),
        ([agent(0), chat(0, 2), chat(0, 3, tokens=(), error="Timeout")], 1000),
        ([agent(0), chat(0, 2), chat(0, 3, parent=2)], 1000),
        ([agent(0), chat(0, 2, at=(1, 5)), chat(0, 3, at=(2, 3))], 2000),
        ([agent(0), *(chat(0, n, gen_ai__response__id="r") for n in (2, 3))], 1000),
        ([agent(0), *(chat(0, n, at=(n, n + 0.5), gen_ai__response__id="r") for n in (2, 3))], 2000),
        ([agent(0, **TOTAL), span(0, 9, 1), chat(0, 2, parent=9), chat(0, 3, parent=9, at=(3, 4))], 2000),
        ([agent(0, **TOTAL), span(0, 9, 1), *(chat(0, n, parent=9, at=(50 + n, 51 + n)) for n in (2, 3))], 2000),
        ([agent(0), chat(0, 2, at=(1, 5)), span(0, 9, 2), chat(0, 3, 9, (2, 4), service="gateway")], 1000),
    ],
    ids=[
        "total",
        "alone",
        "gap",
        "unknown",
        "failed",
        "nested",
        "parallel",
        "twins",
        "same-id",
        "dropped-link",
        "skewed-clock",
        "gateway",
    ],
)
def test_usage_is_counted_once(spans, tokens):
    assert fields(*spans, of="input_tokens") == (tokens,)


def test_each_model_is_priced_by_itself():
    spans = [agent(0), chat(0, 2, model="big", tokens=(2000, 100)), chat(0, 3, model="small")]
    assert fields(*spans, of="model input_tokens cost_usd") == ("big", 3000, pytest.approx(0.03 + 0.0012))
    assert fields(*spans, chat(0, 4, model="ours", tokens=(1, 1)), of="model cost_usd") == ("ours", None)


def test_two_short_prompts_do_not_cost_as_one_long_one():
    short, long = rates_for("gemini-2.5-pro", WHEN, {})
    calls = [chat(0, n, model="gemini-2.5-pro", tokens=(long.from_tokens - 1, 0)) for n in (2, 3)]
    assert fields(agent(0), *calls, of="cost_usd") == (pytest.approx(2 * (long.from_tokens - 1) * short.per_input),)


def test_a_server_in_front_gives_the_session_and_not_its_version_or_latency():
    front = span(0, 9, None, (-5, 60), service="web", version="99", session__id="s", user__id="u")
    wanted = ("shop", "a", "s", "u")
    assert fields(front, agent(0, parent=8), of="agent version session_id user_id latency_ms") == (*wanted, 10_000)
    assert fields(front, chat(0, 2, 8), of="agent version session_id user_id latency_ms") == (*wanted, 1000)


def test_a_sub_agent_gives_neither_name_nor_version_nor_error():
    inner = agent(0, 2, 1, (1, 2), gen_ai__agent__name="sql", gen_ai__agent__version="7", error="No table")
    assert fields(agent(0, gen_ai__agent__name="bi"), inner, of="agent version error") == ("bi", "a", "")


def test_an_agent_that_a_tool_starts_does_not_name_the_turn():
    inner = agent(0, 3, 2, (3, 4), gen_ai__agent__name="Helper", gen_ai__agent__version="7")
    assert fields(agent(0), tool(0, 2, "delegate"), inner, of="agent version") == ("shop", "a")


def test_a_plain_root_frames_bare_calls():
    assert fields(span(0, 1, error="Boom"), chat(0, 2), of="latency_ms error tools") == (10_000, "true", None)


@pytest.mark.parametrize(
    ("spans", "has_root"),
    [
        ([chat(0, 2)], False),
        ([chat(0, 2), span(0, 1)], True),
        ([agent(0, parent=9, session__id="s")], False),
        ([agent(0, parent=9, flags=REMOTE)], False),
        ([agent(0, parent=9, flags=REMOTE, session__id="s")], True),
    ],
)
def test_what_counts_as_a_root(spans, has_root):
    assert trace_of(*spans).has_root is has_root


def test_spans_of_no_agent_are_dropped_and_make_no_turn():
    spans = [span(0, 1, http__route="/"), span(0, 2, 1, db__query__text="SELECT secret FROM t")]
    export = export_of(spans)
    assert (export.fates, export.rows.count(b"\n"), b"secret" in export.rows) == ({"dropped": 2}, 1, False)
    assert trace_of(*spans, span(0, 3, 1, session__id="s"), span(0, 4, 1, gen_ai__operation__name="embeddings")) is None


def test_the_settings_extend_the_names():
    options = {"otlp_names": {"version": ["app.v"], "sql": ["db.query.text"]}, "otlp_kinds": {"job": {"*": "agent"}}}
    spans = [span(0, 1, job="x", app__v="9", gen_ai__agent__version="1"), span(0, 2, 1, db__query__text="SELECT 1")]
    assert fields(*spans, of="version sql", **options) == ("9", "SELECT 1")


@pytest.mark.parametrize(
    ("record", "wanted"),
    [
        (evaluation("relevance", 0.5, "pass", trace=0), {"type": "score", "name": "relevance", "value": 0.5}),
        (evaluation("safe", label="FAIL", response="r"), {"type": "score", "value": 0}),
        (evaluation("user_feedback", 0, trace=0), {"kind": "thumbs_down"}),
        (evaluation("User Feedback", label="positive", trace=0), {"kind": "thumbs_up"}),
        (evaluation("user_feedback", 4, trace=0), {"type": "score", "value": 4}),
        (evaluation("any", label="thumbs-up", trace=0, response="r"), {"kind": "thumbs_up"}),
    ],
)
def test_an_evaluation_becomes_a_score_or_feedback(record, wanted):
    (event,) = trace_of(agent(0), chat(0, 2, gen_ai__response__id="r"), logs=[record]).reactions
    assert event.items() >= (wanted | {"agent": "shop", "turn_id": trace_id(0)}).items()


def test_an_evaluation_on_a_span_and_messages_in_a_log_record_are_read():
    event = evaluation("tone", 1)
    details = {"eventName": "gen_ai.client.inference.operation.details", "spanId": f"{2:016x}"}
    details = (
        evaluation("", trace=0) | details | {"attributes": attributes({"gen_ai.input.messages": said("user", "Q")})}
    )
    trace = trace_of(chat(0, 2) | {"events": [event | {"name": event["eventName"]}]}, logs=[details])
    assert (trace.turn["question"], [event["name"] for event in trace.reactions]) == ("Q", ["tone"])


@pytest.mark.parametrize("largest", [10_000, 1_000_000])
def test_long_text_is_cut_and_marked(largest):
    long = "长" * 400_000
    spans = [agent(0, input__value=long, output__value=long, canaryloop__evidence=[long[:500]] * 3000)]
    assert len(export_of(spans, kafka_event_bytes=largest).rows) <= largest
    question, answer = fields(*spans, of="question answer", kafka_event_bytes=largest)
    assert (question[0], question.endswith(CUT_MARK), answer.endswith(CUT_MARK)) == ("长", True, True)


def test_an_answer_that_is_a_json_list_stays_whole():
    assert fields(agent(0, output__value='["华东","华南"]'), of="answer") == ('["华东","华南"]',)


def test_messages_that_an_exporter_has_cut_give_no_question():
    assert fields(agent(0, gen_ai__input__messages=json.dumps(said("user", "Hi"))[:30]), of="question") == ("",)


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (agent(1) | {"traceId": "xyz"}, "hexadecimal"),
        (agent(1) | {"traceId": "0" * 32}, "trace id"),
        (agent(1) | {"spanId": "abcd"}, "span id"),
        (agent(1) | {"startTimeUnixNano": "1750000000"}, "nanoseconds"),
        (agent(1) | {"attributes": 5}, "does not follow OTLP"),
        (agent(1, at=(5, 4)), "ends before"),
        (agent(1, at=(1e9, 1e9)), "a day ahead"),
        (chat(1, 2, tokens=(-1, 1)), "input_tokens"),
        (chat(1, 2, tokens=("many", 1)), "input_tokens"),
        (evaluation("x", 1), "trace id"),
        (evaluation("x", "NaN", trace=1), "finite"),
        (evaluation("x", label="so-so", trace=1), "needs a value"),
    ],
)
def test_a_bad_item_is_refused_alone(bad, reason):
    good = agent(0) if signal_of([bad]) == "traces" else evaluation("x", 1, trace=0)
    export = export_of([good, bad, good])
    assert export.fates == {"stored": 2, "refused": 1}
    assert reason in export.reasons[0]


def observation(number, parent, at, kind="span", **values):
    return span(0, number, parent, at, langfuse__observation__type=kind, **values)


def test_a_step_that_joins_a_finished_trace_changes_neither_its_latency_nor_its_error():
    joined = {"langfuse__internal__as_root": True}
    turn = observation(1, 91, (0, 10), error="Timeout", **joined)
    handler = observation(2, 92, (300, 301), langfuse__observation__output="saved", **joined)
    assert fields(turn, handler, of="latency_ms error answer") == (10_000, "Timeout", None)
    assert fields(turn, handler, observation(3, 2, (300, 301), "generation"), of="latency_ms") == (301_000,)


@pytest.mark.parametrize("given", ["退款", [{"role": "user", "content": "退款"}], {"question": "退款"}])
def test_the_only_argument_of_an_observed_function_is_the_question(given):
    for call in ({"args": [given], "kwargs": {}}, {"args": [], "kwargs": {"said": given, "session_id": "s"}}):
        observed = observation(1, None, (0, 1), langfuse__observation__input=json.dumps(call))
        assert fields(observed, of="question") == ("退款",)


def turn_despite_one_refusal(*spans):
    export = export_of(spans)
    assert export.fates["refused"] == 1
    rows = [span_in(line) for line in export.rows.splitlines()]
    return read_trace(trace_id(0), rows, lambda model: rates_for(model, WHEN, PRICES)).turn


@pytest.mark.parametrize("bad", [{"tokens": (-1, 100)}, {"gen_ai__usage__cache_read__input_tokens": "many"}])
def test_a_call_with_bad_tokens_makes_its_turn_s_cost_unknown_and_not_lower(bad):
    turn = turn_despite_one_refusal(agent(0), chat(0, 2), chat(0, 3, at=(3, 4), **bad))
    assert turn.keys().isdisjoint({"input_tokens", "cost_usd"})


def test_a_call_with_a_bad_cost_keeps_its_tokens():
    turn = turn_despite_one_refusal(agent(0), chat(0, 2), chat(0, 3, at=(3, 4), llm__cost__total="NaN"))
    assert turn["input_tokens"] == 2000


@pytest.mark.parametrize(("value", "time"), [("NaN", 0), (1, 5)])
def test_a_bad_evaluation_on_a_span_does_not_cost_the_turn(value, time):
    event = {"name": "gen_ai.evaluation.result", "attributes": evaluation("tone", value)["attributes"]}
    failed = agent(0, error="Timeout") | {"events": [event | {"timeUnixNano": str(time * 10**9)}]}
    assert turn_despite_one_refusal(failed)["error"] == "Timeout"


def test_a_worker_takes_rows_of_spans_whose_seal_is_of_another_format():
    rows = export_of([agent(0), chat(0, 2)]).rows
    assert check_record(rows, utc_now(), Settings(), (("canaryloop-checked", b"0:0"),)) == (rows, [])


_WORDS = [
    "role",
    "type",
    "content",
    "parts",
    "messages",
    "tool_calls",
    "function",
    "id",
    "lc",
    "kwargs",
    "data",
    "user",
    "assistant",
    "tool",
    "tool_call",
    "text",
    "thought",
    "toolResult",
    "function_call",
    "tool-result",
    "value",
]
_JSON = st.recursive(
    st.sampled_from([*_WORDS, 1, True, 0.5]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(_WORDS), inner, max_size=4),
    max_leaves=8,
)
_SHAPE = st.tuples(
    st.sampled_from(["AGENT", "CHAIN", "LLM", "TOOL", "EVALUATOR", "EMBEDDING", None]),
    st.integers(0, 6),
    st.integers(0, 2),
    st.sampled_from([None, 5]),
    _JSON,
)


@settings(max_examples=150)
@given(st.lists(_SHAPE, min_size=1, max_size=5))
def test_any_tangle_of_spans_gives_a_valid_turn_or_none_in_either_order(shapes):
    spans = [
        span(0, number, parent, (start, 3), openinference__span__kind=kind, session__id="s")
        for number, (kind, parent, start, _, _) in enumerate(shapes, 1)
    ]
    for made, (_, _, _, tokens, value) in zip(spans, shapes, strict=True):
        usage = {"llm.token_count.prompt": tokens, "llm.token_count.completion": tokens}
        made["attributes"] += attributes({"input.value": value, "output.value": json.dumps(value)} | usage)
    trace = trace_of(*spans)
    assert trace == trace_of(*reversed(spans))
    assert trace is None or check_events([trace.turn], utc_now()).rejected == []


NAME, OLDER = "deployment.environment.name", "deployment.environment"


@pytest.mark.parametrize(
    ("resource", "on_root", "on_agent", "expected"),
    [
        ({}, {}, {}, None),
        ({NAME: "staging"}, {}, {}, "staging"),
        ({OLDER: "staging"}, {}, {}, "staging"),
        ({OLDER: "old", NAME: "new"}, {}, {}, "new"),
        ({NAME: "production"}, {}, {OLDER: "qa"}, "qa"),
        ({NAME: "production"}, {NAME: "qa"}, {}, "qa"),
        ({NAME: "production"}, {"canaryloop.attributes.environment": "qa", "session.id": "s"}, {}, "qa"),
        ({}, {}, {NAME: "a", "langfuse.environment": "b", "canaryloop.attributes.environment": "c"}, "c"),
        ({"langfuse.environment": "dev"}, {}, {}, "dev"),
        ({NAME: "staging"}, {}, {"langfuse.environment": "default"}, "staging"),
        ({}, {}, {"langfuse.environment": "default"}, "default"),
        ({"env": "uat", NAME: "production"}, {}, {}, "uat"),
    ],
)
def test_the_environment_is_read_from_a_span_or_else_from_the_resource(resource, on_root, on_agent, expected):
    spans = [span(0, 9, **on_root), agent(0, 1, 9, **on_agent), chat(0, 2)]
    spans = [each | {"resource": each["resource"] | resource} for each in spans]
    (found,) = fields(*spans, of="attributes", otlp_names={"environment": ["env"]})
    assert found == ({"environment": expected} if expected else {})


def test_thousands_of_parallel_calls_whose_parents_were_dropped_are_read_quickly():
    calls = [chat(0, number, 10_000 + number, (1, 9), tokens=(number, 1)) for number in range(2, 2502)]
    labels = [span(0, number, 10_000 + number, (2, 3), session__id="s") for number in range(2502, 5002)]
    rows = [span_in(line) for line in export_of([agent(0), *calls, *labels]).rows.splitlines()]
    began = process_time()
    turn = read_trace(trace_id(0), rows, lambda _: ()).turn
    assert process_time() - began < 3
    assert turn["output_tokens"] == len(calls)
