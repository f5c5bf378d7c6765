"""Describes the metrics of a report, and the series that Prometheus scrapes."""

from collections.abc import Iterator

from canaryloop.analysis.metrics.definitions import METRICS, Metric
from canaryloop.monitoring.catalogue import SECTIONS
from docs.generate.markdown import table


def metric_sections() -> Iterator[str]:
    yield "## Metrics in a report\n\n"
    yield table(
        ("Key", "Meaning", "Better", "Default margin", "Measured once the agent has sent"),
        ((f"`{each.key}`", each.meaning, str(each.better), _margin(each), ", ".join(each.needs)) for each in METRICS),
    )
    yield "## Series in Prometheus\n\n"
    for section in SECTIONS:
        yield f"### {section.title}\n\n"
        yield table(
            ("Name", "Type", "Labels", "Meaning"),
            ((f"`{each.name}`", each.kind, ", ".join(each.labels), each.help) for each in section.series),
        )


def _margin(metric: Metric) -> str:
    if metric.least_margin:
        ends = dict.fromkeys(f"{end * 100:g}" for end in (metric.least_margin, metric.widest_margin))
        return f"watched: {' to '.join(ends)} points"
    if (margin := metric.default_margin) is None:
        return ""
    return f"{margin:.0%}" if metric.relative_margin else f"{margin * 100:g} points"
