"""Decides whether a turn failed. Its outermost span may end well although the agent came to nothing."""

from canaryloop.events import read_error
from canaryloop.ingest.traces.messages.parts import structured
from canaryloop.ingest.traces.rows import Span


def error_of(span: Span) -> str:
    """Return a span's error as an event writes it."""
    return (read_error(span.error) or "true") if span.failed else ""


def error_of_turn(tops: list[Span], around: list[Span], direct: list[Span], answer: str) -> str:
    """Return the error of the last of the `tops` or of a span `around` them, else that of the work in them.

    `direct` are the spans that no tool called. `answer` is the reply that the agent's own span gives, if any.
    """
    if (replied := _time_of_reply([tops[0], *around][-1], direct)) is not None:
        tops, direct = ([span for span in some if span.start_us <= replied] or some for some in (tops, direct))
    outer = [max(tops, key=lambda span: span.end_us), *around]
    error = next(filter(None, map(error_of, outer)), "")
    return error or _of_last_agent(outer[0], direct) or _of_last_call(direct, answer)


def _time_of_reply(root: Span, direct: list[Span]) -> int | None:
    """Return the end of a root within which a model replied. What starts later, such as a title, is in the background.

    A root that merely starts the work, or returns a stream, ends before any reply.
    """
    replies = (span for span in direct if span.kind == "model" and not (span.failed or span.asks_for_tools))
    return root.end_us if not root.parent_id and any(span.end_us <= root.end_us for span in replies) else None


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


def _of_last_call(direct: list[Span], answer: str) -> str:
    """Return the error of the last call of a model, which the application may have caught to send an apology.

    A call that failed after another had written the answer, such as one for a title, does not fail the turn.
    """
    calls = [span for span in direct if span.kind == "model"]
    # An application's span that names the model looks like a call, and ends after the calls within it.
    around = {call.parent_id for call in calls}
    calls = [call for call in calls if call.span_id not in around or call.failed or call.answer or call.output_tokens]
    last = max(calls, key=lambda span: (span.end_us, not span.failed), default=None)
    if last is None or not last.failed:
        return ""
    written = (call.answer for call in calls if not (call.failed or call.asks_for_tools))
    return "" if answer.strip() and any(_is_source(text, answer.strip()) for text in written) else error_of(last)


def _is_source(text: str, answer: str) -> bool:
    """Return whether the answer was taken out of a model's text, or is that text with a little added, like a notice."""
    text = text.strip()
    fields = parsed.values() if isinstance(parsed := structured(text), dict) else ()
    return answer in text or answer in fields or (text in answer and 2 * len(text) >= len(answer))
