"""Spans stored, assembled into turns and settled, with no service."""

from canaryloop.analysis.sessions.settling.settle import settle
from canaryloop.clock import utc_now
from canaryloop.ingest.traces.reader import SpanReader
from canaryloop.settings import Settings
from canaryloop.store.events import insert_rows
from canaryloop.streams.assembly.assembler import assemble
from tests.traces.spans import request, signal_of

HASTY, PATIENT = Settings(otlp_wait_seconds=0), Settings()


def send(store, *items):
    for signal in ("traces", "logs"):
        if some := [item for item in items if signal_of([item]) == signal]:
            insert_rows(store, SpanReader(PATIENT).read(signal, request(some), utc_now(), is_json=True).rows)


def work(store, settings=PATIENT, **options):
    assemble(store, settings, **options)
    settle(store, settings)
