"""The catalogue of what /metrics serves."""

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

# Prometheus sees no increase in a series that first appears above zero.
for _type in FIELDS_BY_TYPE:
    EVENTS_ACCEPTED.labels(_type)
for _code in CODES:
    EVENTS_REJECTED.labels(_code)


def count_events(batch: Batch) -> None:
    for event_type, count in batch.accepted.items():
        EVENTS_ACCEPTED.labels(event_type).inc(count)
    for refusal in batch.rejected:
        EVENTS_REJECTED.labels(refusal.code).inc()
