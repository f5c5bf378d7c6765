"""Reads the exceptions that are not failures, above all LangGraph's interrupts.

A graph that waits for a person ends its trace, and resumes in another. The row of the interrupted span has what it
asked in `text`. The row of the span that resumes has the `name` RESUMES, and the person's reply as its question.
"""

import ast
import re
from contextlib import suppress

from canaryloop.ingest.traces.messages.parts import structured
from canaryloop.ingest.traces.rows import Span

RESUMES = "resumes"

# Langfuse gives an exception's message without its class.
_INTERRUPT = re.compile(r"[\w.]*(Graph|Node)Interrupt\b|\(Interrupt\(")
# LangGraph raises the first to hand over to another agent. The second closes a stream whose reader has stopped.
_NO_FAILURE = re.compile(r"[\w.]*(ParentCommand|GeneratorExit)\b")
_VALUE = re.compile(r"[^=]*Interrupt\(value=(.*?), (?:id|resumable)=", re.DOTALL)
_TEXT = re.compile(r"'[^']*'|\"[^\"]*\"")


def read_raised(span: Span, raised: str) -> None:
    """Mark the span as not failed if what it raised only steers the graph or closes a stream."""
    if _INTERRUPT.match(raised):
        span.failed, span.error, span.text = False, "", _asked_in(raised)
    elif _NO_FAILURE.match(raised):
        span.failed, span.error = False, ""


def read_resumption(span: Span, given: object) -> None:
    """Mark the span if its input is the `Command` that resumes a graph."""
    command = structured(given)
    if isinstance(command, dict):
        command = command.get("input", command)
    if isinstance(command, dict) and "goto" in command and (reply := command.get("resume")) is not None:
        span.name, span.question = RESUMES, reply if isinstance(reply, str) else ""


def _asked_in(raised: str) -> str:
    """Return what an interrupt shows the person, which is sent only as a part of the exception's `repr`."""
    value = found[1] if (found := _VALUE.match(raised)) else raised
    with suppress(SyntaxError, ValueError):
        return str(ast.literal_eval(value)) if _TEXT.fullmatch(value) else value
    return value
