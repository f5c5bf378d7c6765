"""Redacts what a dead letter holds. What cannot be redacted is withheld, and is read from its origin when needed."""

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

# This is under the limit of a topic with Kafka's defaults.
LARGEST_VALUE_BYTES = 900_000

_ID_FIELDS = (
    "agent", "version", "session_id", "turn_id", "user_id", "score_id", "name", "model", "scenario", "user_role",
    "provider", "trace_url",
)  # fmt: skip
_LONGEST_FIELD = 100
_CUT_QUOTE = '…"'
_fields_of = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def redacted_reason(refused: Refused, redactor: Redactor) -> str:
    """Return the reason for a refusal, redacted, since it quotes the start of the value at fault."""
    if redactor.mode == "verbatim":
        return refused.reason
    # A replay cannot tell the reason of `too_many`, which quotes only an agent or a version.
    if redactor.mode == "none" and refused.code != "too_many":
        return f"Refused as {refused.code}. No text is stored: `dead-letters replay` gives the reason."
    return redactor.placeholders.redact(refused.reason.replace(_CUT_QUOTE, CUT_MARK)).replace(CUT_MARK, _CUT_QUOTE)


def redacted_value(value: bytes, redactor: Redactor) -> bytes | None:
    """Return the value redacted, or None to withhold it. Ids stay, so that a replay gives the intended event."""
    if redactor.mode == "verbatim":
        return value
    if redactor.mode == "none" or (text := _as_text(value)) is None:
        return None
    placeholders = redactor.placeholders
    try:
        events = [event.decode() for event in split_body(text.encode())]
    except InputError:
        return placeholders.redact(text).encode()
    # The whole text is checked too, since splitting skips what stands between events.
    if all(placeholders.redact(each) == each for each in (text, *events)):
        return value
    return "\n".join(_redacted_event(event, placeholders) for event in events).encode()


def _as_text(value: bytes) -> str | None:
    """Return the value as text, or None if it is long, damaged or not UTF-8, so that no rule could read it."""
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
        if not _needs_no_redaction(field, value):
            # In brackets, a bare number is JSON too.
            value = placeholders.redact(f"[{value}]", name.partition(".")[2])[1:-1]
        members.append(f"{json.dumps(placeholders.redact(name), ensure_ascii=False)}:{value}")
    return f"{{{','.join(members)}}}"


def _needs_no_redaction(field: str | None, value: str) -> bool:
    """Return whether this is an id or a number in its own field. A refused event may hold anything anywhere."""
    if value.startswith(("[", "{")):
        return False
    return field in _ID_FIELDS or (field in (*NUMBERS, "time") and not value.startswith('"'))
