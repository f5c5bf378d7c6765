"""Plays one version's conversations through a recipe of the manual, and prints the turns' ids.

It is a program, since instrumentation changes its process: `python -m tests.adoption.traced_agents RECIPE VERSION`.
"""

import json
import re
import sys

from tests.adoption.conversations import MODEL, TOOL_RESULTS, TURNS, history_of
from tests.support import ROOT

MANUAL = (ROOT / "docs/opentelemetry.md").read_text(encoding="utf-8")


def openai_agent():
    from openai import OpenAI

    client = OpenAI()
    tools = [{"type": "function", "function": {"name": name}} for name in TOOL_RESULTS]

    def run_agent(messages):
        reply = client.chat.completions.create(model=MODEL, messages=messages, tools=tools).choices[0].message
        if not reply.tool_calls:
            return reply.content
        results = [
            {"role": "tool", "tool_call_id": call.id, "content": TOOL_RESULTS[call.function.name]}
            for call in reply.tool_calls
        ]
        return run_agent([*messages, reply.model_dump(exclude_none=True), *results])

    return {"run_agent": run_agent}


def langchain_agent():
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    def run_sql(sql: str) -> str:
        """Run a query."""
        return TOOL_RESULTS["run_sql"]

    def transfer_to_human(reason: str) -> str:
        """Hand the conversation to a person."""
        return TOOL_RESULTS["transfer_to_human"]

    return {"agent": create_agent(ChatOpenAI(model=MODEL), [run_sql, transfer_to_human], system_prompt="Help.")}


def main(recipe, version):
    from openai import BadRequestError

    application = {"openai": openai_agent, "langchain": langchain_agent}[recipe]()
    (code,) = [block for block in re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL) if f".{recipe} import" in block]
    exec(code, application)
    turn_ids = []
    for turn in (turn for turn in TURNS if turn.version == version):
        try:
            reply, turn_id = application["answer"](history_of(turn), turn.session_id, turn.user_id)
        except BadRequestError:
            reply = turn_id = None
        assert reply == turn.answer
        turn_ids.append(turn_id)
    print(json.dumps(turn_ids))


if __name__ == "__main__":
    main(*sys.argv[1:])
