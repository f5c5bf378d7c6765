"""LangSmith's Python SDK in its OpenTelemetry mode."""

from langsmith import traceable
from langsmith.run_trees import get_cached_client
from langsmith.wrappers import wrap_openai
from openai import OpenAI
from opentelemetry import trace
from script import play, run_openai_agent, run_sql, transfer_to_human

client = wrap_openai(OpenAI())
tools = [traceable(run_type="tool")(tool) for tool in (run_sql, transfer_to_human)]


@traceable
def agent(messages):
    return run_openai_agent(client, messages, tools)


def answer(turn):
    metadata = {"thread_id": turn["session_id"], "user_id": turn["user_id"]}
    return agent(turn["messages"], langsmith_extra={"metadata": metadata})


play(answer)
get_cached_client().flush()
trace.get_tracer_provider().shutdown()
