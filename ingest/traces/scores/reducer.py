"""Reduces the scores of a request to rows, whichever SDK sent them."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from canaryloop.clock import microseconds_of
from canaryloop.events import LARGEST_NUMBER, read_time
from canaryloop.formats.names import quote
from canaryloop.ingest.events.batch import FURTHEST_AHEAD
from canaryloop.ingest.events.limits import LONGEST_NAME, within_request_limit
from canaryloop.ingest.redaction import VERBATIM, Redactor
from canaryloop.ingest.traces.rows import LARGEST_ROW_BYTES, BadSpan, Fate, Span, write_spans
from canaryloop.ingest.traces.scores.meanings import Meanings
from canaryloop.settings import Settings

# From an item and the time of its arrival to its rows. A ValueError, with a sentence, refuses the item.
ToRows = Callable[[dict[str, Any], datetime], list[Span]]


@dataclass(frozen=True)
class Receipt:
    id: str
    fate: Fate
    reason: str = ""


@dataclass
class Scores:
    """What became of a request's scores: JSON Lines for `insert_rows`, and a receipt for each item in order."""

    rows: bytes = b""
    receipts: list[Receipt] = field(default_factory=list)
    is_batch: bool = True

    @property
    def fates(self) -> Counter[Fate]:
        return Counter(receipt.fate for receipt in self.receipts)


class ScoreReducer:
    """Reduces scores to redacted rows, and says what became of each. It is thread-safe."""

    def __init__(self, settings: Settings, redactor: Redactor = VERBATIM) -> None:
        self.meanings = Meanings(settings.langfuse_scores)
        self._redactor = redactor
        self._largest_bytes = min(settings.kafka_event_bytes, LARGEST_ROW_BYTES)

    def reduce(self, items: list[Any], now: datetime, to_rows: ToRows) -> Scores:
        """Reduce each item to rows by itself, so that a bad one is refused alone."""
        lines, receipts = bytearray(), []
        for index, item in enumerate(within_request_limit(items, "scores")):
            name = ""
            try:
                if not isinstance(item, dict):
                    raise ValueError("It is not a JSON object.")
                name = read_label(item, "id")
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


def read_label(score: dict[str, Any], key: str) -> str:
    """Return the id or the name under a key, or "" if there is none. Raise ValueError if it is no short text."""
    value = score.get(key)
    if isinstance(value, bool) or not isinstance(value, str | int | None):
        raise ValueError(f"Its {key} is {quote(value)}, but should be text.")
    if len(label := "" if value is None else str(value).strip()) > LONGEST_NAME:
        raise ValueError(f"Its {key} is over {LONGEST_NAME:,} characters.")
    return label


def read_value(name: str, value: object) -> float | str:
    """Return a score's text or finite number, or raise ValueError. SDKs write other numbers as texts."""
    if isinstance(value, str) and value not in ("NaN", "Infinity", "-Infinity"):
        return value
    if isinstance(value, int | float) and abs(value) <= LARGEST_NUMBER and math.isfinite(value):
        return float(value)
    raise ValueError(f"The value of {quote(name)} is {quote(value)}, but should be text or a finite number.")


def read_time_us(item: dict[str, Any], key: str, now: datetime, noun: str = "") -> int:
    """Return the time under a key in microseconds, or 0 if there is none. A refusal calls it `noun`, or the key."""
    if item.get(key) is None:
        return 0
    try:
        time = read_time(item[key])
    except ValueError as fault:
        raise BadSpan(f"Its {noun or key} {fault}.", "time") from None
    if time > now + FURTHEST_AHEAD:
        raise BadSpan(f"Its {noun or key} should be at most a day ahead.", "time", "future_time")
    return microseconds_of(time)
