"""What a dead letter may hold of a refused record. What cannot be redacted is withheld, and read from its origin."""

import json
from contextlib import suppress

import msgspec

from canaryloop.errors import InputError
from canaryloop.events import CUT_MARK
from canaryloop.formats.compression import unpack
from canaryloop.ingest.events.body import split_body
from canaryloop.ingest.events.names import field_named
from canaryloop.ingest.events.spelling import NUMBERS
from canaryloop.ingest.redaction import Redactor
from canaryloop.language.redaction.placeholders import Placeholders
from canaryloop.streams.kafka.checking import Refused

# Under the limit of any topic with Kafka's defaults.
LARGEST_VALUE_BYTES = 900_000

_LABELS = (
    "agent", "version", "session_id", "turn_id", "user_id", "score_id", "name", "model", "scenario", "user_role",
    "provider", "trace_url",
)  # fmt: skip
_LONGEST_FIELD = 100
_CUT_QUOTE = '…"'
_fields_of = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def redacted_reason(refused: Refused, redactor: Redactor) -> str:
    """A reason quotes the start of the value at fault."""
    if redactor.mode == "verbatim":
        return refused.reason
    # A replay cannot tell the reason of `too_many`, which quotes only an agent or a version.
    if redactor.mode == "none" and refused.code != "too_many":
        return f"Refused as {refused.code}. No text is stored: `dead-letters replay` gives the reason."
    return redactor.placeholders.redact(refused.reason.replace(_CUT_QUOTE, CUT_MARK)).replace(CUT_MARK, _CUT_QUOTE)


def redacted_value(value: bytes, redactor: Redactor) -> bytes | None:
    """None if it is withheld. Ids stay as they are, so that a replay gives the event that was meant."""
    if redactor.mode == "verbatim":
        return value
    if redactor.mode == "none" or (text := _as_text(value)) is None:
        return None
    placeholders = redactor.placeholders
    try:
        events = [event.decode() for event in split_body(text.encode())]
    except InputError:
        return placeholders.redact(text).encode()
    # The whole is looked at too, since splitting passes over what stands between events.
    if all(placeholders.redact(each) == each for each in (text, *events)):
        return value
    return "\n".join(_redacted_event(event, placeholders) for event in events).encode()


def _as_text(value: bytes) -> str | None:
    """None for what is long, damaged or in another encoding, in which no rule could see a value."""
    with suppress(InputError, UnicodeDecodeError):
        value = unpack(value, LARGEST_VALUE_BYTES)
        if len(value) <= LARGEST_VALUE_BYTES and b"\0" not in value:
            return value.decode()
    return None


def _redacted_event(event: str, placeholders: Placeholders) -> str:
    try:
        fields = _fields_of(event)
    except (ValueError, RecursionError):
        return placeholders.redact(event)
    members = []
    for name, raw in fields.items():
        value, field = bytes(raw).decode(), field_named(name[:_LONGEST_FIELD])
        if not _stays(field, value):
            # In brackets, a bare number is JSON too.
            value = placeholders.redact(f"[{value}]", name.partition(".")[2])[1:-1]
        members.append(f"{json.dumps(placeholders.redact(name), ensure_ascii=False)}:{value}")
    return f"{{{','.join(members)}}}"


def _stays(field: str | None, value: str) -> bool:
    """An id or a number in its own field. In a refused event, any field may hold what belongs in another."""
    if value.startswith(("[", "{")):
        return False
    return field in _LABELS or (field in (*NUMBERS, "time") and not value.startswith('"'))
