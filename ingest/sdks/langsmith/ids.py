"""Reads the UUIDs that name runs, traces and feedback."""

from hashlib import blake2b
from typing import Any
from uuid import UUID

from canaryloop.formats.names import quote
from canaryloop.ingest.traces.rows import BadSpan


def read_uuid(item: dict[str, Any], key: str) -> UUID | None:
    """Return the UUID under a key, or None if there is none. Raise BadSpan for any other value."""
    if (value := item.get(key)) in (None, ""):
        return None
    try:
        return UUID(str(value))
    except ValueError:
        raise BadSpan(f"Its {key} is {quote(value)}, but should be a UUID.", key) from None


def span_id_of(run_id: UUID) -> bytes:
    """Return a run's id as a span's, which is half as long. Either half of a UUID may be mostly a time or a counter."""
    return blake2b(run_id.bytes, digest_size=8).digest()
