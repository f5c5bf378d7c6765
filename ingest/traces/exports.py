"""Files of OTLP as JSON: the requests that the Collector's file exporter writes, and the traces that Tempo gives."""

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
    """None unless the record is a request of OTLP."""
    if not isinstance(record, bytes):
        return None
    if match := _START.match(record):
        return _SIGNALS.get(match[1].lower(), "other")
    return "traces" if _TEMPO_START.match(record) else None
