import asyncio
import json

import pytest

from canaryloop.regression.judge.prompts import Answer
from tests.judge_server import Raw, refusal

NO_TEMPERATURE = refusal("Unsupported value: 'temperature' does not support 0 with this model.")


@pytest.fixture
def grade(with_judge):
    """Grades that many different answers at once."""

    def run(count=1, **settings):
        async def work(judge):
            answers = [Answer(question="What is the temperature?", answer=f"{each} °C") for each in range(count)]
            return await asyncio.gather(*map(judge.grade, answers))

        return with_judge(work, **settings)

    return run


def parameters_of(request):
    return {name: value for name, value in request.items() if name not in ("model", "messages", "response_format")}


def test_a_model_that_takes_temperature_gets_0(server, grade):
    assert grade()[0].passed
    assert [parameters_of(request) for request in server.requests] == [{"temperature": 0}]


@pytest.mark.parametrize(
    "reply",
    [
        NO_TEMPERATURE,
        refusal("Temperature参数非法"),
        Raw(400, json.dumps({"error": {"message": "Unsupported parameter.", "param": "temperature"}})),
        Raw(400, json.dumps({"error": {"message": "Provider error", "metadata": {"raw": NO_TEMPERATURE.body}}})),
        Raw(422, json.dumps({"detail": [{"loc": ["body", "temperature"], "msg": "Extra inputs are not permitted"}]})),
    ],
)
def test_a_model_that_refuses_temperature_judges_and_only_the_first_requests_are_wasted(server, grade, reply, caplog):
    server.refuses = {"temperature": reply}
    assert all(each.passed for each in grade(20, judge_concurrency=3))
    assert 21 <= len(server.requests) <= 23
    assert caplog.text.count("refuses temperature") == 1


def test_the_cache_and_the_calibrations_fingerprint_outlast_a_refusal(server, grade, with_judge):
    before = with_judge(lambda judge: judge.fingerprint)
    grade(1)
    server.refuses = {"temperature": NO_TEMPERATURE}
    first = grade(2)
    assert len(server.requests) == 3
    assert [each.scores for each in grade(2)] == [each.scores for each in first] and len(server.requests) == 3
    assert with_judge(lambda judge: judge.fingerprint) == before


def test_what_one_model_refuses_is_still_sent_to_another(server, grade):
    server.script = [NO_TEMPERATURE]
    grade()
    grade(judge_model="other")
    assert ["temperature" in request for request in server.requests] == [True, False, True]


def test_several_refused_parameters_go_and_a_limit_on_tokens_is_renamed(server, grade):
    server.refuses = {
        "temperature": NO_TEMPERATURE,
        "top_p": refusal("'top_p' is not supported with this model."),
        "max_tokens": refusal("'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."),
    }
    assert grade(judge_parameters={"temperature": 0, "top_p": 1, "max_tokens": 900, "seed": 7})[0].passed
    assert parameters_of(server.requests[-1]) == {"max_completion_tokens": 900, "seed": 7}


def test_temperature_stays_where_the_model_takes_either_it_or_top_p(server, grade):
    server.refuses = {"top_p": refusal("`temperature` and `top_p` cannot both be specified.")}
    assert grade(judge_parameters={"temperature": 0, "top_p": 1})[0].passed
    assert parameters_of(server.requests[-1]) == {"temperature": 0}


@pytest.mark.parametrize("name", ["max_tokens", "reasoning_effort"])
def test_a_parameter_that_bounds_cost_or_changes_the_judge_is_never_left_out(server, grade, name):
    server.refuses = {name: refusal(f"{name} is wrong")}
    (failed,) = grade(judge_parameters={"temperature": 0, name: 1})
    assert (failed.passed, failed.reason) == (None, f"The judge answered 400: {name} is wrong.")
    assert len(server.requests) == 1


def test_a_complaint_that_only_quotes_the_word_changes_no_later_request(server, grade):
    server.script = [refusal("This was filtered: What is the temperature?")] * 2
    assert "filtered" in grade()[0].reason
    assert grade()[0].passed and server.requests[-1]["temperature"] == 0
