"""The question, the answer and the tool calls, in each shape and by each way that senders give them."""

import json
from itertools import permutations

import pytest

from tests.traces.spans import START, agent, any_value, attributes, chat, said, span, tool, trace_id
from tests.traces.test_turns import fields, trace_of

QUESTION, ANSWER, ARGS, RESULT = "包裹 7 在哪?", "In Lyon.", {"parcel": 7}, {"city": "Lyon"}
WANTED = (QUESTION, ANSWER, [("track", '{"parcel":7}', '{"city":"Lyon"}')])
DETAILS = "gen_ai.client.inference.operation.details"
OPENAI_CALL = {"id": "c", "type": "function", "function": {"name": "track", "arguments": json.dumps(ARGS)}}

# The user's message, the model's request, the tool's result, and the model's answer with its reasoning.
SHAPES = {
    "google": (
        {"role": "user", "parts": [{"text": QUESTION}]},
        {"role": "model", "parts": [{"text": None, "function_call": {"name": "track", "args": ARGS}}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "track", "response": RESULT}}]},
        {"candidates": [{"content": {"role": "model", "parts": [{"text": "Hm", "thought": True}, {"text": ANSWER}]}}]},
    ),
    "bedrock": (
        {"role": "user", "content": [{"text": QUESTION}]},
        {"role": "assistant", "content": [{"toolUse": {"toolUseId": "c", "name": "track", "input": ARGS}}]},
        {"role": "user", "content": [{"toolResult": {"toolUseId": "c", "content": [{"json": RESULT}]}}]},
        {"role": "assistant", "content": [{"reasoningContent": {"reasoningText": {"text": "Hm"}}}, {"text": ANSWER}]},
    ),
    "vercel": (
        {"role": "user", "content": [{"type": "text", "text": QUESTION}]},
        {
            "role": "assistant",
            "content": [{"type": "tool-call", "toolCallId": "c", "toolName": "track", "input": ARGS}],
        },
        {
            "role": "tool",
            "content": [{"type": "tool-result", "toolCallId": "c", "output": {"type": "json", "value": RESULT}}],
        },
        [{"type": "reasoning", "text": "Hm"}, {"type": "text", "text": ANSWER}],
    ),
    "responses": (
        {"role": "user", "content": QUESTION},
        {"type": "function_call", "id": "fc", "call_id": "c", "name": "track", "arguments": json.dumps(ARGS)},
        {"type": "function_call_output", "call_id": "c", "output": '{"city":"Lyon"}'},
        [
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": ANSWER}]},
            {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "Hm"}]},
        ],
    ),
    "pydantic": (
        {
            "kind": "request",
            "parts": [
                {"part_kind": "system-prompt", "content": "Be brief"},
                {"part_kind": "user-prompt", "content": QUESTION},
            ],
        },
        {
            "kind": "response",
            "parts": [{"part_kind": "tool-call", "tool_name": "track", "args": ARGS, "tool_call_id": "c"}],
        },
        {"kind": "request", "parts": [{"part_kind": "tool-return", "tool_call_id": "c", "content": RESULT}]},
        {
            "kind": "response",
            "parts": [{"part_kind": "thinking", "content": "Hm"}, {"part_kind": "text", "content": ANSWER}],
        },
    ),
    "open-model": (
        {"role": "user", "content": QUESTION},
        {"role": "assistant", "tool_calls": [OPENAI_CALL]},
        {"role": "tool", "tool_call_id": "c", "content": '{"city":"Lyon"}'},
        {"role": "assistant", "content": f"<think>\nHm\n</think>\n\n{ANSWER}"},
    ),
}


def texts(*spans, logs=()):
    turn = trace_of(*spans, logs=logs).turn
    calls = [(call["name"], call.get("args"), call["result"]) for call in turn.get("tools", ())]
    return turn["question"], turn["answer"], calls


def exchange(number, given, written):
    values = {"gen_ai.input.messages": json.dumps(given), "gen_ai.output.messages": json.dumps(written)}
    return chat(0, number, at=(number, number + 0.5), **values)


def with_events(made, *events):
    return made | {"events": [{"name": name, "attributes": attributes(values)} for name, values in events]}


def record(number, at, name, body=None, **values):
    return {
        "resource": {},
        "eventName": name,
        "timeUnixNano": str((START + at) * 10**9),
        "traceId": trace_id(0),
        "spanId": f"{number:016x}",
        "attributes": attributes(values),
    } | ({"body": any_value(body)} if body else {})


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_of_messages_gives_the_same_turn(shape):
    asked, request, result, answer = SHAPES[shape]
    assert texts(exchange(2, [asked], [request]), exchange(3, [asked, request, result], answer)) == WANTED


