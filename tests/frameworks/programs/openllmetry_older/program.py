"""The OpenAI SDK under an older release of Traceloop's SDK. With no decorators, the calls' spans must say it all."""

from openai import OpenAI
from opentelemetry import trace
from script import play, run_openai_agent
from traceloop.sdk import Traceloop

Traceloop.init(app_name="shop")
client = OpenAI()
tracer = trace.get_tracer("shop")


def answer(turn):
    session_id, user_id = turn["session_id"], turn["user_id"]
    Traceloop.set_association_properties({"session_id": session_id, "user_id": user_id})
    with tracer.start_as_current_span("turn"):
        return run_openai_agent(client, turn["messages"])


play(answer)
