"""An agent of LangChain and LangGraph, with their own tracing to LangSmith."""

from uuid import uuid4

from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.tracers.langchain import wait_for_all_tracers
from langchain_openai import ChatOpenAI
from langsmith import Client
from script import MODEL, play, run_sql, transfer_to_human

# The middleware tells the model of a tool that fails.
agent = create_agent(
    ChatOpenAI(model=MODEL), [run_sql, transfer_to_human], middleware=[ToolRetryMiddleware(max_retries=0)]
)


def answer(turn):
    run_id, session_id, user_id = uuid4(), turn["session_id"], turn["user_id"]
    config = {"configurable": {"thread_id": session_id}, "metadata": {"user_id": user_id}}
    state = agent.invoke({"messages": turn["messages"]}, config | {"run_id": run_id, "max_concurrency": 1})
    if turn["reaction"]:
        Client().create_feedback(run_id, key="user_feedback", score=turn["reaction"] == "thumbs_up")
    return state["messages"][-1].content


play(answer)
wait_for_all_tracers()
