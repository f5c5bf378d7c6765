"""A LangChain agent under OpenInference's instrumentation."""

from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_openai import ChatOpenAI
from openinference.instrumentation import using_attributes
from openinference.instrumentation.langchain import LangChainInstrumentor
from script import AGENT, MODEL, export_spans, play, run_sql, transfer_to_human

export_spans()
LangChainInstrumentor().instrument()
tell_the_model_of_errors = ToolRetryMiddleware(max_retries=0)
agent = create_agent(
    ChatOpenAI(model=MODEL),
    [run_sql, transfer_to_human],
    system_prompt="Help.",
    middleware=[tell_the_model_of_errors],
    name=AGENT,
)


def answer(turn):
    session_id, user_id = turn["session_id"], turn["user_id"]
    with using_attributes(session_id=session_id, user_id=user_id):
        return agent.invoke({"messages": turn["messages"]})["messages"][-1].content


play(answer)
