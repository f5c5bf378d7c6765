"""The files that the Collector's file exporter writes: OTLP requests as JSON, one a line."""

import re
from collections.abc import Callable
from itertools import islice
from typing import Literal

from canaryloop.ingest.batch import Record
from canaryloop.ingest.files import EventFile
from canaryloop.ingest.mapping import FieldMap

Signal = Literal["traces", "logs"]
# Takes a request as JSON, and tells how many of its spans or log records were refused, and why. Or raises InputError.
TakeExport = Callable[[Signal, bytes], tuple[int, str]]

_START = re.compile(rb'\s*(?:\xef\xbb\xbf)?\{\s*"resource_?(spans|logs|metrics|profiles)"', re.IGNORECASE)
_SIGNALS: dict[bytes, Signal] = {b"spans": "traces", b"logs": "logs"}


def signal_of(record: Record) -> Signal | Literal["other"] | None:
    """None unless the record is a request of OTLP."""
    match = _START.match(record) if isinstance(record, bytes) else None
    return _SIGNALS.get(match[1].lower(), "other") if match else None


def is_export(file: EventFile, field_map: FieldMap) -> bool:
    """Its first line may be the end of a request, as in a piece of a larger file."""
    return any(signal_of(record) for _, record in islice(file.records(field_map), 2))
