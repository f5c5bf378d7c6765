"""Mastra's spans beyond its recording."""

from tests.traces.spans import agent, chat, span
from tests.traces.test_turns import fields, trace_of


def test_a_thread_of_memory_is_the_session_and_its_resource_the_user():
    run = agent(0, mastra__metadata__threadId="t1", mastra__metadata__resourceId="u1")
    assert fields(run, of="session_id user_id") == ("t1", "u1")


def test_the_model_that_a_scorer_asks_makes_no_turn():
    scorer = span(0, 1, gen_ai__operation__name="scorer_run", mastra__span__type="scorer_run")
    assert trace_of(scorer, agent(0, 2, 1), chat(0, 3, 2)) is None
