"""Reads OpenTelemetry's event `gen_ai.evaluation.result` as a score or as a user's feedback."""

import math
import re
from typing import Any

from canaryloop.events import LARGEST_NUMBER, as_text
from canaryloop.formats.names import quote
from canaryloop.ingest.traces.rows import BadSpan, Span
from canaryloop.ingest.traces.scores.rows import score_event
from canaryloop.store.events import SCORE_KEY

EVALUATION_EVENT = "gen_ai.evaluation.result"

VOTE_NAMES = frozenset({"userfeedback", "feedback", "thumbs", "thumb", "userthumbs", "vote"})
_KINDS = {"thumbsup": "thumbs_up", "thumbsdown": "thumbs_down", "retract": "retract", "correction": "correction"}
_GOOD = ("pass", "passed", "true", "yes", "correct", "relevant", "good", "positive", "up", "like", "赞")
_BAD = ("fail", "failed", "false", "no", "incorrect", "notrelevant", "irrelevant", "bad", "negative", "down", "dislike")
LABEL_VALUES = dict.fromkeys(_GOOD, 1.0) | dict.fromkeys((*_BAD, "踩"), 0.0)
_VOTES: dict[float | None, str] = {1: "thumbs_up", 0: "thumbs_down", -1: "thumbs_down"}


def read_evaluation(row: Span, attributes: dict[str, Any]) -> None:
    """Fill the row from the event's attributes. Raise BadSpan if it would be neither a score nor feedback."""
    row.kind = "evaluation"
    row.name, row.label, row.text = (
        as_text(attributes.get(f"gen_ai.evaluation.{key}") or "").strip()
        for key in ("name", "score.label", "explanation")
    )
    # Any other label decides nothing, and may be a user's words.
    if fold(row.label) not in LABEL_VALUES | _KINDS:
        row.label = ""
    if not row.name:
        raise BadSpan("An evaluation needs gen_ai.evaluation.name.", "name", "missing_field")
    if (value := attributes.get("gen_ai.evaluation.score.value")) is not None:
        try:
            row.value = float(value)
        except (TypeError, ValueError):
            row.value = math.nan
        if not abs(row.value) <= LARGEST_NUMBER:
            raise BadSpan(f"The score of {quote(row.name)} is {quote(value)}, but should be a finite number.", "value")
    if (event := reaction(row)).get("value", 0) is None:
        raise BadSpan(f"The evaluation {quote(row.name)} needs a value, or a label such as pass or fail.", "value")
    row.on_scale = event["type"] == "score" and fold(row.name) in VOTE_NAMES


def reaction(row: Span) -> dict[str, Any]:
    """Return the fields of the event that an evaluation or a score becomes, without its target and time."""
    if row.span_id.startswith(SCORE_KEY):
        return score_event(row)
    name, label = fold(row.name), fold(row.label)
    value = LABEL_VALUES.get(label) if row.value is None else row.value
    kind = _KINDS.get(label) or ("correction" if name == "correction" else None)
    if kind is None and name in VOTE_NAMES and not row.on_scale:
        kind = _VOTES.get(LABEL_VALUES.get(label, value))
    if kind:
        return {"type": "feedback", "kind": kind, "text": row.text, "user_id": row.user_id}
    return {"type": "score", "name": row.name, "value": value, "text": row.text}


def fold(word: str) -> str:
    return re.sub(r"[\s._-]", "", word.lower())
