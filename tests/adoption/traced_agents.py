"""Plays one version's conversations through a recipe of the manual, and prints the turns' ids.

It is a program, since instrumentation changes its process: `python -m tests.adoption.traced_agents RECIPE VERSION`.
The first version is played with the span of a turn unmarked, as in an application that was traced before.
A version that has no conversations gets one turn, which fails before it calls the model.
"""

import json
import re
import sys
from contextlib import suppress

from tests.adoption.conversations import MODEL, TOOL_RESULTS, TURNS, VERSIONS, history_of
from tests.support import ROOT

MANUAL = (ROOT / "docs/guides/opentelemetry.md").read_text(encoding="utf-8")
_FRAMEWORKS = (ROOT / "docs/guides/frameworks.md").read_text(encoding="utf-8")


def first_example(page):
    return re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]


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


def instrumented_openai():
    from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor

    OpenAIInstrumentor().instrument()
    return openai_agent()


def instrumented_langchain():
    from openinference.instrumentation.langchain import LangChainInstrumentor

    LangChainInstrumentor().instrument()
    agent = langchain_agent()["agent"]
    return {"run_agent": lambda messages: agent.invoke({"messages": messages})["messages"][-1].content}


def unmarked(application, recipe):
    from openinference.instrumentation import using_attributes

    def answer(messages, session_id, user_id):
        known = {"session.id": session_id, "user.id": user_id} if recipe == "openai" else {}
        with (
            application["tracer"].start_as_current_span("turn", attributes=known) as span,
            using_attributes(session_id=session_id, user_id=user_id),
        ):
            return application["run_agent"](messages), f"{span.get_span_context().trace_id:032x}"

    return answer


def fail_before_any_call(application):
    application["run_agent"] = None
    with suppress(TypeError):
        application["answer"]([{"role": "user", "content": "Hello?"}], "broken", "u9")


def main(recipe, version):
    from openai import BadRequestError

    exec(first_example(_FRAMEWORKS), {})
    application = {"openai": instrumented_openai, "langchain": instrumented_langchain}[recipe]()
    exec(first_example(MANUAL), application)
    if version == VERSIONS[0]:
        application["answer"] = unmarked(application, recipe)
    elif version not in VERSIONS:
        fail_before_any_call(application)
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
