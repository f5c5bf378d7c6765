"""LangSmith's Python SDK, with `traceable` and its wrapper of the OpenAI SDK."""

from uuid import uuid4

from langsmith import Client, traceable
from langsmith.wrappers import wrap_openai
from openai import OpenAI
from script import play, run_openai_agent, run_sql, transfer_to_human

langsmith, client = Client(), wrap_openai(OpenAI())
tools = [traceable(run_type="tool")(tool) for tool in (run_sql, transfer_to_human)]


@traceable
def agent(messages):
    return run_openai_agent(client, messages, tools)


def answer(turn):
    run_id, session_id, user_id = uuid4(), turn["session_id"], turn["user_id"]
    metadata = {"thread_id": session_id, "user_id": user_id}
    reply = agent(turn["messages"], langsmith_extra={"run_id": run_id, "metadata": metadata})
    if turn["reaction"]:
        langsmith.create_feedback(trace_id=run_id, key="user_feedback", score=int(turn["reaction"] == "thumbs_up"))
    return reply


play(answer)
langsmith.flush()
