"""The Prometheus counters and histograms in which a process counts its own work since its start."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import product

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, disable_created_metrics

from canaryloop.ingest.events.batch import Batch
from canaryloop.ingest.events.names import FIELDS_BY_TYPE
from canaryloop.ingest.events.refusals import CODES
from canaryloop.ingest.traces.reader import FATES
from canaryloop.ingest.traces.rows import Fate
from canaryloop.monitoring import catalogue
from canaryloop.monitoring.catalogue import Series

disable_created_metrics()  # type: ignore[no-untyped-call]

FRONT_END, WORKER = CollectorRegistry(), CollectorRegistry()

_BUCKET_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


def _counter(series: Series, registry: CollectorRegistry, *values: str) -> Counter:
    counter = Counter(series.name, series.help, series.labels, registry=registry)
    # Prometheus sees no increase in a series that first appears above zero.
    for value in values:
        counter.labels(value)
    return counter


def _histogram(series: Series) -> Histogram:
    return Histogram(series.name, series.help, series.labels, buckets=_BUCKET_SECONDS, registry=FRONT_END)


_accepted = _counter(catalogue.EVENTS_ACCEPTED, FRONT_END, *FIELDS_BY_TYPE)
_rejected = _counter(catalogue.EVENTS_REJECTED, FRONT_END, *CODES)
_otlp_items = _counter(catalogue.OTLP_ITEMS, FRONT_END)
_requests = _histogram(catalogue.REQUEST_DURATION)
_inserts, _failed_inserts = _histogram(catalogue.INSERT_DURATION), _counter(catalogue.INSERT_FAILURES, FRONT_END)
_names_refused = _counter(catalogue.NAMES_REFUSED, FRONT_END, "agent", "version")
_consumed = _counter(catalogue.EVENTS_CONSUMED, WORKER)
_dead_letters = _counter(catalogue.DEAD_LETTERS, WORKER, *CODES, "unstorable")
for _shared in (_inserts, _failed_inserts, _names_refused, ProcessCollector(registry=FRONT_END)):
    WORKER.register(_shared)
for _labels in product(("traces", "logs"), FATES):
    _otlp_items.labels(*_labels)
for _status in ("200", "413", "422", "429", "503"):
    _requests.labels("POST", "/v1/events", _status)


def count_events(batch: Batch) -> None:
    for event_type, count in batch.accepted.items():
        _accepted.labels(event_type).inc(count)
    for refusal in batch.rejected:
        _rejected.labels(refusal.code).inc()


def count_spans(signal: str, fates: Mapping[Fate, int]) -> None:
    for fate, count in fates.items():
        _otlp_items.labels(signal, fate).inc(count)


def count_refused_name(field: str) -> None:
    _names_refused.labels(field).inc()


def count_consumed(events: int, letters: Mapping[str, int]) -> None:
    _consumed.inc(events)
    for code, count in letters.items():
        _dead_letters.labels(code).inc(count)


def observe_request(method: str, route: str, status: int, seconds: float) -> None:
    _requests.labels(method, route, status).observe(seconds)


@contextmanager
def time_insert() -> Iterator[None]:
    began = time.perf_counter()
    with _failed_inserts.count_exceptions():
        yield
    _inserts.observe(time.perf_counter() - began)
