"""What Pydantic AI, Strands and OpenLLMetry send in the cases that their recordings do not show."""

import json

import pytest

from tests.traces.spans import agent, chat, said, span, tool
from tests.traces.test_texts import exchange, with_events
from tests.traces.test_turns import fields, trace_of

GENERATED = ("019b7f00-0000-7000-8000-000000000001", "019b7f00-0000-7000-8000-000000000002")


def pydantic_run(number=1, parent=None, at=(0, 10), **values):
    history = [*said("user", "Hi"), *said("assistant", "Yes?"), *said("user", "Where is it?")]
    return agent(0, number, parent, at, pydantic_ai__all_messages=json.dumps(history), **values)


def strands(made):
    mark = {"key": "gen_ai.event.start_time", "value": {"stringValue": "2025-06-15T15:06:40+00:00"}}
    return made | {"attributes": [*made["attributes"], mark]}


def entity(kind, given, made=None, number=1, parent=None, **values):
    texts = {"traceloop.entity.input": json.dumps(given), "traceloop.entity.output": json.dumps(made)}
    return span(0, number, parent, traceloop__span__kind=kind, traceloop__entity__name="track", **texts, **values)


def test_a_failed_pydantic_run_has_its_question_and_not_an_earlier_answer():
    assert fields(pydantic_run(error="HTTP 400"), of="question answer error") == ("Where is it?", None, "HTTP 400")


def test_a_structured_result_of_a_pydantic_run_is_its_answer():
    assert fields(pydantic_run(final_result='{"city":"Lyon"}'), of="answer") == ('{"city":"Lyon"}',)


@pytest.mark.parametrize(
    ("outer", "own", "wanted"),
    [
        ({}, {}, GENERATED[0]),
        ({}, {"metadata": '{"session_id": "s"}'}, "s"),
        ({}, {"session.id": "s"}, "s"),
        ({"session.id": "s"}, {}, "s"),
        ({"session.id": "login"}, {"gen_ai.conversation.id": "s"}, "s"),
    ],
)
def test_a_session_that_pydantic_made_up_gives_way_to_the_applications(outer, own, wanted):
    run = pydantic_run(1, 9, **{"gen_ai.conversation.id": GENERATED[0]} | own)
    call = chat(0, 2, gen_ai__conversation__id=GENERATED[0])
    assert fields(span(0, 9, **outer), run, call, of="session_id attributes") == (wanted, {})


def test_two_pydantic_agents_of_one_turn_are_not_several_sessions():
    runs = [pydantic_run(n + 1, 9, (n, n + 1), gen_ai__conversation__id=GENERATED[n]) for n in (0, 1)]
    trace = trace_of(span(0, 9, session__id="s"), *runs)
    assert (trace.turn["session_id"], trace.has_several) == ("s", False)


def test_the_running_total_of_a_strands_agent_is_never_a_turns_usage():
    total = {"gen_ai.usage.input_tokens": 90_000, "gen_ai.usage.output_tokens": 9000}
    assert fields(strands(agent(0, **total)), strands(chat(0, 2, tokens=())), of="input_tokens") == (None,)


def test_what_strands_has_redacted_is_no_text():
    hidden = ("gen_ai.choice", {"message": "[REDACTED]"})
    run = with_events(strands(agent(0)), ("gen_ai.user.message", {"content": "[REDACTED]"}), hidden)
    call = with_events(strands(tool(0, 2, "track")), ("gen_ai.tool.message", {"content": "[REDACTED]"}), hidden)
    tools = [{"name": "track", "result": "", "error": "", "latency_ms": 1000}]
    assert fields(run, call, of="question answer tools") == ("", None, tools)


@pytest.mark.parametrize(
    ("args", "wanted"),
    [
        (["Bot", "退款"], "退款"),
        (["Bot"], "To the model"),
        (["s-1"], "To the model"),
        (["u-1", "退款"], "To the model"),
    ],
)
def test_neither_self_nor_an_id_is_the_question_of_a_workflow(args, wanted):
    workflow = entity("workflow", {"args": args, "kwargs": {}}, traceloop__association__properties__session_id="s-1")
    call = exchange(2, said("user", "To the model"), said("assistant", "Done"))
    assert fields(workflow, call, of="question answer session_id") == (wanted, "Done", "s-1")


def test_langchain_under_openllmetry_gives_its_texts_without_their_wrapping():
    extra = {"tags": [], "metadata": {}, "kwargs": {"name": "x"}}
    graph = entity("workflow", {"inputs": {"question": "Where?"}} | extra, {"outputs": "Lyon", "kwargs": {}})
    call = entity("tool", {"input_str": "{'n': 7}", "inputs": {"n": 7}} | extra, {"output": "里昂", "kwargs": {}}, 2, 1)
    question, answer, (made,) = fields(graph, call, of="question answer tools")
    assert (question, answer, made["name"], made["args"], made["result"]) == (
        "Where?",
        "Lyon",
        "track",
        '{"n":7}',
        "里昂",
    )


def test_numbered_messages_are_read_in_the_order_of_their_numbers_and_thinking_is_no_answer():
    prompt = {
        f"gen_ai.prompt.{n}.{key}": text for n in (10, 2) for key, text in (("role", "user"), ("content", f"q{n}"))
    }
    completion = {"gen_ai.completion.1.role": "thinking", "gen_ai.completion.1.content": "Hm"}
    call = span(0, 1, llm__request__type="chat", gen_ai__completion__0__content="Lyon", **prompt, **completion)
    assert fields(call, of="question answer") == ("q10", "Lyon")


def test_a_tools_only_argument_gets_its_name_from_the_models_request():
    request = {"role": "assistant", "tool_calls": [{"id": "c", "name": "track", "args": {"parcel": "A7"}}]}
    call = span(0, 3, 1, (3, 4), openinference__span__kind="TOOL", tool__name="track", input__value="A7")
    assert trace_of(agent(0), exchange(2, [], [request]), call).turn["tools"][0]["args"] == '{"parcel":"A7"}'


def test_an_openllmetry_tool_that_wraps_nothing_keeps_its_arguments_and_result():
    texts = {"gen_ai.tool.call.arguments": '{"id":1}', "gen_ai.tool.call.result": "Lyon"}
    (call,) = trace_of(agent(0), tool(0, 2, "track", traceloop__span__kind="tool", **texts)).turn["tools"]
    assert (call["args"], call["result"]) == ('{"id":1}', "Lyon")
