"""What Langfuse's JavaScript SDK sends beyond its recordings."""

import json

import pytest

from tests.traces.spans import span
from tests.traces.test_turns import fields

ASKED = [{"role": "user", "content": "在吗?"}]


def observation(kind, number, parent, given):
    return span(0, number, parent, langfuse__observation__type=kind, langfuse__observation__input=json.dumps(given))


@pytest.mark.parametrize("arguments", [["在吗?", "s1"], ["s1", "u1", "在吗?"], [ASKED, "s1"], ["s1", {"retries": 2}]])
def test_the_other_arguments_of_an_observed_function_are_never_the_question(arguments):
    spans = observation("span", 1, None, arguments), observation("generation", 2, 1, ASKED)
    assert fields(*spans, of="question") == ("在吗?",)


@pytest.mark.parametrize(
    "given", [["在吗?", 3], ["user", "在吗?"], [{"role": "system", "content": "Be kind."}, *ASKED]]
)
def test_an_input_that_can_hold_only_one_question_gives_it(given):
    assert fields(observation("span", 1, None, given), of="question") == ("在吗?",)


def test_the_tool_calls_of_a_stream_are_read_though_they_have_no_role():
    output = json.dumps({"tool_calls": [{"function": {"name": "transfer_to_human", "arguments": '{"id":7}'}}]})
    (tools,) = fields(
        span(0, 1, langfuse__observation__type="generation", langfuse__observation__output=output), of="tools"
    )
    assert [(call["name"], call["args"]) for call in tools] == [("transfer_to_human", '{"id":7}')]
