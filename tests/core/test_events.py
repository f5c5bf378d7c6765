import json

import pytest
from jsonschema import Draft202012Validator
from pydantic import TypeAdapter, ValidationError

from canaryloop.events import CUT_MARK, LONGEST_RESULT, Event, event_schema
from canaryloop.ingest.events.batch import check_events
from tests.ingest.samples import NOW, event, turn
from tests.support import ROOT

EVENT = TypeAdapter(Event)
SCHEMA = Draft202012Validator(event_schema())
VALID = [
    turn(),
    turn(version=2, session_id=7, user_id="", time=1789372800123, revision=-1, unknown=1, cost_usd=None),
    turn(time="2026-09-14T16:00:00.5+08:00", error=True, evidence=["a", {"b": 1}], attributes={"n": 1, "b": True}),
    turn(tools=["a", {"name": "b", "args": {"y": 1, "x": [2.5]}, "result": "长" * 9000, "error": False}], error=False),
    event("feedback", kind="correction", text="不对", revision=2),
    event("feedback", kind="retract", session_id=None, turn_id=3),
    event("signal", kind="manual_query", session_id=None, user_id="u"),
    event("outcome", completed=False),
    event("score", name="good", value=True),
    event("score", name="good", value=None),
]
INVALID = [
    turn(type="turns"),
    turn(agent=" "),
    turn(version=None),
    turn(session_id=True),
    turn(latency_ms=-1),
    turn(cost_usd=1e200),
    event("score", name="good", value=-1e308),
    turn(input_tokens=2**32),
    turn(tools=[{"args": 1}]),
    event("feedback", kind="copy"),
    event("feedback", kind="thumbs_up", session_id=""),
    event("signal", kind="copy", session_id=None, user_id="u"),
    event("signal", kind="manual_query", session_id=None),
    event("outcome", completed="perhaps"),
    event("score", name="good"),
]


def test_the_published_schema_is_the_models_own():
    Draft202012Validator.check_schema(event_schema())
    assert json.loads((ROOT / "docs/reference/event.schema.json").read_text(encoding="utf-8")) == event_schema()


@pytest.mark.parametrize("sent", VALID)
def test_the_schema_the_models_and_ingest_all_accept(sent):
    SCHEMA.validate(sent)
    SCHEMA.validate(EVENT.validate_python(sent).model_dump(mode="json"))
    assert check_events([sent], NOW).accepted == {sent["type"]: 1}


@pytest.mark.parametrize("sent", INVALID)
def test_the_schema_the_models_and_ingest_all_refuse(sent):
    assert not SCHEMA.is_valid(sent)
    assert len(check_events([sent], NOW).rejected) == 1
    with pytest.raises(ValidationError):
        EVENT.validate_python(sent)


@pytest.mark.parametrize("sent", VALID)
def test_a_dump_validates_to_the_same_model(sent):
    model = EVENT.validate_python(sent)
    assert EVENT.validate_json(model.model_dump_json()) == model
    assert EVENT.validate_python(model.model_dump()) == model


def test_tool_calls_become_text_and_a_long_result_is_cut():
    bare, full = EVENT.validate_python(VALID[3]).tools
    assert bare == {"name": "a"}
    assert (full["args"], full["error"]) == ('{"x":[2.5],"y":1}', "")
    assert len(full["result"]) == LONGEST_RESULT
    assert full["result"].endswith(CUT_MARK)
