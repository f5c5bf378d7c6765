"""A LlamaIndex agent under OpenInference's instrumentation."""

import os

from llama_index.core.agent.workflow import FunctionAgent
from llama_index.llms.openai import OpenAI
from openinference.instrumentation import using_attributes
from openinference.instrumentation.llama_index import LlamaIndexInstrumentor
from script import MODEL, export_spans, play, run_sql, transfer_to_human

export_spans()
LlamaIndexInstrumentor().instrument()
llm = OpenAI(
    MODEL, api_base=os.environ["OPENAI_BASE_URL"], additional_kwargs={"stream_options": {"include_usage": True}}
)
agent = FunctionAgent(llm=llm, tools=[run_sql, transfer_to_human])


async def answer(turn):
    session_id, user_id = turn["session_id"], turn["user_id"]
    with using_attributes(session_id=session_id, user_id=user_id):
        return str(await agent.run(turn["question"]))


play(answer)
