"""An agent of Strands for each session, with the exporter that Strands sets up."""

from script import MODEL, VERSION, play, run_sql, transfer_to_human
from strands import Agent, tool
from strands.models.openai import OpenAIModel
from strands.telemetry import StrandsTelemetry

StrandsTelemetry().setup_otlp_exporter()
agents = {}


def answer(turn):
    session_id, user_id = turn["session_id"], turn["user_id"]
    if session_id not in agents:
        agents[session_id] = Agent(
            name="shop",
            trace_attributes={"session.id": session_id, "user.id": user_id, "gen_ai.agent.version": VERSION},
            model=OpenAIModel(model_id=MODEL),
            tools=[tool(run_sql), tool(transfer_to_human)],
            callback_handler=None,
        )
    return str(agents[session_id](turn["question"])).strip()


play(answer)
