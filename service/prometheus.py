"""The catalogue of what /metrics serves."""

from collections.abc import Mapping

from prometheus_client import CollectorRegistry, Counter, disable_created_metrics

from canaryloop.ingest.batch import Batch
from canaryloop.ingest.names import FIELDS_BY_TYPE
from canaryloop.ingest.refusals import CODES

disable_created_metrics()  # type: ignore[no-untyped-call]

REGISTRY = CollectorRegistry()
EVENTS_ACCEPTED = Counter(
    "canaryloop_events_accepted_total", "Events that were stored and acknowledged.", ["type"], registry=REGISTRY
)
EVENTS_REJECTED = Counter(
    "canaryloop_events_rejected_total", "Events that were refused as invalid.", ["reason"], registry=REGISTRY
)

WORKER_REGISTRY = CollectorRegistry()
EVENTS_CONSUMED = Counter(
    "canaryloop_events_consumed_total",
    "Valid events that a worker took from Kafka.",
    registry=WORKER_REGISTRY,
)
DEAD_LETTERS = Counter(
    "canaryloop_dead_letters_total", "Dead letters that a worker wrote.", ["reason"], registry=WORKER_REGISTRY
)

# Prometheus sees no increase in a series that first appears above zero.
for _type in FIELDS_BY_TYPE:
    EVENTS_ACCEPTED.labels(_type)
for _code in CODES:
    EVENTS_REJECTED.labels(_code)
for _code in (*CODES, "unstorable"):
    DEAD_LETTERS.labels(_code)


def count_events(batch: Batch) -> None:
    for event_type, count in batch.accepted.items():
        EVENTS_ACCEPTED.labels(event_type).inc(count)
    for refusal in batch.rejected:
        EVENTS_REJECTED.labels(refusal.code).inc()


def count_consumed(events: int, letters: Mapping[str, int]) -> None:
    EVENTS_CONSUMED.inc(events)
    for code, count in letters.items():
        DEAD_LETTERS.labels(code).inc(count)
