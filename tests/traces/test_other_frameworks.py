"""The spans of frameworks that have no recording, and the cases that the recordings of others do not show."""

import json

import pytest

from tests.traces.spans import chat, span
from tests.traces.test_turns import fields


def sent(number, parent, attributes, at=None):
    """Return a span whose attributes are given by their real names, with lists and objects as JSON."""
    texts = {key: json.dumps(each) if isinstance(each, dict | list) else each for key, each in attributes.items()}
    return span(0, number, parent, at or ((number, number + 1) if parent else (0, 10)), **texts)


def inferred(kind, given, made):
    return {"openinference.span.kind": kind, "input.value": given, "output.value": made}


def calls_of(*spans):
    (calls,) = fields(*spans, of="tools")
    return [(call["name"], call.get("args"), call["result"]) for call in calls]


TRACKED = [("track", '{"parcel":17}', "Lyon")]


@pytest.mark.parametrize(
    ("inputs", "question"),
    [
        ("", "Find parcel 17"),
        ({"topic": "Where is it?"}, "Where is it?"),
        ({"question": "Where is it?", "tone": "kind"}, "Where is it?"),
        ({"topic": "Where is it?", "tone": "kind"}, ""),
    ],
)
def test_a_crew_is_asked_its_input_or_else_its_task(inputs, question):
    crew = {"crew_inputs": inputs, "crew_tasks": [{"description": "Find parcel 17"}]}
    kickoff = sent(1, None, crew | inferred("CHAIN", None, {"raw": "In Lyon.", "tasks_output": []}))
    assert fields(kickoff, of="question answer") == (question, "In Lyon.")


def test_the_arguments_of_a_crews_tool_leave_out_the_thought_before_them():
    used = {"tool_string": 'Thought: I should look.\nAction: track\nAction Input: {"parcel": 17}\n', "tool": "Tool()"}
    assert calls_of(sent(1, None, inferred("TOOL", used, "Lyon") | {"tool.name": "track"})) == TRACKED


def test_a_smolagents_run_gives_its_task_and_its_tools_arguments():
    run = inferred("AGENT", {"task": "Where is it?", "stream": False}, "In Lyon.") | {"smolagents.max_steps": 5}
    used = inferred("TOOL", {"args": [], "sanitize_inputs_outputs": True, "kwargs": {"parcel": 17}}, "Lyon")
    spans = sent(1, None, run), sent(2, 1, used | {"tool.name": "track", "tool.parameters": "{}"})
    assert (fields(*spans, of="question answer"), calls_of(*spans)) == (("Where is it?", "In Lyon."), TRACKED)


def test_any_agents_request_for_a_tool_is_no_answer():
    call = {"gen_ai.operation.name": "call_llm", "gen_ai.request.model": "gpt-4o"}
    asking = sent(2, 1, call | {"gen_ai.output": [{"tool.name": "track", "tool.args": '{"parcel": 17}'}]})
    used = sent(3, 1, {"gen_ai.tool.name": "track", "gen_ai.tool.args": {"parcel": 17}, "gen_ai.output": "Lyon"})
    assert (fields(asking, used, of="answer"), calls_of(asking, used)) == ((None,), TRACKED)
    assert fields(asking, sent(4, 1, call | {"gen_ai.output": {"city": "Lyon"}}), of="answer") == ('{"city": "Lyon"}',)


def test_spring_ai_gives_its_conversation_and_its_tools():
    framework = {"gen_ai.operation.name": "framework", "gen_ai.system": "spring_ai"}
    client = {"spring.ai.kind": "chat_client", "spring.ai.chat.client.conversation.id": "s"}
    call = {"definition.name": "track", "call.arguments": {"parcel": 17}, "call.result": "Lyon"}
    used = {"spring.ai.kind": "tool_call"} | {f"spring.ai.tool.{key}": each for key, each in call.items()}
    spans = sent(1, None, framework | client), chat(0, 2, tokens=("1000", "100")), sent(3, 1, framework | used)
    assert (fields(*spans, of="session_id input_tokens"), calls_of(*spans)) == (("s", 1000), TRACKED)


def test_dify_gives_its_session_user_texts_and_tools():
    def node(kind, given, made):
        known = {"gen_ai.session.id": "s", "gen_ai.user.id": "u"}
        return known | {"gen_ai.span.kind": kind, "input.value": given, "output.value": made}

    message = sent(1, None, node("CHAIN", "在哪里?", {"answer": "在里昂。"}))
    used = sent(2, 1, node("TOOL", {"parcel": 17}, "Lyon") | {"tool.name": "track"})
    assert fields(message, used, of="session_id user_id question answer") == ("s", "u", "在哪里?", "在里昂。")
    assert calls_of(message, used) == TRACKED


def logfire(number, parent, template, attributes, at=None):
    return sent(number, parent, {"logfire.span_type": "span", "logfire.msg_template": template} | attributes, at)


