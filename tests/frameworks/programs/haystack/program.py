"""A Haystack agent with Haystack's own tracer."""

from haystack import tracing
from haystack.components.agents import Agent
from haystack.components.generators.chat import OpenAIChatGenerator
from haystack.dataclasses import ChatMessage
from haystack.tools import tool
from haystack_integrations.tracing.opentelemetry import OpenTelemetryTracer
from script import MODEL, export_spans, play, run_sql, transfer_to_human

tracer = export_spans().get_tracer("shop")
tracing.enable_tracing(OpenTelemetryTracer(tracer))
agent = Agent(chat_generator=OpenAIChatGenerator(model=MODEL), tools=[tool(run_sql), tool(transfer_to_human)])


def answer(turn):
    session_id, user_id = turn["session_id"], turn["user_id"]
    with tracer.start_as_current_span("turn", attributes={"session.id": session_id, "user.id": user_id}):
        return agent.run([ChatMessage.from_openai_dict_format(each) for each in turn["messages"]])["last_message"].text


play(answer)
