"""A score names no agent, so it waits among the spans, as an evaluation, until its trace says whose it is."""

from typing import Any

from canaryloop.ingest.otlp.rows import Span

# Before an id, these take the place of a trace id, for a score that names none.
SESSION_KEY, OBSERVATION_KEY = "session:", "observation:"
# Before a score's id, this takes the place of a span id. Such a row has its meaning as its label, or else a value.
SCORE_KEY = "score:"

_FEEDBACK = ("thumbs_up", "thumbs_down", "retract", "correction")


def score_event(row: Span) -> dict[str, Any]:
    """The event's own fields, without its target and time."""
    if not row.label:
        score_id = row.span_id.removeprefix(SCORE_KEY)
        return {"type": "score", "name": row.name, "value": row.value, "text": row.text, "score_id": score_id}
    if row.label in ("completed", "not_completed"):
        return {"type": "outcome", "completed": row.label == "completed"}
    return {"type": "feedback" if row.label in _FEEDBACK else "signal", "kind": row.label, "text": row.text}
