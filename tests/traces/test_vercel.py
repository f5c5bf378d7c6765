"""The Vercel AI SDK's spans beyond its recordings, written here in the shapes that versions 6 and 7 send."""

import json
import random

import pytest

from canaryloop.analysis.comparison.compare import compare
from canaryloop.analysis.comparison.options import Options
from canaryloop.clock import utc_now
from tests.traces.assembling import HASTY, send, work
from tests.traces.spans import agent, span
from tests.traces.test_turns import fields, trace_of

USAGE = {"ai__usage__inputTokens": 1000, "ai__usage__outputTokens": 100}
ASKS_FOR_TOOL = {"ai__response__toolCalls": json.dumps([{"toolCallId": "c1", "toolName": "find", "input": {"id": 7}}])}


def step(operation, number=1, parent=None, at=(0, 10), trace=0, **values):
    model = {"ai__model__id": "gpt-4.1", "ai__model__provider": "openai.chat"}
    return span(trace, number, parent, at, ai__operationId=f"ai.{operation}", **model | values)


def answered(text):
    return {"ai__response__finishReason": "stop", "ai__response__text": text}


@pytest.mark.parametrize("prefix", ["ai.telemetry.metadata.", "ai.settings.context."])
def test_the_function_and_its_context_label_the_turn(prefix):
    context = {"chatId": "s", "userId": 7, "agentVersion": "v9", "scenario": "退款", "userRole": "guest"}
    labels = {prefix + key: value for key, value in context.items()}
    run = step("generateText", ai__telemetry__functionId="desk", **answered("Hi"), **labels)
    found = fields(run, of="agent session_id user_id version scenario user_role")
    assert found == ("desk", "s", "7", "v9", "退款", "guest")


@pytest.mark.parametrize("prompt", ["在吗?", [{"role": "user", "content": [{"type": "text", "text": "在吗?"}]}]])
@pytest.mark.parametrize("key", ["text", "object"])
def test_the_question_is_the_prompt_and_an_answer_in_json_is_kept_whole(prompt, key):
    said = {"ai.prompt": json.dumps({"system": "Be kind.", "prompt": prompt}), f"ai.response.{key}": '{"a": 1}'}
    assert fields(step("generateObject", **said), of="question answer error") == ("在吗?", '{"a": 1}', "")


def test_an_embedding_alone_is_no_turn_and_one_within_a_turn_counts_once():
    embedding = {"ai__model__id": "small", "ai__usage__tokens": 7}
    embeds = [step("embed", 2, 9, (0, 1), **embedding), step("embed.doEmbed", 3, 2, (0, 1), **embedding)]
    assert trace_of(span(0, 9), *embeds) is None
    run = step("generateText", 1, 9, (2, 9), **USAGE, **answered("Hi"))
    call = step("generateText.doGenerate", 4, 1, (2, 9), ai__response__model="big", **USAGE)
    found = fields(span(0, 9), *embeds, run, call, of="input_tokens cost_usd")
    assert found == (1007, pytest.approx((1000 * 10 + 100 * 100 + 7) / 1e6))


@pytest.mark.parametrize(
    "run",
    [
        step("streamText", ai__response__finishReason="error", ai__response__text="The pri"),
        step("streamText"),
        step("streamText", ai__response__finishReason="other", **ASKS_FOR_TOOL),
        agent(0, ai__settings__context__sessionId="s"),
        step("streamObject", ai__response__providerMetadata="{}", **USAGE),
    ],
    ids=["error part", "aborted", "aborted after a tool", "aborted in version 7", "invalid object"],
)
def test_a_stream_that_failed_with_no_error_status_is_a_failed_turn(run):
    assert fields(run, of="error") != ("",)


@pytest.mark.parametrize(
    "run",
    [
        step("streamText", ai__response__finishReason="stop"),
        step("streamText", ai__response__finishReason="other", ai__response__text="Hi"),
        step("streamText", ai__response__finishReason="tool-calls", **ASKS_FOR_TOOL),
        agent(0, ai__settings__context__sessionId="s", gen_ai__response__finish_reasons=["length"]),
        step("streamObject", **USAGE),
    ],
    ids=["no content", "no usage", "a tool in the browser", "version 7", "an object that is not recorded"],
)
def test_a_stream_that_came_to_its_end_is_no_error(run):
    assert fields(run, of="error") == ("",)


def test_an_aborted_stream_fails_the_turn_within_a_named_langfuse_trace():
    root = span(0, 9, langfuse__observation__type="span", langfuse__trace__name="shop")
    run = step("streamText", 1, 9, (1, 9), ai__telemetry__functionId="chat")
    assert fields(root, run, of="agent error") == ("shop", "The call was aborted or broke off")


@pytest.mark.parametrize("complaint", ["Invalid input for tool find: no id", "AI_NoSuchToolError: Model tried to call"])
def test_a_call_that_the_sdk_refused_to_run_is_a_tool_error(complaint):
    result = {"type": "tool-result", "toolCallId": "c1", "output": {"type": "error-text", "value": complaint}}
    told = json.dumps([{"role": "user", "content": "Hi"}, {"role": "tool", "content": [result]}])
    (tools,) = fields(
        step("generateText", **answered("Found.")),
        step("generateText.doGenerate", 2, 1, (1, 2), **ASKS_FOR_TOOL),
        step("generateText.doGenerate", 3, 1, (3, 4), ai__prompt__messages=told),
        step("toolCall", 4, 1, (5, 6), ai__toolCall__name="find", ai__toolCall__id="c2"),
        of="tools",
    )
    assert [(call["name"], call["error"]) for call in tools] == [("find", complaint), ("find", "")]


def traffic(failing):
    """Return 600 users' turns on each version. Model calls fail at 1% on control, and at `failing` on the canary."""
    chance = random.Random(5)
    for trace in range(1200):
        version, share = (("a", 0.01), ("b", failing))[trace % 2]
        ending = {"error": "429 Too Many Requests"} if chance.random() < share else USAGE | answered("At nine.")
        ids = {"ai__telemetry__metadata__sessionId": f"s{trace}", "ai__telemetry__metadata__userId": f"u{trace}"}
        common = {"at": (trace, trace + chance.uniform(1, 2)), "trace": trace, "version": version, **ids, **ending}
        yield step("streamText", ai__prompt=json.dumps({"prompt": "When do you open?"}), **common)
        yield step("streamText.doStream", 2, 1, **common)


@pytest.mark.parametrize("failing", [0.31, 0.01])
def test_a_canary_that_fails_its_model_calls_is_rolled_back_and_its_healthy_twin_is_not(store, failing):
    send(store, *traffic(failing))
    work(store, HASTY)
    report = compare(store, HASTY, agent="shop", control="a", canary="b", options=Options(), now=utc_now())
    assert report.metrics["error"].canary == pytest.approx(failing, abs=0.04)
    assert (report.verdict == "rollback") == (failing == 0.31)
