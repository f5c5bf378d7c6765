"""Reduces LangSmith's feedback, and its updates and deletions, to rows of scores."""

from datetime import datetime
from typing import Any
from uuid import UUID, uuid4

from msgspec import structs

from canaryloop.clock import microseconds_of
from canaryloop.events import as_text
from canaryloop.ingest.sdks.langfuse.changes import DELETE, SET_COMMENT, SET_CORRECTION, SET_VALUE, change_row
from canaryloop.ingest.sdks.langsmith.ids import read_uuid, span_id_of
from canaryloop.ingest.traces.rows import Span
from canaryloop.ingest.traces.scores.meanings import Meanings, number_in
from canaryloop.ingest.traces.scores.reducer import read_label, read_time_us, read_value
from canaryloop.ingest.traces.scores.rows import CORRECTION, IGNORED, text_of
from canaryloop.store.events import OBSERVATION_KEY, SCORE_KEY, SESSION_KEY

# An id that is older than this was chosen by the application, and does not tell when the feedback was given.
_LONGEST_QUEUE_US = 60 * 10**6


def feedback_rows(meanings: Meanings, feedback: dict[str, Any], now: datetime) -> list[Span]:
    """Return a row for the score or the value, and one for a correction beside it.

    Feedback on a project or on a comparison of experiments is about no turn, and has no row.
    """
    if not (name := read_label(feedback, "key")):
        raise ValueError("It needs a key.")
    if not (target := _target(feedback)) or feedback.get("comparative_experiment_id") or meanings.ignores(name):
        return []
    feedback_id = read_uuid(feedback, "id") or uuid4()
    times = _made_us(feedback, feedback_id, now), microseconds_of(now)
    row = Span(target, SCORE_KEY + str(feedback_id), *times, kind="evaluation", name=name, label=IGNORED)
    value, correction = _value(feedback), _correction(feedback.get("correction"))
    if value is not None:
        meanings.fill(row, read_value(name, value))
    if row.value == 1 and row.label:
        if _highest_score(feedback) > 1:
            row.label, row.on_scale = "", True
        elif value is True:
            row.value = None  # Its sender says that this 1 is no star.
    row.text = text_of(row, value, feedback.get("comment"))
    if not correction:
        return [row]
    corrected = structs.replace(row, label=CORRECTION, value=None, on_scale=False)
    corrected.text = text_of(corrected, correction, feedback.get("comment"))
    return [corrected] if row.label == CORRECTION else [row, corrected]


def update_rows(meanings: Meanings, update: dict[str, Any], now: datetime) -> list[Span]:
    """Return a row for each part that is set. What a value means depends on the key, which only the feedback has."""
    rows, feedback_id, now_us = [], str(read_uuid(update, "id")), microseconds_of(now)
    if "score" in update or "value" in update:
        rows.append(row := change_row(feedback_id, SET_VALUE, now_us))
        if (sent := _value(update)) is None:
            row.label = IGNORED
        elif (number := number_in(value := read_value("the feedback", sent))) is not None:
            row.value = number
        else:
            row.label, row.text = meanings.known_word(str(value)) or "text", str(value)
    if "correction" in update:
        rows.append(row := change_row(feedback_id, SET_CORRECTION, now_us))
        row.text = _correction(update["correction"])
        row.label = "" if row.text else IGNORED
    if "comment" in update:
        rows.append(row := change_row(feedback_id, SET_COMMENT, now_us))
        row.text = as_text(update["comment"] or "")
    return rows


def deletion_rows(deletion: dict[str, Any], now: datetime) -> list[Span]:
    return [change_row(str(read_uuid(deletion, "id")), DELETE, microseconds_of(now))]


def _target(feedback: dict[str, Any]) -> str:
    if trace_id := read_uuid(feedback, "trace_id"):
        return trace_id.hex
    if run_id := read_uuid(feedback, "run_id"):
        return OBSERVATION_KEY + span_id_of(run_id).hex()
    if thread := read_label(feedback, "feedback_thread_id"):
        return SESSION_KEY + thread
    if feedback.get("session_id") or feedback.get("address"):
        return ""
    raise ValueError("It needs a run_id, a trace_id or a thread.")


def _made_us(feedback: dict[str, Any], feedback_id: UUID, now: datetime) -> int:
    """Return when the feedback was given, which decides whether a deletion that has overtaken it applies.

    The JavaScript SDK sends no time, but its ids begin with one.
    """
    if feedback.get("created_at") is None and feedback_id.version == 7 and feedback_id != read_uuid(feedback, "run_id"):
        made_us = (feedback_id.int >> 80) * 1000
        if 0 <= microseconds_of(now) - made_us < _LONGEST_QUEUE_US:
            return made_us
    return read_time_us(feedback, "created_at", now, "timestamp") or microseconds_of(now)


def _value(feedback: dict[str, Any]) -> object:
    """Return the score, else the value, which is the name of a category or any text."""
    value = feedback.get("value") if feedback.get("score") is None else feedback["score"]
    return as_text(value) if isinstance(value, dict | list) else value


def _correction(correction: object) -> str:
    """Return a correction's text. An object that holds nothing but one text stands for that text."""
    if isinstance(correction, dict) and len(correction) == 1:
        return _correction(*correction.values())
    return "" if correction in (None, {}) else as_text(correction).strip()


def _highest_score(feedback: dict[str, Any]) -> float:
    """Return the top of the scale that the feedback declares, or 0."""
    config = feedback.get("feedback_config") or feedback.get("feedbackConfig")
    if not isinstance(config, dict):
        return 0
    categories = config["categories"] if isinstance(config.get("categories"), list) else []
    values = [config.get("max"), *(each.get("value") for each in categories if isinstance(each, dict))]
    return max((value for value in values if isinstance(value, int | float)), default=0)
