"""The OpenAI SDK under OpenTelemetry's instrumentation, with a span of the application's around each turn."""

from openai import OpenAI
from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor
from script import export_spans, play, run_openai_agent

tracer = export_spans().get_tracer("shop")
OpenAIInstrumentor().instrument()
client = OpenAI()


def answer(turn):
    session_id, user_id = turn["session_id"], turn["user_id"]
    with tracer.start_as_current_span("turn", attributes={"session.id": session_id, "user.id": user_id}):
        return run_openai_agent(client, turn["messages"])


play(answer)
