"""An agent of Pydantic AI, with its own instrumentation."""

from functools import wraps

from pydantic_ai import Agent, ModelRetry
from script import MODEL, ToolError, export_spans, play, run_sql, transfer_to_human


def telling_the_model(tool):
    @wraps(tool)
    def call(**args):
        try:
            return tool(**args)
        except ToolError as error:
            raise ModelRetry(str(error)) from error

    return call


export_spans()
Agent.instrument_all()
agent = Agent(f"openai-chat:{MODEL}", name="shop", tools=[telling_the_model(run_sql), transfer_to_human])
histories = {}


async def answer(turn):
    session_id, user_id = turn["session_id"], turn["user_id"]
    history = histories.get(session_id)
    result = await agent.run(
        turn["question"], message_history=history, conversation_id=session_id, metadata={"user_id": user_id}
    )
    histories[session_id] = result.all_messages()
    return result.output


play(answer)
