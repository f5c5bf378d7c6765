"""Recognises OTLP as JSON in files: the requests of the Collector's file exporter, and Tempo's traces."""

import re
from collections.abc import Callable
from typing import Literal

Signal = Literal["traces", "logs"]
# Takes a request as JSON, and tells how many of its spans or log records were refused, and why. Or raises InputError.
TakeExport = Callable[[Signal, bytes], tuple[int, str]]

_START = re.compile(rb'\s*(?:\xef\xbb\xbf)?\{\s*"resource_?(spans|logs|metrics|profiles)"', re.IGNORECASE)
# Tempo's first API and Grafana's download have `batches`. Its second wraps the trace, beside metrics about the query.
_TEMPO_START = re.compile(
    rb"""\s*(?:\xef\xbb\xbf)?\{\s*(?:"metrics"\s*:\s*\{[^{}]*\}\s*,\s*)?(?:"trace"\s*:\s*\{\s*)?
    "(?:batches|resourceSpans)"\s*:\s*\[\s*\{\s*"(?:resource|scopeSpans|instrumentationLibrarySpans)"\s*:""",
    re.VERBOSE,
)
_SIGNALS: dict[bytes, Signal] = {b"spans": "traces", b"logs": "logs"}


def signal_of(record: object) -> Signal | Literal["other"] | None:
    """Return which signal a record holds, or None if it is no request of OTLP."""
    if not isinstance(record, bytes):
        return None
    if match := _START.match(record):
        return _SIGNALS.get(match[1].lower(), "other")
    return "traces" if _TEMPO_START.match(record) else None
