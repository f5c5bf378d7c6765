"""Loads the OpenTelemetry Collector's files into a store, for the commands that need no service."""

from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING

from canaryloop.ingest.files.load import INSERT_BYTES
from canaryloop.ingest.redaction import Redactor
from canaryloop.ingest.traces.exports import Signal
from canaryloop.settings import Settings
from canaryloop.store.database import Store
from canaryloop.store.events import insert_rows
from canaryloop.store.follow import Progress
from canaryloop.streams.assembly.assembler import assemble

if TYPE_CHECKING:
    from canaryloop.ingest.traces.reader import SpanReader

_COUNTS = """
    SELECT countIf(fate = 'no_agent'), countIf(fate = 'no_version'), countIf(fate = 'offline'),
        countIf(fate = 'refused'), countIf(fate = 'turn' AND NOT has_session),
        countIf(fate = 'turn' AND has_several), count()
    FROM traces FINAL
"""
_SENTENCES = (
    "Traces left out, since they name no agent: {:,}. Set service.name or gen_ai.agent.name.",
    "Traces left out, since they name no version: {:,}. Set service.version, or name its attribute in otlp_names.",
    "Traces left out as offline runs: {:,}.",
    "Traces left out, since their turns are not valid: {:,}.",
    "Traces that name no session, and are each taken as one: {:,}. Set session.id or gen_ai.conversation.id.",
    "Traces that seem to hold several turns, and are each taken as one: {:,}. Start a new trace for each turn.",
)


class SpanLoader:
    """Stores the spans of exports as they are read, and assembles them once all have come."""

    def __init__(self, store: Store, settings: Settings, now: datetime, redactor: Redactor) -> None:
        self._store, self._settings, self._now, self._redactor = store, settings, now, redactor
        self._rows = bytearray()

    @cached_property
    def _reader(self) -> "SpanReader":
        from canaryloop.ingest.traces.reader import SpanReader  # Slow to import, and of no use for events.

        return SpanReader(self._settings, self._redactor)

    def take(self, signal: Signal, body: bytes) -> tuple[int, str]:
        """Store one export, and return the number of spans that were refused, with the reasons."""
        export = self._reader.read(signal, body, self._now, is_json=True)
        self._rows += export.rows
        if len(self._rows) >= INSERT_BYTES:
            self._flush()
        return export.fates["refused"], " ".join(export.reasons)

    def finish(self, progress: Progress | None = None) -> list[str]:
        """Turn the spans into events, and return a sentence for each kind of problem with the traces."""
        self._flush()
        assemble(self._store, self._settings, progress, wait=False)
        with self._store.connection() as connection:
            *counts, total = connection.rows(_COUNTS)[0]
        if not total:
            return ["No trace is an agent's: no span has gen_ai.operation.name or openinference.span.kind."]
        return [sentence.format(count) for sentence, count in zip(_SENTENCES, counts, strict=True) if count]

    def _flush(self) -> None:
        insert_rows(self._store, bytes(self._rows))
        self._rows.clear()
