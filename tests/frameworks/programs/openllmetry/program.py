"""The OpenAI SDK under Traceloop's SDK, with its decorators on the turn and the tools."""

from openai import OpenAI
from script import play, run_openai_agent, run_sql, transfer_to_human
from traceloop.sdk import Traceloop
from traceloop.sdk.decorators import tool, workflow

Traceloop.init(app_name="shop")
client = OpenAI()
tools = [tool()(run_sql), tool()(transfer_to_human)]


@workflow()
def run_agent(messages):
    return run_openai_agent(client, messages, tools)


def answer(turn):
    session_id, user_id = turn["session_id"], turn["user_id"]
    Traceloop.set_association_properties({"session_id": session_id, "user_id": user_id})
    return run_agent(turn["messages"])


play(answer)
