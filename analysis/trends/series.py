"""Holds the SQL that measures a metric, spend or tools for each step of time and each version."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from canaryloop.analysis.comparison.samples import SINCE, TIME_COLUMNS, UNTIL
from canaryloop.analysis.metrics.aggregates import aggregate, row_value
from canaryloop.analysis.metrics.definitions import Metric
from canaryloop.analysis.sessions.traffic_filter import TrafficFilter
from canaryloop.analysis.trends.days import Day
from canaryloop.analysis.trends.models import Step
from canaryloop.store.database import Connection

Row = Sequence[Any]
"""A step's start in Unix seconds, a version, the series' `name` if it has one, and then its `columns`."""

# Every stored time lies between these, and ClickHouse's dates wrap around beyond them.
_EARLIEST_US, _LATEST_US = 0, 2**32 * 10**6


@dataclass(frozen=True)
class Series:
    """Some aggregates of a table. A step and version on which the first of them is NULL has no row."""

    key: str
    table: str
    columns: tuple[str, ...]
    name: str = ""
    """SQL for something to group by besides time and version."""
    join: str = ""
    with_tests: bool = False
    """Whether test environments are read too. The columns then tell them apart by `counted`."""


SPEND = Series(
    "spend",
    "turns",
    (
        "countIf(counted)",
        "countIf(counted AND cost_usd IS NULL)",
        "sumOrNullIf(cost_usd, counted)",
        "sumOrNullIf(cost_usd, NOT counted)",
    ),
    name="model",
    with_tests=True,
)
TOOLS = Series(
    "tools",
    "turns",
    ("count()", "countIf(tool_error != 0)", "count(tool_ms)", "ifNull(sum(tool_ms), 0)", "max(tool_ms)"),
    name="tool",
    join="""
        ARRAY JOIN
            tool_names AS tool, tool_errors AS tool_error, arrayResize(tool_latencies_ms, length(tool_names)) AS tool_ms
    """,
)


def metric_series(metric: Metric) -> Series:
    """Return the series whose columns are a metric's value and the number of sessions that it rests on."""
    value = row_value(metric)
    known = f"{value} IS NOT NULL"
    sessions = f"count({value})" if metric.table == "sessions" else f"uniqExactIf(cityHash64(session_id), {known})"
    return Series(metric.key, metric.table, (aggregate(metric, exact=True), sessions))


def scanned_together(series: Sequence[Series]) -> Iterator[list[Series]]:
    """Yield the groups of series that one reading of a table can measure."""
    groups: dict[object, list[Series]] = defaultdict(list)
    for each in series:
        groups[each.table, each.name, each.join, each.with_tests].append(each)
    yield from groups.values()


def scan(
    connection: Connection,
    agent: str,
    traffic: TrafficFilter,
    group: Sequence[Series],
    step: Step,
    days: Sequence[Day],
    span_us: tuple[int, int],
) -> dict[tuple[str, int], list[Row]]:
    """Measure a group of series from the rows of some successive days that lie within a span of microseconds.

    Returns the rows in order, by the series' key and the day's start.
    """
    first = group[0]
    time = TIME_COLUMNS[first.table]
    second = f"toInt64(toUnixTimestamp({time}))"
    start = "day_start" if step == "1d" else f"day_start + intDiv({second} - day_start, 3600) * 3600"
    keys = ", ".join(filter(None, ["day_start", "step_start", "version", first.name]))
    columns = list(dict.fromkeys(column for each in group for column in each.columns))
    chosen = TrafficFilter(traffic.where) if first.with_tests else traffic
    rows = connection.rows(
        f"""
        WITH
            roundDown({second}, {{starts:Array(Int64)}}) AS day_start,
            {start} AS step_start,
            toBool({traffic.environment_sql}) AS counted
        SELECT {keys}, {", ".join(f"{sql} AS column_{number}" for number, sql in enumerate(columns))}
        FROM {first.table} FINAL {first.join}
        WHERE agent = {{agent:String}} AND day BETWEEN toDate({SINCE}) AND toDate({UNTIL} - INTERVAL 1 MICROSECOND)
            AND {time} >= {SINCE} AND {time} < {UNTIL} AND {chosen.sql}
            -- A day between two of these may have got its first rows just now.
            AND {second} < transform(day_start, {{starts:Array(Int64)}}, {{ends:Array(Int64)}}, toInt64(0))
        GROUP BY {keys}
        ORDER BY {keys}
        """,
        agent=agent,
        starts=[day.start for day in days],
        ends=[day.end for day in days],
        since=max(span_us[0], days[0].start * 10**6, _EARLIEST_US),
        until=min(span_us[1], days[-1].end * 10**6, _LATEST_US),
        **traffic.parameters,
    )
    found: dict[tuple[str, int], list[Row]] = {(each.key, day.start): [] for each in group for day in days}
    offset = 4 if first.name else 3
    for each in group:
        places = [offset + columns.index(column) for column in each.columns]
        for row in rows:
            if row[places[0]] is not None:
                found[each.key, row[0]].append([*row[1:offset], *(row[place] for place in places)])
    return found
