"""A Google ADK agent that passes a conversation to a sub-agent, where the next turn then starts."""

from google.adk.agents import Agent
from google.adk.models.lite_llm import LiteLlm
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.adk.telemetry.setup import maybe_set_otel_providers
from google.genai.types import Content, Part
from script import AGENT, MODEL, play, run_sql, transfer_to_human

maybe_set_otel_providers()
model = LiteLlm(model=f"openai/{MODEL}")
agent = Agent(
    name="triage",
    model=model,
    instruction="Help.",
    tools=[run_sql, transfer_to_human],
    sub_agents=[Agent(name="specialist", model=model, instruction="Help more.")],
    on_tool_error_callback=lambda tool, args, tool_context, error: {"error": str(error)},
)
runner = Runner(app_name=AGENT, agent=agent, session_service=InMemorySessionService(), auto_create_session=True)


async def answer(turn):
    session_id, user_id = turn["session_id"], turn["user_id"]
    message = Content(role="user", parts=[Part(text=turn["question"])])
    events = [event async for event in runner.run_async(user_id=user_id, session_id=session_id, new_message=message)]
    return events[-1].content.parts[0].text


play(answer)
