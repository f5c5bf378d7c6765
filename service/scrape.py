"""Collects a front end's Prometheus metrics. A scrape reads stored results, and never events."""

from collections.abc import Iterator
from datetime import datetime

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from canaryloop.analysis.rollouts.hidden import hidden_harm
from canaryloop.errors import UnavailableError
from canaryloop.monitoring import catalogue
from canaryloop.monitoring.catalogue import Series
from canaryloop.monitoring.counters import FRONT_END
from canaryloop.monitoring.overview import read_overview
from canaryloop.monitoring.samples import Sample, overview_samples, rollout_samples
from canaryloop.notifications.outbox import count_deliveries
from canaryloop.service.runtime import Runtime
from canaryloop.store.damage.records import read_damage
from canaryloop.store.database import Connection
from canaryloop.store.disk import read_room

# This is for each query. Prometheus gives up on a scrape after ten seconds, and would then lose the counters too.
_TIMEOUT_SECONDS = 3


class FrontEndCollector(Collector):
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def collect(self) -> Iterator[Metric]:
        yield from FRONT_END.collect()
        values: dict[Series, dict[tuple[str, ...], float]] = {}
        for series, labels, value in self._samples():
            if value is not None:
                values.setdefault(series, {})[labels] = value.timestamp() if isinstance(value, datetime) else value
        for series, by_labels in values.items():
            kind = CounterMetricFamily if series.kind == "counter" else GaugeMetricFamily
            family = kind(series.name, series.help, labels=series.labels)
            for labels, number in by_labels.items():
                family.add_metric(labels, float(number))
            yield family

    def _samples(self) -> Iterator[Sample]:
        """Yield the gauges. Only one front end exports the shared ones, so that no sum counts them twice."""
        runtime, now = self._runtime, self._runtime.clock()
        waiting = runtime.sink.waiting()
        yield Sample(catalogue.STORE_LAG, (), waiting.seconds)
        if runtime.exports_shared_metrics:
            yield Sample(catalogue.KAFKA_LAG, (), waiting.records)
        try:
            with runtime.store.connection(_TIMEOUT_SECONDS) as connection:
                of_disk = list(_disk_samples(connection)) if runtime.exports_shared_metrics else []
                overview = read_overview(connection)
                reports = runtime.rollouts.open_reports(connection) if runtime.exports_shared_metrics else []
                hiding = {each.rollout for each in reports if hidden_harm(connection, each) is not None}
                deliveries = (
                    count_deliveries(connection, list(runtime.settings.channels))
                    if runtime.exports_shared_metrics
                    else {}
                )
        except UnavailableError:
            yield Sample(catalogue.STORE_UP, (), 0)
            return
        yield Sample(catalogue.STORE_UP, (), 1)
        yield from of_disk
        for report in reports:
            yield from rollout_samples(report, hides_rollback=report.rollout in hiding)
        for channel, counts in deliveries.items():
            yield Sample(catalogue.NOTIFICATIONS_SENT, (channel,), counts.sent)
            yield Sample(catalogue.NOTIFICATIONS_FAILED, (channel,), counts.failed)
            yield Sample(catalogue.NOTIFICATIONS_ABANDONED, (channel,), counts.abandoned)
            yield Sample(catalogue.NOTIFICATIONS_PENDING, (channel,), counts.pending)
        if overview and runtime.exports_shared_metrics:
            yield from overview_samples(overview, now)


def _disk_samples(connection: Connection) -> Iterator[Sample]:
    damage = read_damage(connection)
    yield Sample(catalogue.LOST_PARTS, (), sum(each.is_loss for each in damage))
    yield Sample(catalogue.REPAIRING_PARTS, (), sum(each.is_derived for each in damage))
    if room := read_room(connection):
        yield Sample(catalogue.DISK_FREE, (), room.free)
        yield Sample(catalogue.DISK_NEEDED, (), room.needed)
