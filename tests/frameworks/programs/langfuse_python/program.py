"""Langfuse's Python SDK with its wrapper of the OpenAI SDK."""

from langfuse import get_client, observe, propagate_attributes
from langfuse.openai import OpenAI
from script import play, run_openai_agent, run_sql, transfer_to_human

langfuse, client = get_client(), OpenAI()
tools = [observe(as_type="tool")(tool) for tool in (run_sql, transfer_to_human)]


def answer(turn):
    messages, session_id, user_id = turn["messages"], turn["session_id"], turn["user_id"]
    with (
        langfuse.start_as_current_observation(name="shop", input=messages) as span,
        propagate_attributes(session_id=session_id, user_id=user_id),
    ):
        reply = run_openai_agent(client, messages, tools)
        span.update(output=reply)
    if turn["reaction"]:
        langfuse.create_score(trace_id=span.trace_id, name="user_feedback", value=turn["reaction"] == "thumbs_up")
    return reply


play(answer)
