"""MLflow Tracing with its automatic tracing of the OpenAI SDK."""

import mlflow
from openai import OpenAI
from script import play, run_openai_agent, run_sql, transfer_to_human

mlflow.openai.autolog()
client = OpenAI()
tools = [mlflow.trace(tool, span_type="TOOL") for tool in (run_sql, transfer_to_human)]


@mlflow.trace(span_type="AGENT")
def shop(messages, session_id, user_id):
    mlflow.get_current_active_span().set_attributes({"session.id": session_id, "user.id": user_id})
    return run_openai_agent(client, messages, tools)


play(lambda turn: shop(turn["messages"], turn["session_id"], turn["user_id"]))
