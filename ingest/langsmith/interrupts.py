"""Reads LangGraph's interrupts. A graph that waits for a person ends its trace, and goes on in another."""

import ast
import re
from contextlib import suppress
from typing import Any

# LangGraph raises these to wait for a person.
_INTERRUPTS = ("GraphInterrupt", "NodeInterrupt")
_VALUE = re.compile(r"\w+\(\W*Interrupt\(value=(.*?), (?:id|resumable)=", re.DOTALL)
_TEXT = re.compile(r"'[^']*'|\"[^\"]*\"")


def is_interrupt(run: dict[str, Any], error: str) -> bool:
    return run.get("status") == "interrupted" or error.startswith(_INTERRUPTS)


def asked_in(error: str) -> str:
    """Return what an interrupt shows the person, which the SDK sends only as part of the exception's `repr`."""
    value = found[1] if (found := _VALUE.match(error)) else error
    with suppress(SyntaxError, ValueError):
        return str(ast.literal_eval(value)) if _TEXT.fullmatch(value) else value
    return value


def reply_in(inputs: dict[str, Any], metadata: dict[str, Any]) -> str | None:
    """Return the words with which a graph is resumed, which may be none, or None if these inputs resume no graph."""
    command = inputs.get("input", inputs)
    if isinstance(command, dict) and {"resume", "goto"} <= command.keys() and command["resume"] is not None:
        return command["resume"] if isinstance(command["resume"], str) else ""
    return "" if command is None and metadata.get("ls_integration") == "langgraph" else None