@pytest.mark.parametrize(("group", "has_session"), [("s", True), ("null", False)])
def test_logfire_gives_a_turn_of_the_openai_agents_sdk(group, has_session):
    openai = {"gen_ai.system": "openai"}
    history = [("user", "Hi"), ("assistant", "Yes?"), ("user", "Where is it?"), ("assistant", "In Lyon.")]
    call = {
        "gen_ai.request.model": "gpt-4o",
        "events": [{"role": role, "content": text} for role, text in history],
        "usage": {"input_tokens": 1000, "output_tokens": 100, "input_tokens_details": {"cached_tokens": 600}},
    }
    used = {"name": "track", "input": {"parcel": 17}, "output": "Lyon", "mcp_data": "null"}
    spans = (
        logfire(1, None, "OpenAI Agents trace: {name}", {"group_id": group}),
        logfire(2, 1, "Agent run: {name!r}", openai | {"handoffs": []}, (1, 9)),
        logfire(3, 2, "Function: {name}", openai | used),
        logfire(4, 2, "Responses API with {gen_ai.request.model!r}", openai | call),
    )
    session, *others = fields(*spans, of="session_id question answer input_tokens cached_input_tokens")
    assert (session == group, others) == (has_session, ["Where is it?", "In Lyon.", 1000, 600])
    assert calls_of(*spans) == TRACKED


def test_logfires_plain_names_mean_nothing_on_another_span():
    assert fields(chat(0, 1, None, events='[{"role": "user", "content": "Hi"}]'), of="question") == ("",)


def test_a_haystack_pipeline_gives_its_generators_usage_and_its_documents():
    def component(number, name, given, made):
        values = {"type": name, "input": given, "output": made}
        return sent(number, 1, {f"haystack.component.{key}": each for key, each in values.items()})

    meta = {"model": "gpt-4o", "usage": {"prompt_tokens": 1000, "completion_tokens": 100}}
    spans = (
        sent(1, None, {"haystack.pipeline.max_runs_per_component": 100}),
        component(2, "InMemoryBM25Retriever", {"query": "parcel"}, {"documents": [{"content": "17 is in Lyon"}]}),
        component(3, "OpenAIGenerator", {"prompt": "Where is it?"}, {"replies": ["In Lyon."], "meta": [meta]}),
    )
    wanted = ("Where is it?", "In Lyon.", "gpt-4o", 1000, ["17 is in Lyon"])
    assert fields(*spans, of="question answer model input_tokens evidence") == wanted


def test_a_genkit_model_gives_its_reasoning_and_its_cached_tokens():
    usage = {"inputTokens": 1000, "cachedContentTokens": 600, "outputTokens": 10, "thoughtsTokens": 90}
    model = {"genkit:metadata:subtype": "model", "genkit:name": "googleai/gemini-2.5-flash"}
    call = sent(1, None, model | {"genkit:output": {"usage": usage | {"totalTokens": 1100}}})
    assert fields(call, of="model cached_input_tokens output_tokens") == ("gemini-2.5-flash", 600, 100)


MARKS = [
    {"crew_tasks": [], "openinference.span.kind": "CHAIN"},
    {"genkit:metadata:subtype": "model"},
    {"genkit:metadata:subtype": "flow"},
    {"haystack.component.type": "OpenAIChatGenerator"},
    {"mlflow.spanType": '"LLM"'},
    {"smolagents.max_steps": 1, "openinference.span.kind": "AGENT"},
    {"logfire.span_type": "span", "gen_ai.request.model": "gpt-4o", "gen_ai.operation.name": "chat"},
    {"gcp.vertex.agent.llm_request": "{}"},
    {"gcp.vertex.agent.tool_call_args": "{}"},
]
CONTENTS = (
    "crew_tasks", "crew_inputs", "input.value", "output.value", "genkit:input", "genkit:output", "mlflow.spanInputs",
    "haystack.component.output", "mlflow.chat.tokenUsage", "events", "usage", "gen_ai.output",
    "gcp.vertex.agent.llm_response", "gcp.vertex.agent.tool_response",
)  # fmt: skip


@pytest.mark.parametrize("odd", [7, "{", [], [None], {"replies": [3], "meta": [], "usage": [], "raw": 1, "result": []}])
def test_content_of_an_unexpected_shape_costs_no_turn(odd):
    for marks in MARKS:
        assert fields(sent(1, None, marks | dict.fromkeys(CONTENTS, odd)), of="latency_ms") == (10_000,)


@pytest.mark.parametrize(("output", "answer"), [("Overloaded.", None), ("Sorry, try again.", "Sorry, try again.")])
def test_the_error_that_agno_gives_as_a_failed_run_s_output_is_no_answer(output, answer):
    run = span(0, 1, error="run status: error", **inferred("AGENT", "Where is it?", output))
    call = chat(0, 2, tokens=(), error="ModelProviderError: Overloaded.")
    assert fields(run, call, of="question answer") == ("Where is it?", answer)


def test_litellm_s_usage_has_its_parts():
    details = {"prompt_tokens_details": {"cached_tokens": 600}, "completion_tokens_details": {"reasoning_tokens": 30}}
    call = chat(0, 1, None, metadata__usage_object=str(details | {"cache_creation_input_tokens": 200}))
    assert fields(call, of="cached_input_tokens cache_write_tokens reasoning_tokens") == (600, 200, 30)


@pytest.mark.parametrize(("is_hit", "cost"), [(True, 0), (False, None)])
def test_a_reply_from_litellm_s_cache_is_free_and_any_other_zero_is_left_to_the_price_list(is_hit, cost):
    call = chat(0, 1, None, litellm__cache_hit=is_hit, gen_ai__cost__total_cost=0.0)
    assert fields(call, of="cost_usd") == (cost,)
