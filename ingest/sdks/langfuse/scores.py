"""Reduces the scores of a request to rows. A row depends on its score, its arrival and the settings."""

import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from canaryloop.clock import microseconds_of
from canaryloop.errors import InputError
from canaryloop.events import LARGEST_NUMBER, read_time
from canaryloop.ingest.events.batch import FURTHEST_AHEAD
from canaryloop.ingest.events.limits import LONGEST_NAME, at_most_a_request
from canaryloop.ingest.events.names import quote
from canaryloop.ingest.redaction import VERBATIM, Redactor
from canaryloop.ingest.sdks.langfuse.changes import DELETE, change_row
from canaryloop.ingest.sdks.langfuse.meanings import Meanings
from canaryloop.ingest.sdks.langfuse.rows import IGNORED, text_of
from canaryloop.ingest.traces.conventions.langfuse import EXPERIMENTS
from canaryloop.ingest.traces.reader import Fate
from canaryloop.ingest.traces.rows import LARGEST_ROW_BYTES, Span, write_spans
from canaryloop.ingest.traces.wire import load_json
from canaryloop.settings import Settings
from canaryloop.store.events import OBSERVATION_KEY, SCORE_KEY, SESSION_KEY

# Version 4 adds tags to a trace by an event with these fields.
_TAGGING = frozenset({"id", "tags", "timestamp", "environment"})
# From an item and the time of its arrival to its rows. A ValueError, with a sentence, refuses the item.
ToRows = Callable[[dict[str, Any], datetime], list[Span]]


@dataclass(frozen=True)
class Receipt:
    id: str
    fate: Fate
    reason: str = ""


@dataclass
class Scores:
    """`rows` is JSON Lines for `insert_rows`. There is a receipt for each item of the request, in their order."""

    rows: bytes = b""
    receipts: list[Receipt] = field(default_factory=list)
    is_batch: bool = True

    @property
    def fates(self) -> Counter[Fate]:
        return Counter(receipt.fate for receipt in self.receipts)


class ScoreReader:
    """Any thread may use it. Each way of reading raises InputError for a body that cannot be read at all."""

    def __init__(self, settings: Settings, redactor: Redactor = VERBATIM) -> None:
        self.meanings = Meanings(settings.langfuse_scores)
        self._redactor = redactor
        self._largest_bytes = min(settings.kafka_event_bytes, LARGEST_ROW_BYTES)

    def read_scores(self, body: bytes, now: datetime) -> Scores:
        """An array of scores, as from version 5, or one score."""
        sent = load_json(body)
        scores = self.reduce(sent if isinstance(sent, list) else [sent], now, self._rows)
        scores.is_batch = isinstance(sent, list)
        return scores

    def read_events(self, body: bytes, now: datetime) -> Scores:
        """Scores in the envelopes of version 4."""
        if not isinstance(sent := load_json(body), dict) or not isinstance(sent.get("batch"), list):
            raise InputError('The body should be an object with the array "batch".')
        return self.reduce(
            sent["batch"], now, lambda event, at: self._rows(score, at) if (score := _unwrap(event)) else []
        )

    def read_deletion(self, score_id: str, now: datetime) -> Scores:
        """Read the request to delete a score, which need not have arrived yet."""
        return self.reduce([{"id": score_id}], now, _deletion)

    def reduce(self, items: list[Any], now: datetime, to_rows: ToRows) -> Scores:
        """Reduce each item alone, so that a bad one does not cost its neighbours."""
        lines, receipts = bytearray(), []
        for index, item in enumerate(at_most_a_request(items, "scores")):
            name = ""
            try:
                if not isinstance(item, dict):
                    raise ValueError("It is not a JSON object.")
                name = label_in(item, "id")
                rows = to_rows(item, now + timedelta(microseconds=index))
                written, too_large = write_spans(rows, self._largest_bytes, self._redactor)
                if too_large:
                    raise ValueError(f"It is over {self._largest_bytes:,} bytes without its text.")
            except ValueError as fault:
                receipts.append(Receipt(name, "refused", f"Score {index}: {fault}"))
            else:
                lines += written
                receipts.append(Receipt(name, "stored" if rows else "dropped"))
        return Scores(bytes(lines), receipts)

    def _rows(self, score: dict[str, Any], now: datetime) -> list[Span]:
        """Return no row for a score that is not about online traffic, or is to be ignored."""
        if score.get("datasetRunId") or score.get("environment") == EXPERIMENTS:
            return []
        if not (name := label_in(score, "name")):
            raise ValueError("It needs a name.")
        value = read_value(name, score.get("value"))
        row = Span("", SCORE_KEY + label_in(score, "id"), 0, microseconds_of(now), kind="evaluation", name=name)
        self.meanings.fill(row, value, is_correction=score.get("dataType") == "CORRECTION")
        if row.label == IGNORED:
            return []
        if row.label and (score.get("dataType") == "BOOLEAN" or score["value"] is True):
            row.value = None  # Its sender says that this 1 is no star.
        row.start_us, row.trace_id = read_time_us(score.get("timestamp"), now), _target(score)
        row.text = text_of(row, value, score.get("comment"))
        return [row]


def _deletion(item: dict[str, Any], now: datetime) -> list[Span]:
    if not (score_id := label_in(item, "id")):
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


def label_in(score: dict[str, Any], key: str) -> str:
    value = score.get(key)
    if isinstance(value, bool) or not isinstance(value, str | int | None):
        raise ValueError(f"Its {key} is {quote(value)}, but should be text.")
    if len(label := "" if value is None else str(value).strip()) > LONGEST_NAME:
        raise ValueError(f"Its {key} is over {LONGEST_NAME:,} characters.")
    return label


def read_value(name: str, value: object) -> float | str:
    """The SDK writes a number that is not finite as text."""
    if isinstance(value, str) and value not in ("NaN", "Infinity", "-Infinity"):
        return value
    if isinstance(value, int | float) and abs(value) <= LARGEST_NUMBER and math.isfinite(value):
        return float(value)
    raise ValueError(f"The value of {quote(name)} is {quote(value)}, but should be text or a finite number.")


def read_time_us(value: object, now: datetime) -> int:
    try:
        time = now if value is None else read_time(value)
    except ValueError as fault:
        raise ValueError(f"Its timestamp {fault}.") from None
    if time > now + FURTHEST_AHEAD:
        raise ValueError("Its timestamp should be at most a day ahead.")
    return microseconds_of(time)


def _target(score: dict[str, Any]) -> str:
    for key, digits, prefix in (("traceId", 32, ""), ("observationId", 16, OBSERVATION_KEY)):
        if given := label_in(score, key):
            if not re.fullmatch(f"[0-9a-f]{{{digits}}}", plain := given.lower().replace("-", "")):
                raise ValueError(f"Its {key} is {quote(given)}, but should be {digits} hexadecimal digits.")
            return prefix + plain
    if session := label_in(score, "sessionId"):
        return SESSION_KEY + session
    raise ValueError("It needs a traceId, an observationId or a sessionId.")
