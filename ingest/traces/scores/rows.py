"""Turns the stored row of a score into an event.

A score names no agent, so it waits among the spans, as an evaluation, until its trace is assembled. Its row has its
meaning as `label`, or else a `value`. It has both where a bare 1 was taken for a yes and may yet prove to be one star.
`start_us` is its timestamp, and `end_us` is when it arrived.
"""

from collections.abc import Iterable
from typing import Any

from msgspec import structs

from canaryloop.events import as_text
from canaryloop.ingest.events.names import KINDS_BY_TYPE
from canaryloop.ingest.traces.rows import Span
from canaryloop.store.events import SCORE_KEY

CORRECTION = "correction"
# The label of a score that gives no event, and is kept because an update may give it a meaning.
IGNORED = "ignore"


def text_of(row: Span, value: object, comment: object) -> str:
    """Return the text of a score's event: the corrected text, if it is a correction, and the comment."""
    texts = (value if row.label == CORRECTION and isinstance(value, str) else "", comment or "")
    return "\n".join(filter(None, map(as_text, texts)))


def with_updates_later(rows: Iterable[Span]) -> list[Span]:
    """Return the rows with each update of a score moved a microsecond later than the version before it.

    Langfuse updates a score by sending its id and timestamp again. Further rows can only add microseconds, so the last
    update also outranks the events that were made from fewer rows.
    """
    found: list[Span] = []
    updates: dict[tuple[str, int, bool], list[Span]] = {}
    for row in sorted(rows, key=lambda row: (row.end_us, row.label, row.value or 0, row.text)):
        if not row.span_id.startswith(SCORE_KEY):
            found.append(row)
            continue
        earlier = updates.setdefault((row.span_id, row.start_us, row.label == CORRECTION), [])
        if not earlier or score_event(earlier[-1]) != score_event(row):
            earlier.append(structs.replace(row, start_us=row.start_us + len(earlier)))
    return found + [row for some in updates.values() for row in some]


def score_event(row: Span) -> dict[str, Any]:
    """Return the fields of a score's event, without its target and time."""
    if not row.label:
        score_id = row.span_id.removeprefix(SCORE_KEY)
        return {"type": "score", "name": row.name, "value": row.value, "text": row.text, "score_id": score_id}
    if row.label in ("completed", "not_completed"):
        return {"type": "outcome", "completed": row.label == "completed"}
    return {
        "type": "feedback" if row.label in KINDS_BY_TYPE["feedback"] else "signal",
        "kind": row.label,
        "text": row.text,
    }
