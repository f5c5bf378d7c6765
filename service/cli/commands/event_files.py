"""Loads event files into a temporary store, for the commands that need no service. It is slow to import."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from canaryloop.analysis.sessions.inventory import versions_by_agent
from canaryloop.analysis.sessions.settling.settle import settle
from canaryloop.formats.lookalikes import lookalike_notes
from canaryloop.ingest.files.load import load_files
from canaryloop.ingest.files.mapping import FieldMap
from canaryloop.ingest.redaction import passing_redactor
from canaryloop.phrases import counted
from canaryloop.service.cli.console import progress_bar, tell
from canaryloop.session_ids import SessionIds
from canaryloop.settings import Settings
from canaryloop.store.database import Store
from canaryloop.store.opening import single_use_store
from canaryloop.streams.assembly.span_files import SpanLoader


@contextmanager
def settled_files(files: list[Path], field_map: FieldMap, settings: Settings, now: datetime) -> Iterator[Store]:
    """Lend a store with the files loaded and settled. Progress and skipped events go to standard error."""
    gc.freeze()  # Or the collector walks every imported module again and again while events stream past.
    with single_use_store() as store:
        store.session_ids = SessionIds(settings)
        redactor = passing_redactor(settings)
        spans = SpanLoader(store, settings, now, redactor)
        with progress_bar("Reading events") as progress:
            summary = load_files(store, files, field_map, now, progress, spans.take, redactor)
        if summary.exports:
            with progress_bar("Assembling traces") as progress:
                summary.note(spans.finish(progress))
            if summary.rejected:
                tell(f"Skipped {summary.rejected:,} of the spans and events:")
        elif summary.rejected:
            tell(f"Skipped {summary.rejected:,} of {counted(summary.accepted + summary.rejected, 'event')}:")
        tell(*summary.messages())
        with progress_bar("Settling sessions") as progress:
            settle(store, settings, progress)
        with store.connection() as connection:
            tell(*lookalike_notes(versions_by_agent(connection)))
        yield store
