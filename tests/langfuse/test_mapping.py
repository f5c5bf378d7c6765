"""What scores and observations are taken to mean."""

import json

import pytest
from pydantic import ValidationError

from canaryloop.ingest.traces.conventions.langfuse import INPUT, TYPE, prepare_langfuse
from canaryloop.ingest.traces.scores.meanings import Meanings
from canaryloop.settings import Settings


@pytest.mark.parametrize(
    ("name", "value", "meaning"),
    [
        *[(name, 1, "thumbs_up") for name in ("user-feedback", "User Feedback", "userVote", "thumbs_up", "点赞")],
        *[("feedback", value, "thumbs_up") for value in ("1", "True", "Positive", "thumbs-up", "👍🏽", "满意")],
        *[("用户反馈", value, "thumbs_down") for value in (0, -1, "-1", "false", "not helpful", "👎", "不满意")],
        *[("vote", value, "retract") for value in ("retract", "neutral", "取消")],
        ("thumbs_down", 1, "thumbs_down"),
        ("dislike", "true", "thumbs_down"),
        ("点踩", 0, "retract"),
        ("thumbs_down", "retract", "retract"),
        ("user_feedback", 4, 4),
        *[("correction", value, "correction") for value in ("应该是 43", "0", "no", 1)],
        *[("correction", value, "ignore") for value in (" ", 0)],
        ("outcome", "resolved", "completed"),
        ("task_completed", 0, "not_completed"),
        ("copied", 1, "copy"),
        ("转人工", "是", "handoff"),
        ("handoff", 0, "ignore"),
        ("relevance", 0.5, 0.5),
        ("relevance", "pass", 1),
        ("relevance", "0.25", 0.25),
    ],
)
def test_the_defaults(name, value, meaning):
    assert Meanings({}).read(name, value) == meaning


@pytest.mark.parametrize(
    ("rule", "value", "meaning"),
    [
        ("score", 1, 1),
        ("ignore", "anything", "ignore"),
        ("outcome", "yes", "completed"),
        ({"1..2": "thumbs_down", "4..5": "thumbs_up"}, 1, "thumbs_down"),
        ({"1..2": "thumbs_down", "4..5": "thumbs_up"}, "4.5", "thumbs_up"),
        ({"1..2": "thumbs_down", "4..5": "thumbs_up"}, 3, 3),
        ({"-2..-1": "thumbs_down", "*": "retract"}, -1, "thumbs_down"),
        ({"-2..-1": "thumbs_down", "*": "retract"}, "meh", "retract"),
        ({"true": "handoff", "false": "ignore"}, 1, "handoff"),
        ({"Too Slow": 0, "*": 1}, "too_slow", 0),
        ({"1": "thumbs_down", "yes": "copy"}, "yes", "copy"),
    ],
)
def test_a_rule_replaces_the_default_of_its_name(rule, value, meaning):
    rules = Settings(langfuse_scores={"User-Feedback": rule}).langfuse_scores
    assert Meanings(rules).read("user_feedback", value) == meaning


def test_a_text_that_means_nothing_names_the_setting():
    with pytest.raises(ValueError, match=r"sleepy.*langfuse_scores"):
        Meanings({}).read("user_feedback", "sleepy")


def test_a_scale_under_the_name_of_a_vote_is_warned_of(caplog):
    Meanings({"five_stars": "vote"}).read("five_stars", 5)
    assert "five_stars" in caplog.text


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("thumbs", "one of vote"),
        ({"1": "up"}, "one of thumbs_up"),
        ({"1-2": "thumbs_down"}, '"1..2"'),
        ({"1..3": "thumbs_down", "3..5": "thumbs_up"}, "overlap"),
        ({"5..4": "thumbs_up"}, "low to high"),
        ({"0": {"5": "thumbs_up"}}, "needs quotes"),
        ({"great": 1e16}, "must be a number"),
        ({"great": float("nan")}, "must be a number"),
    ],
)
def test_a_wrong_rule_is_told_why(rule, words):
    with pytest.raises(ValidationError, match=words):
        Settings(langfuse_scores={"stars": rule})


@pytest.mark.parametrize(
    ("usage", "tokens"),
    [
        (
            {"input": 176, "input_cache_read": 1024, "output": 30, "output_reasoning": 10, "total": 1240},
            [1200, 1024, 40],
        ),
        ({"input": 176, "cache_read_input_tokens": 1024, "output": 40}, [1200, 1024, 40]),
        (
            {"prompt_tokens": 1200, "prompt_tokens_details": {"cached_tokens": 1024}, "completion_tokens": 40},
            [1200, 1024, 40],
        ),
        (
            {"input_tokens": 1200, "input_tokens_details": {"cached_tokens": 1024}, "output_tokens": 40},
            [1200, 1024, 40],
        ),
        ({"input": "NaN", "output": 40}, [None, None, 40]),
        ({"total": 50}, [None, None, None]),
    ],
)
def test_input_tokens_include_the_cached_ones_once(usage, tokens):
    attributes = {"langfuse.observation.usage_details": json.dumps(usage)}
    prepare_langfuse(attributes)
    assert [attributes[f"langfuse.tokens.{name}"] for name in ("input", "cached", "output")] == tokens


@pytest.mark.parametrize(
    ("kind", "level", "total", "cost"),
    [
        ("generation", "ERROR", 0, None),
        ("chain", "DEFAULT", 0, None),
        ("generation", "ERROR", 0.5, 0.5),
        ("generation", "DEFAULT", 0, 0),
    ],
)
def test_the_zero_that_the_sdk_writes_on_an_exception_is_no_cost(kind, level, total, cost):
    attributes = {TYPE: kind, "langfuse.observation.level": level}
    attributes["langfuse.observation.cost_details"] = json.dumps({"total": total})
    prepare_langfuse(attributes)
    assert attributes["langfuse.cost"] == cost


@pytest.mark.parametrize(("sent", "version"), [('"1.10"', "1.10"), ("1.10", "1.10"), ('"新版"', "新版"), ("v2", "v2")])
def test_metadata_is_read_with_or_without_its_quotes(sent, version):
    attributes = {"langfuse.trace.metadata.agent_version": sent}
    prepare_langfuse(attributes)
    assert attributes["metadata.agent_version"] == version


def test_an_argument_that_may_be_a_session_s_id_is_not_the_question():
    attributes = {TYPE: "span", INPUT: json.dumps({"args": ["s1", "你好"], "kwargs": {}})}
    prepare_langfuse(attributes)
    assert attributes[INPUT] is None
