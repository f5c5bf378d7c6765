"""Quality and cost by version, rollout or not."""

from grafana_foundation_sdk.builders import dashboard, table, timeseries
from grafana_foundation_sdk.models import dashboard as model

from canaryloop.analysis.metrics.definitions import DEFAULT_GUARDS, METRICS
from canaryloop.analysis.metrics.recent import WINDOWS
from canaryloop.monitoring import catalogue as named
from canaryloop.monitoring.catalogue import Series
from deploy.grafana.parts import Column, board, cell, graph, health, link, links_to, listing
from deploy.grafana.queries import gauge

_SHARES = [metric for metric in METRICS if metric.unit == "share"]
_PERCENT, _USD = {"unit": "percentunit", "decimals": 1}, {"unit": "currencyUSD"}
_CALLS, _FAILURES = (
    gauge(series, 'window="$window"', by="agent, version, tool")
    for series in (named.VERSION_TOOL_CALLS, named.VERSION_TOOL_FAILURES)
)
_FAILED = f"{_FAILURES} / {_CALLS}"


def build() -> dashboard.Dashboard:
    window = (
        dashboard.CustomVariable("window")
        .label("Window")
        .values(",".join(WINDOWS))
        .current(model.VariableOption(text="1h", value="1h"))
    )
    built = (
        board("agents", "agents", "Quality and cost by version. These are plain values, with no test.", "7d")
        .with_variable(window)
        .with_panel(_versions())
        .with_panel(health(7))
        .with_row(dashboard.Row("Quality"))
    )
    for metric in _SHARES:
        title, meaning = metric.label, f"The {metric.meaning}."
        built.with_panel(_by_version(title, meaning, "percentunit", named.VERSION_RATIO, f'metric="{metric.key}"'))
    return (
        built.with_panel(_by_version("Sessions", "A share of few sessions is noisy.", "short", named.VERSION_SESSIONS))
        .with_panel(_by_version("Steps", named.VERSION_STEPS.help, "short", named.VERSION_STEPS))
        .with_row(dashboard.Row("Cost and latency"))
        .with_panel(_budgets())
        .with_panel(_by_version("Spend", named.VERSION_SPEND.help, "currencyUSD", named.VERSION_SPEND))
        .with_panel(_cost("session", "Sessions of unknown cost are left out.").span(6))
        .with_panel(_cost("completion", "The cost of all sessions, for each one that was completed.").span(6))
        .with_panel(_latency(50).span(6))
        .with_panel(_latency(95).span(6))
        .with_row(dashboard.Row("Tools"))
        .with_panel(_tools())
        .with_panel(_by_tool("Tool failures", "The share of a tool's calls that failed.", "percentunit", _FAILED))
        .with_panel(_by_tool("Tool calls", named.VERSION_TOOL_CALLS.help, "short", _CALLS))
    )


def _of_version(series: Series, *matchers: str) -> str:
    return gauge(series, 'window="$window"', *matchers, by="agent, version")


def _by_version(title: str, description: str, unit: str, series: Series, *matchers: str) -> timeseries.Panel:
    path = (
        "/review?view=open&agent=${__field.labels.agent:percentencode}&version=${__field.labels.version:percentencode}"
    )
    panel = graph(
        f"{title}, over $window", description, unit, {"{{agent}} {{version}}": _of_version(series, *matchers)}
    )
    return panel.data_links([link("This version's failing sessions", path)])


def _cost(per: str, description: str) -> timeseries.Panel:
    return _by_version(f"Cost per {per}", description, "currencyUSD", named.VERSION_COST, f'per="{per}"')


def _latency(percentile: int) -> timeseries.Panel:
    return _by_version(f"Latency p{percentile}", "Of a turn.", "s", named.VERSION_LATENCY, f'percentile="{percentile}"')


def _versions() -> table.Panel:
    columns = [
        Column("Sessions", _of_version(named.VERSION_SESSIONS)),
        *(
            Column(metric.label, _of_version(named.VERSION_RATIO, f'metric="{metric.key}"'), _PERCENT)
            for metric in _SHARES
            if metric.key in DEFAULT_GUARDS
        ),
        Column("Cost per session", _of_version(named.VERSION_COST, 'per="session"'), _USD),
        Column("Latency p95", _of_version(named.VERSION_LATENCY, 'percentile="95"'), {"unit": "s"}),
    ]
    path = f"/review?view=open&agent={cell('agent')}&version={cell('version')}"
    return listing(
        "Versions, over $window",
        "Those with a turn in the last day. What is unknown is empty. Click a version for its failing sessions.",
        ["agent", "version", *(each.title for each in columns)],
        columns,
        {"version": links_to("This version's failing sessions", path)},
        (21, 7),
        greatest_first="Sessions",
    ).min_width(100)


def _by_tool(title: str, description: str, unit: str, query: str) -> timeseries.Panel:
    panel = graph(f"{title}, over $window", description, unit, {"{{agent}} {{version}} {{tool}}": query}).span(6)
    return panel.data_links([link("This agent's trends", "/trends?agent=${__field.labels.agent:percentencode}")])


def _tools() -> table.Panel:
    columns = [Column("Calls", _CALLS), Column("Failures", _FAILURES), Column("Failed", _FAILED, _PERCENT)]
    return listing(
        "Tools, over $window",
        "Each agent's tools that fail most and that are called most. Click a tool for its agent's trends.",
        ["agent", "version", "tool", *(each.title for each in columns)],
        columns,
        {"tool": links_to("This agent's trends", f"/trends?agent={cell('agent')}")},
        (12, 8),
        greatest_first="Failures",
    ).min_width(80)


def _budgets() -> table.Panel:
    spend, budget = gauge(named.AGENT_SPEND), gauge(named.AGENT_BUDGET)
    steps = [{"color": "transparent", "value": None}, {"color": "red", "value": 1}]
    red_when_over = {
        "thresholds": {"mode": "absolute", "steps": steps},
        "custom.cellOptions": {"type": "color-background"},
    }
    columns = [
        Column("Spent", spend, _USD),
        Column("Budget", budget, _USD),
        Column("Used", f"{spend} / {budget}", _PERCENT | red_when_over),
        Column("Forecast", gauge(named.AGENT_FORECAST), _USD),
        Column("Unpriced turns", gauge(named.AGENT_UNPRICED)),
    ]
    return listing(
        "Budgets",
        "This calendar day and month, without unpriced turns. The forecast is at the pace of the last 24 hours.",
        ["agent", "period", *(each.title for each in columns)],
        columns,
        {"agent": links_to("The overview", "/")},
        (16, 8),
        greatest_first="Spent",
    ).min_width(100)
