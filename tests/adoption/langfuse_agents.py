"""Plays one version's conversations and reactions through the manual's recipe for the Langfuse SDK.

It is a program, since the SDK changes its process: `python -m tests.adoption.langfuse_agents LIBRARY VERSION`.
"""

import re
import sys
from importlib import import_module

from tests.adoption import traced_agents
from tests.adoption.conversations import TURNS, history_of
from tests.support import ROOT

MANUAL = (ROOT / "docs/guides/langfuse.md").read_text(encoding="utf-8")
CORRECTION = "应该是 43 万元。"


def openai_agent():
    import_module("langfuse.openai")
    return traced_agents.openai_agent()["run_agent"]


def langchain_agent():
    from langfuse.langchain import CallbackHandler

    agent = traced_agents.langchain_agent()["agent"]
    return lambda said: agent.invoke({"messages": said}, {"callbacks": [CallbackHandler()]})["messages"][-1].content


def main(library, version):
    from openai import BadRequestError

    application = {"run_agent": {"openai": openai_agent, "langchain": langchain_agent}[library]()}
    (code,) = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
    exec(code, application)
    for turn in (turn for turn in TURNS if turn.version == version):
        try:
            reply, trace_id = application["answer"](history_of(turn), turn.session_id, turn.user_id)
        except BadRequestError:
            reply = trace_id = None
        assert reply == turn.answer
        if turn.reaction == "correction":
            application["correct"](trace_id, CORRECTION)
        elif turn.reaction:
            application["vote"](trace_id, turn.reaction == "thumbs_up")


if __name__ == "__main__":
    main(*sys.argv[1:])
