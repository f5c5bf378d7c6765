"""Prints a trend, the spend and the tools as tables."""

from collections.abc import Sequence
from zoneinfo import ZoneInfo

from canaryloop.analysis.metrics.definitions import format_value
from canaryloop.analysis.trends.models import SpendTrend, ToolTable, Trend
from canaryloop.phrases import counted
from canaryloop.service.cli.terminal.tables import print_lines, print_table


def print_trend(trend: Trend) -> None:
    if not trend.measured:
        print_lines(f"The agent {trend.agent!r} sends nothing from which {trend.metric} could be measured.")
        return
    zone, shape = ZoneInfo(trend.time_zone), "%Y-%m-%d %H:%M" if trend.step == "1h" else "%Y-%m-%d"
    rows = [
        (
            f"{each.time.astimezone(zone):{shape}}",
            each.version,
            format_value(each.value, trend.unit),
            f"{each.sessions:,}",
        )
        for each in trend.points
    ]
    _print((f"Time ({zone})", "Version", trend.metric, "Sessions"), rows)


def print_spend(spend: SpendTrend) -> None:
    zone = ZoneInfo(spend.time_zone)
    rows = [
        (
            f"{each.time.astimezone(zone):%Y-%m-%d}",
            each.model or "(none)",
            format_value(each.usd, "usd"),
            f"{each.turns:,}",
            f"{each.unpriced_turns:,}",
        )
        for each in spend.points
    ]
    _print((f"Day ({zone})", "Model", "Spend", "Turns", "Unpriced"), rows)
    if spend.test_usd:
        print_lines(f"Test environments spent a further {format_value(spend.test_usd, 'usd')}.")


def print_tools(table: ToolTable) -> None:
    rows = [
        (
            each.tool,
            each.version,
            f"{each.calls:,}",
            f"{each.failures:,}",
            format_value(each.failures / each.calls, "share"),
            format_value(each.mean_latency_ms, "ms"),
            format_value(each.max_latency_ms, "ms"),
        )
        for each in table.tools
    ]
    _print(("Tool", "Version", "Calls", "Failures", "Failed", "Mean", "Slowest"), rows)
    if table.more_tools:
        print_lines(f"This leaves out {counted(table.more_tools, 'tool')} with fewer failures and calls.")


def _print(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    if rows:
        print_table(headings, rows)
    else:
        print_lines("There is nothing in this span.")
