"""One scrape of a front end. It reads stored results, and never events."""

from collections.abc import Iterator
from datetime import datetime

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from canaryloop.analysis.rollouts.hidden import hidden_harm
from canaryloop.clock import utc_now
from canaryloop.errors import UnavailableError
from canaryloop.monitoring import catalogue as named
from canaryloop.monitoring.catalogue import Series
from canaryloop.monitoring.counters import FRONT_END
from canaryloop.monitoring.overview import read_overview
from canaryloop.notifications.outbox import read_tallies
from canaryloop.service.http.gauges import Sample, channel_samples, overview_samples, rollout_samples
from canaryloop.service.runtime import Runtime

# For each call. Prometheus gives up on a scrape after ten seconds, and would then lose the counters too.
_PATIENCE_SECONDS = 3


class Scrape(Collector):
    def __init__(self, service: Runtime) -> None:
        self._service = service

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
        """What all front ends share comes from one of them, so that no sum counts it twice."""
        service, now = self._service, utc_now()
        waiting = service.sink.waiting()
        yield Sample(named.STORE_LAG, (), waiting.seconds)
        if service.speaks:
            yield Sample(named.KAFKA_LAG, (), waiting.records)
        try:
            with service.store.connection(_PATIENCE_SECONDS) as connection:
                overview = read_overview(connection)
                reports = service.rollouts.open_reports(connection) if service.speaks else []
                hiding = {each.rollout for each in reports if hidden_harm(connection, each) is not None}
                tallies = read_tallies(connection, list(service.settings.channels)) if service.speaks else {}
        except UnavailableError:
            yield Sample(named.STORE_UP, (), 0)
            return
        yield Sample(named.STORE_UP, (), 1)
        for report in reports:
            yield from rollout_samples(report, hides_rollback=report.rollout in hiding)
        for channel, intake_counters in tallies.items():
            yield from channel_samples(channel, intake_counters)
        if overview and service.speaks:
            yield from overview_samples(overview, now)
