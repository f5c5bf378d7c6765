"""The OpenAI Agents SDK under OpenTelemetry's instrumentations, with streamed answers."""

from agents import Agent, Runner, function_tool
from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor
from opentelemetry.instrumentation.genai.openai_agents import OpenAIAgentsInstrumentor
from script import MODEL, export_spans, play, run_sql, transfer_to_human

tracer = export_spans().get_tracer("shop")
OpenAIInstrumentor().instrument()
OpenAIAgentsInstrumentor().instrument(disable_openai_trace_export=True)
tools = [function_tool(run_sql), function_tool(transfer_to_human)]
triage = Agent("triage", model=MODEL, instructions="Help.", tools=tools, handoffs=[Agent("specialist", model=MODEL)])
last_agents = {}


async def answer(turn):
    session_id, user_id = turn["session_id"], turn["user_id"]
    with tracer.start_as_current_span("turn", attributes={"session.id": session_id, "user.id": user_id}):
        result = Runner.run_streamed(last_agents.get(session_id, triage), turn["messages"])
        async for _ in result.stream_events():
            pass
    last_agents[session_id] = result.last_agent
    return result.final_output


play(answer)