def test_calls_without_ids_get_their_results_in_order():
    asked = SHAPES["google"][0]
    request = {"role": "model", "parts": [{"function_call": {"name": "track", "args": {"n": n}}} for n in (1, 2)]}
    result = {"role": "user", "parts": [{"function_response": {"name": "track", "response": n}} for n in (1, 2)]}
    spans = exchange(2, {"contents": [asked]}, [request]), exchange(3, {"contents": [asked, request, result]}, [])
    assert texts(*spans) == (QUESTION, None, [("track", '{"n":1}', "1"), ("track", '{"n":2}', "2")])


def test_an_answer_in_numbered_parts_is_whole():
    parts = {"role": "assistant", "content.10": "Lyon.", "content.2": "In"}
    values = {f"llm.output_messages.0.message.{key}": value for key, value in parts.items()}
    assert fields(span(0, 1, openinference__span__kind="AGENT", **values), of="answer") == ("In\nLyon.",)


def test_an_answer_that_is_the_applications_own_json_stays_whole():
    answer = '[{"text": "Lyon", "score": 1}]'
    assert texts(exchange(2, [], [{"role": "assistant", "content": answer}]))[1] == answer


@pytest.mark.parametrize(
    "events",
    [
        [
            ("gen_ai.user.message", {"content": "Hi"}),
            ("gen_ai.assistant.message", {"content": "Yes?"}),
            ("gen_ai.user.message", {"content": json.dumps([{"text": QUESTION}])}),
            ("gen_ai.choice", {"message": ANSWER}),
        ],
        [
            ("gen_ai.user.message", {"gen_ai.event.content": json.dumps({"content": QUESTION})}),
            ("gen_ai.choice", {"gen_ai.event.content": json.dumps({"index": 0, "message": {"content": ANSWER}})}),
        ],
        [
            ("gen_ai.content.prompt", {"gen_ai.prompt": json.dumps([{"role": "user", "content": QUESTION}])}),
            ("gen_ai.content.completion", {"gen_ai.completion": ANSWER}),
        ],
        [
            (DETAILS, {"gen_ai.input.messages": said("user", QUESTION)}),
            (DETAILS, {"gen_ai.output.messages": said("assistant", ANSWER)}),
        ],
    ],
    ids=["messages", "event-content", "prompt", "details"],
)
def test_texts_are_read_from_span_events_and_from_the_same_as_log_records(events):
    assert texts(with_events(chat(0, 2), *events)) == (QUESTION, ANSWER, [])
    logs = [record(2, at, name, **values) for at, (name, values) in enumerate(events)]
    assert texts(chat(0, 2), logs=logs) == (QUESTION, ANSWER, [])


def test_the_older_log_records_give_the_same_turn_in_any_order():
    first = [
        record(2, 1, "gen_ai.user.message", {"content": QUESTION}),
        record(2, 2, "gen_ai.choice", {"index": 0, "message": {"tool_calls": [OPENAI_CALL]}}),
    ]
    second = [
        record(3, 3, "gen_ai.tool.message", {"id": "c", "content": '{"city":"Lyon"}'}),
        record(3, 4, "gen_ai.choice", json.dumps({"message": {"role": "assistant", "content": ANSWER}})),
    ]
    history = record(2, 0, "gen_ai.user.message", "An earlier question")
    for logs in list(permutations([history, *first, *second]))[::7]:
        assert texts(chat(0, 2), chat(0, 3, at=(3, 4)), logs=[*logs, *logs]) == WANTED


def test_a_tools_arguments_and_result_may_come_apart_from_its_span():
    named = {"gen_ai.tool.name": "track"}
    logs = [
        record(3, 3, DETAILS, gen_ai__tool__call__arguments=ARGS, **named),
        record(3, 4, DETAILS, gen_ai__tool__call__result=RESULT, **named),
    ]
    assert texts(agent(0), tool(0, 3, "track"), logs=logs)[2] == WANTED[2]
    assert texts(agent(0), tool(0, 3, "track", gen_ai__tool__call__result=RESULT), logs=logs[:1])[2] == WANTED[2]
    events = ("gen_ai.tool.message", {"content": json.dumps(ARGS)}), ("gen_ai.choice", {"message": [{"json": RESULT}]})
    assert texts(agent(0), with_events(tool(0, 3, "track"), *events))[2] == WANTED[2]
