"""Reads the scores that the Langfuse SDK sends. Its observations are spans, read by their convention."""

import re
from datetime import datetime
from typing import Any

from canaryloop.clock import microseconds_of
from canaryloop.errors import InputError
from canaryloop.formats.names import quote
from canaryloop.ingest.sdks.langfuse.changes import DELETE, change_row
from canaryloop.ingest.traces.conventions.langfuse import EXPERIMENTS
from canaryloop.ingest.traces.rows import Span
from canaryloop.ingest.traces.scores.reducer import ScoreReducer, Scores, read_label, read_time_us, read_value
from canaryloop.ingest.traces.scores.rows import IGNORED, text_of
from canaryloop.ingest.traces.wire import load_json
from canaryloop.store.events import OBSERVATION_KEY, SCORE_KEY, SESSION_KEY

# Version 4 adds tags to a trace by an event with these fields.
_TAGGING = frozenset({"id", "tags", "timestamp", "environment"})


class ScoreReader(ScoreReducer):
    """Reads each of Langfuse's requests about scores. A body that cannot be read at all raises InputError."""

    def read_scores(self, body: bytes, now: datetime) -> Scores:
        """Read one score, or an array of them as version 5 of the SDK sends."""
        sent = load_json(body)
        scores = self.reduce(sent if isinstance(sent, list) else [sent], now, self._rows)
        scores.is_batch = isinstance(sent, list)
        return scores

    def read_events(self, body: bytes, now: datetime) -> Scores:
        """Read scores in the envelopes that version 4 of the SDK sends."""
        if not isinstance(sent := load_json(body), dict) or not isinstance(sent.get("batch"), list):
            raise InputError('The body should be an object with the array "batch".')
        return self.reduce(
            sent["batch"], now, lambda event, at: self._rows(score, at) if (score := _unwrap(event)) else []
        )

    def read_deletion(self, score_id: str, now: datetime) -> Scores:
        """Read the request to delete a score, which need not have arrived yet."""
        return self.reduce([{"id": score_id}], now, _deletion)

    def _rows(self, score: dict[str, Any], now: datetime) -> list[Span]:
        """Return a score's row, or none if it is to be ignored or is not about online traffic."""
        if score.get("datasetRunId") or score.get("environment") == EXPERIMENTS:
            return []
        if not (name := read_label(score, "name")):
            raise ValueError("It needs a name.")
        value = read_value(name, score.get("value"))
        row = Span("", SCORE_KEY + read_label(score, "id"), 0, microseconds_of(now), kind="evaluation", name=name)
        self.meanings.fill(row, value, is_correction=score.get("dataType") == "CORRECTION")
        if row.label == IGNORED:
            return []
        if row.label and (score.get("dataType") == "BOOLEAN" or score["value"] is True):
            row.value = None  # Its sender says that this 1 is no star.
        row.start_us, row.trace_id = read_time_us(score, "timestamp", now) or row.end_us, _target(score)
        row.text = text_of(row, value, score.get("comment"))
        return [row]


def _deletion(item: dict[str, Any], now: datetime) -> list[Span]:
    if not (score_id := read_label(item, "id")):
        raise ValueError("It needs an id.")
    return [change_row(score_id, DELETE, microseconds_of(now))]


def _unwrap(event: dict[str, Any]) -> dict[str, Any] | None:
    kind, body = event.get("type"), event.get("body")
    if not isinstance(body, dict):
        raise ValueError('It needs the object "body".')
    if kind == "score-create":
        return body | {"timestamp": body.get("timestamp") or event.get("timestamp")}
    filled = {key for key, value in body.items() if value is not None}
    if kind == "sdk-log" or (kind == "trace-create" and "tags" in filled and filled <= _TAGGING):
        return None
    raise ValueError(f"It is a {quote(kind)}, but only scores come this way. Send traces with SDK 4 or later.")


def _target(score: dict[str, Any]) -> str:
    for key, digits, prefix in (("traceId", 32, ""), ("observationId", 16, OBSERVATION_KEY)):
        if given := read_label(score, key):
            if not re.fullmatch(f"[0-9a-f]{{{digits}}}", plain := given.lower().replace("-", "")):
                raise ValueError(f"Its {key} is {quote(given)}, but should be {digits} hexadecimal digits.")
            return prefix + plain
    if session := read_label(score, "sessionId"):
        return SESSION_KEY + session
    raise ValueError("It needs a traceId, an observationId or a sessionId.")
