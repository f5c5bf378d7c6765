"""A graph that waits for a person has neither failed nor left a question unanswered, whoever traces it."""

import json

import pytest

from tests.traces.spans import attributes, chat, said, span
from tests.traces.test_turns import fields

ASKED = json.dumps({"messages": [["user", "Please refund my order"]]})
WAITS = "(Interrupt(value='确认退款吗？', id='b1'),)"
RESUME = json.dumps({"graph": None, "update": None, "resume": "好的", "goto": []})


def in_langfuse(number, parent=None, given=ASKED, **values):
    return span(0, number, parent, langfuse__observation__type="chain", langfuse__observation__input=given, **values)


def in_openinference(number, parent=None, given=ASKED, **values):
    return span(0, number, parent, openinference__span__kind="CHAIN", input__value=given, **values)


RAISED = {
    "name": "exception",
    "attributes": attributes({"exception.type": "x.GraphInterrupt", "exception.message": WAITS}),
}


@pytest.mark.parametrize(
    "spans",
    [
        [in_langfuse(1), in_langfuse(2, 1, langfuse__observation__status_message=WAITS)],
        [in_openinference(1), in_openinference(2, 1) | {"events": [RAISED]}],
        [in_openinference(1, error=f"GraphInterrupt({WAITS})")],
    ],
    ids=["langfuse", "event", "status"],
)
def test_what_an_interrupt_asks_is_the_answer(spans):
    assert fields(*spans, of="answer error") == ("确认退款吗？", "")


@pytest.mark.parametrize("step", [in_langfuse, in_openinference])
def test_the_question_of_a_graph_that_goes_on_is_the_reply(step):
    call = chat(0, 2, gen_ai__input__messages=said("user", "Please refund my order"))
    assert fields(step(1, given=RESUME), call, of="question") == ("好的",)


def test_a_stream_that_its_reader_stops_has_not_failed():
    assert fields(in_openinference(1, error="GeneratorExit()Traceback (most recent call last):"), of="error") == ("",)
    assert fields(in_openinference(1, error="KeyError('GeneratorExit')"), of="error") == ("KeyError('GeneratorExit')",)


def test_a_question_beside_the_history_is_not_taken_for_the_one_before():
    given = {"question": "And tomorrow?", "messages": [["user", "Is it open today?"], ["assistant", "Yes."]]}
    assert fields(in_openinference(1, given=json.dumps(given)), of="question") == ("And tomorrow?",)
    assert fields(in_langfuse(1, given=json.dumps({"args": [], "kwargs": given})), of="question") == ("And tomorrow?",)


@pytest.mark.parametrize(
    ("raised", "error"), [("TimeoutError('slow')", "TimeoutError('slow')"), ("GeneratorExit()", "")]
)
def test_a_langsmith_span_fails_by_its_exception_although_its_status_is_ok(raised, error):
    told = {"exception.type": "Exception", "exception.message": f"{raised}\n\nTraceback (most recent call last):\n"}
    events = [{"name": "exception", "attributes": attributes(told)}]
    sent = span(0, 1, langsmith__span__kind="chain") | {"status": {"code": 1}, "events": events}
    assert fields(sent, of="error") == (error,)
