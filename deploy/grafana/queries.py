"""PromQL for series of the catalogue, under a dashboard's variables."""

from canaryloop.monitoring.catalogue import Series

NAMESPACE = 'namespace="$namespace"'


def select(series: Series, *matchers: str, suffix: str = "") -> str:
    chosen = [f'{label}=~"${label}"' for label in ("agent", "rollout") if label in series.labels]
    return f"{series.name}{suffix}{{{', '.join([NAMESPACE, *chosen, *matchers])}}}"


def gauge(series: Series, *matchers: str, by: str | None = None) -> str:
    """One line, whichever front end gives it."""
    return f"max by ({', '.join(series.labels) if by is None else by}) ({select(series, *matchers)})"


def rate(series: Series, *matchers: str, by: str = "", suffix: str = "") -> str:
    return f"sum by ({by}) (rate({select(series, *matchers, suffix=suffix)}[$__rate_interval]))"


def quantile(share: float, series: Series, *matchers: str) -> str:
    return f"histogram_quantile({share}, {rate(series, *matchers, by='le', suffix='_bucket')})"


def labelled(query: str, label: str, value: str) -> str:
    return f'label_replace({query}, "{label}", "{value}", "", "")'
