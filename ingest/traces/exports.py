"""Files of OTLP as JSON: the requests that the Collector's file exporter writes, and the traces that Tempo gives."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Literal

from canaryloop.errors import InputError
from canaryloop.formats.json_text import split_json
from canaryloop.formats.tables import Line
from canaryloop.ingest.events.batch import Record
from canaryloop.ingest.files.sources import EventFile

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


def signal_of(record: Record) -> Signal | Literal["other"] | None:
    """None unless the record is a request of OTLP."""
    if not isinstance(record, bytes):
        return None
    if match := _START.match(record):
        return _SIGNALS.get(match[1].lower(), "other")
    return "traces" if _TEMPO_START.match(record) else None


def requests_in(file: EventFile) -> Iterator[tuple[Line, Record]]:
    """Yield each request with its line. Tempo ends a trace with no newline, so traces that were joined share one."""
    for line, record in file.records():
        requests = [record]
        if isinstance(record, bytes) and b'}{"' in record:
            with suppress(InputError):
                requests = [text for _, text in split_json(iter([record]), strict=True)]
        yield from ((line, request) for request in requests)


def is_export(file: EventFile) -> bool:
    """Its first line may be the end of a request, as in a piece of a larger file."""
    return any(signal_of(record) for _, record in islice(file.records(), 2))
