"""Decides whether a turn failed. Its outermost span may end well although the agent came to nothing."""

from canaryloop.events import read_error
from canaryloop.ingest.otlp.rows import Span


def error_of(span: Span) -> str:
    """Return a span's error as an event writes it."""
    return (read_error(span.error) or "true") if span.failed else ""


def error_of_turn(outer: list[Span], direct: list[Span], answer: str | None) -> str:
    """Return the first error of the `outer` spans, else that of the work in them. `direct` is what no tool called."""
    error = next(filter(None, map(error_of, outer)), "")
    return error or _of_last_agent(outer[0], direct) or _of_last_call(direct, answer)


def _of_last_agent(top: Span, direct: list[Span]) -> str:
    """Return the error of an inner agent after which nothing answered. The OpenAI Agents SDK never fails its root.

    Where the outermost span is another agent's, that agent has dealt with the failure.
    """
    caller = top.agent if top.kind == "agent" else ""
    failed = [span for span in direct if span.failed and span.kind == "agent" and caller in ("", span.agent)]
    if not failed:
        return ""
    last = max(failed, key=lambda span: span.end_us)
    later = (span for span in direct if span.end_us > last.end_us)
    return "" if any(span.answer or span.kind == "model" for span in later) else error_of(last)


def _of_last_call(direct: list[Span], answer: str | None) -> str:
    """Return the error of the last call of a model, which the application may have caught to send an apology.

    A call that failed after another had written the answer, such as one for a title, does not fail the turn.
    """
    calls = [span for span in direct if span.kind == "model"]
    last = max(calls, key=lambda span: (span.end_us, not span.failed), default=None)
    if last is None or not last.failed:
        return ""
    written = [call.answer.strip() for call in calls if not call.failed and not any(each.name for each in call.calls)]
    return "" if answer and answer.strip() in written else error_of(last)
