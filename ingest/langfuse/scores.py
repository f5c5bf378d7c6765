"""Reduces the scores of a request to rows. A row depends on its score, its arrival and the settings."""

import math
import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from canaryloop.clock import microseconds_of
from canaryloop.errors import InputError
from canaryloop.events import LARGEST_NUMBER, as_text, read_time
from canaryloop.ingest.batch import FURTHEST_AHEAD
from canaryloop.ingest.langfuse.meanings import Meanings
from canaryloop.ingest.limits import LONGEST_NAME, at_most_a_request
from canaryloop.ingest.names import quote
from canaryloop.ingest.otlp.conventions.langfuse import EXPERIMENTS
from canaryloop.ingest.otlp.reader import Fate
from canaryloop.ingest.otlp.rows import LARGEST_ROW_BYTES, Span, write_spans
from canaryloop.ingest.otlp.wire import load_json
from canaryloop.ingest.redaction import VERBATIM, Redactor
from canaryloop.settings import Settings
from canaryloop.store.events import OBSERVATION_KEY, SCORE_KEY, SESSION_KEY

# Version 4 adds tags to a trace by an event with these fields.
_TAGGING = frozenset({"id", "tags", "timestamp", "environment"})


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
    """Any thread may use it. Both ways of reading raise InputError for a body that cannot be read at all."""

    def __init__(self, settings: Settings, redactor: Redactor = VERBATIM) -> None:
        self._redactor = redactor
        self._meanings = Meanings(settings.langfuse_scores)
        self._largest_bytes = min(settings.kafka_event_bytes, LARGEST_ROW_BYTES)

    def read_scores(self, body: bytes, now: datetime) -> Scores:
        """An array of scores, as from version 5, or one score."""
        sent = load_json(body)
        scores = self._reduce(sent if isinstance(sent, list) else [sent], now, wrapped=False)
        scores.is_batch = isinstance(sent, list)
        return scores

    def read_events(self, body: bytes, now: datetime) -> Scores:
        """Scores in the envelopes of version 4."""
        if not isinstance(sent := load_json(body), dict) or not isinstance(sent.get("batch"), list):
            raise InputError('The body should be an object with the array "batch".')
        return self._reduce(sent["batch"], now, wrapped=True)

    def _reduce(self, items: list[Any], now: datetime, *, wrapped: bool) -> Scores:
        rows, receipts = bytearray(), []
        for index, item in enumerate(at_most_a_request(items, "scores")):
            name = ""
            try:
                if not isinstance(item, dict):
                    raise ValueError("It is not a JSON object.")
                name = _label(item, "id")
                score = _unwrap(item) if wrapped else item
                row = None if score is None else self._row(score, now + timedelta(microseconds=index))
                line, too_large = write_spans([row] if row else [], self._largest_bytes, self._redactor)
                if too_large:
                    raise ValueError(f"It is over {self._largest_bytes:,} bytes without its text.")
            except ValueError as fault:
                receipts.append(Receipt(name, "refused", f"Score {index}: {fault}"))
            else:
                rows += line
                receipts.append(Receipt(name, "stored" if row else "dropped"))
        return Scores(bytes(rows), receipts)

    def _row(self, score: dict[str, Any], now: datetime) -> Span | None:
        """None for a score that is not about online traffic, or is to be ignored."""
        if score.get("datasetRunId") or score.get("environment") == EXPERIMENTS:
            return None
        if not (name := _label(score, "name")):
            raise ValueError("It needs a name.")
        value = _value(name, score.get("value"))
        meaning = self._meanings.read(name, value, is_correction=score.get("dataType") == "CORRECTION")
        if meaning == "ignore":
            return None
        time, arrived = microseconds_of(_time(score.get("timestamp"), now)), microseconds_of(now)
        row = Span(_target(score), SCORE_KEY + _label(score, "id"), time, arrived, kind="evaluation", name=name)
        row.label, row.value = (meaning, None) if isinstance(meaning, str) else ("", meaning)
        row.on_scale = not row.label and self._meanings.is_yes_or_no(name)
        texts = (value if meaning == "correction" and isinstance(value, str) else "", score.get("comment") or "")
        row.text = "\n".join(filter(None, map(as_text, texts)))
        return row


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


def _label(score: dict[str, Any], key: str) -> str:
    value = score.get(key)
    if isinstance(value, bool) or not isinstance(value, str | int | None):
        raise ValueError(f"Its {key} is {quote(value)}, but should be text.")
    if len(label := "" if value is None else str(value).strip()) > LONGEST_NAME:
        raise ValueError(f"Its {key} is over {LONGEST_NAME:,} characters.")
    return label


def _value(name: str, value: object) -> float | str:
    """The SDK writes a number that is not finite as text."""
    if isinstance(value, str) and value not in ("NaN", "Infinity", "-Infinity"):
        return value
    if isinstance(value, int | float) and abs(value) <= LARGEST_NUMBER and math.isfinite(value):
        return float(value)
    raise ValueError(f"The value of {quote(name)} is {quote(value)}, but should be text or a finite number.")


def _time(value: object, now: datetime) -> datetime:
    try:
        time = now if value is None else read_time(value)
    except ValueError as fault:
        raise ValueError(f"Its timestamp {fault}.") from None
    if time > now + FURTHEST_AHEAD:
        raise ValueError("Its timestamp should be at most a day ahead.")
    return time


def _target(score: dict[str, Any]) -> str:
    for key, digits, prefix in (("traceId", 32, ""), ("observationId", 16, OBSERVATION_KEY)):
        if given := _label(score, key):
            if not re.fullmatch(f"[0-9a-f]{{{digits}}}", plain := given.lower().replace("-", "")):
                raise ValueError(f"Its {key} is {quote(given)}, but should be {digits} hexadecimal digits.")
            return prefix + plain
    if session := _label(score, "sessionId"):
        return SESSION_KEY + session
    raise ValueError("It needs a traceId, an observationId or a sessionId.")
