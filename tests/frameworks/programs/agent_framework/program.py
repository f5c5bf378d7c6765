"""Microsoft Agent Framework, with its own instrumentation."""

from agent_framework import Agent, Message
from agent_framework.openai import OpenAIChatCompletionClient
from script import AGENT, MODEL, export_spans, play, run_sql, transfer_to_human

tracer = export_spans().get_tracer("shop")
agent = Agent(OpenAIChatCompletionClient(model=MODEL), "Help.", name=AGENT, tools=[run_sql, transfer_to_human])


async def answer(turn):
    session_id, user_id = turn["session_id"], turn["user_id"]
    with tracer.start_as_current_span("turn", attributes={"session.id": session_id, "user.id": user_id}):
        return (await agent.run([Message(each["role"], [each["content"]]) for each in turn["messages"]])).text


play(answer)
