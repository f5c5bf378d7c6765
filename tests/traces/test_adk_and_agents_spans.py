"""What Google ADK and the OpenAI Agents SDK send in the cases that their recordings do not show."""

import json

import pytest

from tests.traces.spans import agent, chat, span, tool
from tests.traces.test_turns import fields


def adk(**values):
    return {
        f"gcp.vertex.agent.{key}": each if isinstance(each, str) else json.dumps(each) for key, each in values.items()
    }


def adk_tool(number, args, response, name="track", **values):
    content = adk(tool_call_args=args, tool_response=response, llm_request="{}", llm_response="{}")
    return tool(0, number, name, at=(number, number + 1), **content, **values)


def call_llm(response, model="gemini-2.5-flash", **values):
    request = {"contents": [{"role": "user", "parts": [{"text": "Where is it?"}]}]}
    named = {"gen_ai.system": "gcp.vertex.agent", "gen_ai.request.model": model}
    return span(0, 2, 1, (1, 2), **named, **adk(llm_request=request, llm_response=response), **values)


def calls_of(*spans, of):
    (calls,) = fields(agent(0), *spans, of="tools")
    return [call.get(of) for call in calls]


def test_two_calls_of_an_adk_tool_keep_their_own_arguments():
    calls = [adk_tool(2 + number, {"parcel": number}, {"result": "Lyon"}) for number in range(2)]
    assert calls_of(*calls, of="args") == ['{"parcel":0}', '{"parcel":1}']


def test_what_adk_writes_for_withheld_content_is_no_content():
    assert calls_of(adk_tool(2, "{}", "{}"), of="args") == [None]
    assert calls_of(adk_tool(2, "{}", {"result": "noon"}), of="args") == ["{}"]
    assert calls_of(adk_tool(2, "{}", "{}"), adk_tool(3, "{}", {"result": "<not specified>"}), of="result") == ["", ""]


def test_the_span_that_sums_up_parallel_adk_calls_is_no_call():
    merged = adk_tool(4, "N/A", [{"name": "track"}], name="(merged tools)")
    spans = [chat(0, 5), adk_tool(2, {"parcel": 0}, {}), adk_tool(3, {"parcel": 1}, {}), merged]
    assert calls_of(*spans, of="name") == ["track", "track"]
    assert fields(agent(0), *spans, of="input_tokens") == (1000,)


@pytest.mark.parametrize(
    ("response", "error"),
    [
        ({"error": "No such parcel"}, "No such parcel"),
        ({"status": "error", "error_message": "No such parcel"}, "No such parcel"),
        ({"status": "success", "error": None}, ""),
    ],
)
def test_an_adk_tool_fails_by_its_result(response, error):
    assert calls_of(adk_tool(2, {"parcel": 0}, response), of="error") == [error]


def test_an_adk_call_gives_its_texts_and_the_usage_that_only_its_response_has():
    parts = [{"text": "They want the city.", "thought": True}, {"text": "In Lyon."}]
    counts = {"prompt": 1000, "cached_content": 600, "candidates": 10, "thoughts": 90, "total": 1100}
    usage = {f"{name}_token_count": count for name, count in counts.items()}
    call = call_llm({"content": {"role": "model", "parts": parts}, "usage_metadata": usage})
    wanted = ("Where is it?", "In Lyon.", 1000, 600, 100, None)
    assert (
        fields(agent(0), call, of="question answer input_tokens cached_input_tokens output_tokens provider") == wanted
    )


def test_a_blocked_adk_call_fails_the_turn_and_a_shortened_one_does_not():
    shortened = {"error_code": "MAX_TOKENS", "content": {"role": "model", "parts": [{"text": "In"}]}}
    assert fields(agent(0), call_llm({"error_code": "SAFETY"}), of="error") == ("SAFETY",)
    assert fields(agent(0), call_llm(shortened), of="error") == ("",)


@pytest.mark.parametrize(
    ("sent", "wanted"),
    [("ollama_chat/llama3", ("llama3", "ollama_chat")), ("models/gemini-2.5-pro", ("models/gemini-2.5-pro", None))],
)
def test_adk_names_the_provider_of_a_litellm_model_in_the_model(sent, wanted):
    assert fields(agent(0), call_llm("{}", sent), of="model provider") == wanted


@pytest.mark.parametrize(("name", "wanted"), [("handoff to Billing", []), ("handoff", []), ("track", ["track"])])
def test_a_handoff_between_agents_is_no_tool_of_its_own(name, wanted):
    assert calls_of(span(0, 2, 1, openinference__span__kind="TOOL") | {"name": name}, of="name") == wanted


def test_an_application_s_own_tool_named_handoff_is_a_tool():
    own = span(0, 2, 1, openinference__span__kind="TOOL", output__value="Queued") | {"name": "handoff"}
    assert calls_of(own, of="name") == ["handoff"]


def test_adk_does_not_make_google_the_provider_of_another_makers_model():
    call = chat(0, 2, model="gpt-4.1", gen_ai__system="gemini", **adk(event_id="e"))
    assert fields(agent(0), call, of="model provider") == ("gpt-4.1", None)
