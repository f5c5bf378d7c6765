"""The catalogue of what /metrics serves."""

from prometheus_client import CollectorRegistry, Counter, disable_created_metrics

from canaryloop.ingest.batch import Batch

disable_created_metrics()  # type: ignore[no-untyped-call]

REGISTRY = CollectorRegistry()
EVENTS_ACCEPTED = Counter(
    "canaryloop_events_accepted_total", "Events that were stored and acknowledged.", ["type"], registry=REGISTRY
)
EVENTS_REJECTED = Counter(
    "canaryloop_events_rejected_total", "Events that were refused as invalid.", ["reason"], registry=REGISTRY
)


def count_events(batch: Batch) -> None:
    for event_type, count in batch.accepted.items():
        EVENTS_ACCEPTED.labels(event_type).inc(count)
    for refusal in batch.rejected:
        EVENTS_REJECTED.labels(refusal.code).inc()
