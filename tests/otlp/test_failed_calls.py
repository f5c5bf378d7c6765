"""A call of a model counts whether or not it succeeded, and whatever its span leaves out."""

import pytest

from tests.otlp.spans import span
from tests.otlp.test_turns import fields, trace_of


@pytest.mark.parametrize(
    "values",
    [
        {"gen_ai.request.model": "gpt-4o"},
        {"gen_ai.request.model": "gpt-4o", "gen_ai.operation.name": "stream"},
        {"gen_ai.system": "openai"},
        {"llm.model_name": "gpt-4o"},
        {"app.model": "gpt-4o"},
    ],
)
def test_a_failed_call_with_no_known_operation_and_no_usage_is_a_failed_turn(values):
    options = {"of": "error", "otlp_names": {"model": ["app.model"]}}
    assert fields(span(0, 1, error="429", **values), **options) == ("429",)
    assert fields(span(0, 1), span(0, 2, 1, error__type="Timeout", **values), **options) == ("Timeout",)


def test_a_stream_with_no_operation_and_no_usage_is_a_turn_that_did_not_fail():
    assert fields(span(0, 1, gen_ai__system="openai", gen_ai__request__model="gpt-4o"), of="error") == ("",)


@pytest.mark.parametrize(
    "made",
    [
        span(0, 1, error="429", gen_ai__request__model="text-embedding-3-small"),
        span(0, 1, error="429", gen_ai__request__model="gpt-4o", gen_ai__operation__name="create_agent"),
        span(0, 1, gen_ai__request__model="gpt-4o"),
    ],
    ids=["embedding", "setup", "label"],
)
def test_other_spans_that_name_a_model_make_no_turn(made):
    assert trace_of(made) is None
