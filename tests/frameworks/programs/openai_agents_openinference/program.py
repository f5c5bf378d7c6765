"""The OpenAI Agents SDK under OpenInference's instrumentation. A turn starts with the agent that ended the last one."""

from agents import Agent, Runner, function_tool
from openinference.instrumentation import using_attributes
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor
from script import MODEL, export_spans, play, run_sql, transfer_to_human

export_spans()
# This takes the place of the SDK's exporter to OpenAI.
OpenAIAgentsInstrumentor().instrument()
tools = [function_tool(run_sql), function_tool(transfer_to_human)]
triage = Agent("triage", model=MODEL, instructions="Help.", tools=tools, handoffs=[Agent("specialist", model=MODEL)])
last_agents = {}


async def answer(turn):
    session_id, user_id = turn["session_id"], turn["user_id"]
    with using_attributes(session_id=session_id, user_id=user_id):
        result = await Runner.run(last_agents.get(session_id, triage), turn["messages"])
    last_agents[session_id] = result.last_agent
    return result.final_output


play(answer)
