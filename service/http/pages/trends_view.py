"""Reads and arranges all that the page of trends shows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal, NamedTuple

from pydantic import BeforeValidator, Field

from canaryloop.analysis.comparison.options import read_duration
from canaryloop.analysis.rollouts.actions import read_logs
from canaryloop.analysis.sessions.session_filter import SessionFilter
from canaryloop.analysis.trends.models import OptionalName, SpendTrend, Step, ToolTable, TrendFilter
from canaryloop.analysis.trends.reading import Trends
from canaryloop.analysis.trends.series import Row
from canaryloop.errors import InputError
from canaryloop.service.http.pages.figures import Spec
from canaryloop.service.http.pages.trends_axis import Axis, Mark, marks_of, recent_span, start_before, step_starts
from canaryloop.service.http.pages.trends_charts import MOST_LINES, Line, Panel, metric_panel, spend_panel, tool_panels
from canaryloop.strict_model import blank_as_none

_HOURLY_BY_DEFAULT, _LONGEST = timedelta(days=32), {"1h": timedelta(days=100), "1d": timedelta(days=3660)}
_OTHER_PANELS = ("spend", "tool_failures", "tool_latency")


class PageQuery(TrendFilter):
    last: Literal["1d", "7d", "30d", "90d"] = "7d"
    step: Annotated[Step | None, BeforeValidator(blank_as_none)] = None
    metric: OptionalName = Field(None, description="Show only this chart, with its table.")
    page: int = Field(1, ge=1)


class TableRow(NamedTuple):
    since: datetime
    until: datetime
    line: Line
    text: str


@dataclass(frozen=True)
class View:
    """The page's content. Only what has a point in the span has a panel."""

    agent: str
    known_versions: list[str]
    since: datetime
    until: datetime
    step: Step
    sessions: SessionFilter
    """The page's filter, without its span."""
    panels: list[Panel]
    steps: dict[str, Spec]
    """What the scripts need of each axis, by its id."""
    marks: list[Mark]
    hidden_versions: int
    tools: ToolTable
    spend: SpendTrend
    excluded: tuple[str, ...]


def read_view(trends: Trends, query: PageQuery) -> View:
    zone = trends.reader.zone
    since, until = _span(trends, query)
    step: Step = query.step or ("1h" if until - since <= _HOURLY_BY_DEFAULT else "1d")
    if until - since > _LONGEST[step]:
        raise InputError(f"The page shows at most {_LONGEST['1h'].days} days by hour, and ten years by day.")
    trends.during(since, until)
    if query.metric is None:
        metrics = trends.measured_metrics()
    else:
        metrics = [] if query.metric in _OTHER_PANELS else [trends.find_metric(query.metric)]
    rows, tool_rows, spend = trends.metric_rows(metrics, step), trends.tool_rows(step), trends.spend()
    with trends.reader.store.connection() as connection:
        rollouts = [each for log in read_logs(connection) for each in log.rollouts if each.agent == trends.agent]
    marks = marks_of((each for each in rollouts if query.version in (None, each.control, each.canary)), since, until)

    served = list({(row[0], row[1]) for each in (*rows.values(), tool_rows) for row in each})
    # Unless the reader chose the span, the charts leave out the empty time at its ends.
    times = [*(start for start, _ in served), *(int(mark.time.timestamp()) for mark in marks)]
    first = since if query.since or not times else max(since, datetime.fromtimestamp(min(times), UTC))
    last = until if query.until or until > trends.reader.now or not times else _just_after(max(times), first)
    axis = Axis("steps", step_starts(first, last, step, zone), since, until, zone)
    spent = [point.time for point in spend.points]
    days = Axis(
        "days", step_starts(min([first, *spent]), max([last, *map(_after, spent)]), "1d", zone), since, until, zone
    )

    sessions = SessionFilter(version=query.version, where=query.where)
    versions, hidden = _drawn_versions([row for each in rows.values() for row in each])
    failures, latency = tool_panels(tool_rows, axis, sessions)
    panels = [metric_panel(metric, rows[metric.key], versions, axis, sessions) for metric in metrics]
    panels = [*panels[:1], failures, *panels[1:], latency, spend_panel(spend, days, sessions)]
    return View(
        agent=trends.agent,
        known_versions=trends.versions,
        since=since,
        until=until,
        step=step,
        sessions=sessions,
        panels=[panel for panel in panels if panel.lines and query.metric in (None, panel.key)],
        steps={each.id: each.for_scripts(served) for each in (axis, days)},
        marks=marks,
        hidden_versions=hidden,
        tools=trends.tools(tool_rows),
        spend=spend,
        excluded=trends.reader.traffic.excluded,
    )


def table_of(panel: Panel) -> list[TableRow]:
    """Return a chart's points, the latest first."""
    return [
        TableRow(panel.axis.bound(place), panel.axis.bound(place + 1), line, line.values[place].tip)
        for place in reversed(range(panel.axis.size))
        for line in panel.lines
        if place in line.values
    ]


def _span(trends: Trends, query: PageQuery) -> tuple[datetime, datetime]:
    reader, length = trends.reader, read_duration(query.last) or timedelta(0)
    if query.until:
        return query.since or start_before(query.until, length, reader.zone), query.until
    if query.since:
        return query.since, recent_span(length, max(reader.now, query.since), [], reader.zone)[1]
    return recent_span(length, reader.now, reader.days("turns"), reader.zone)


def _after(time: datetime) -> datetime:
    return time + timedelta.resolution


def _just_after(second: int, earliest: datetime) -> datetime:
    return _after(max(datetime.fromtimestamp(second, UTC), earliest))


def _drawn_versions(rows: Sequence[Row]) -> tuple[list[str], int]:
    """Return the versions that get a line, in the order in which they began, and how many others there are.

    They are the latest few, so that a new canary is never left out, and then the busiest.
    """
    sizes, began = Counter[str](), dict[str, int]()
    for start, version, _, sessions in rows:
        sizes[version] += sessions
        began[version] = min(int(start), began.get(version, int(start)))
    in_order = sorted(began, key=lambda version: (began[version], -sizes[version], version))
    wanted = dict.fromkeys([*in_order[-MOST_LINES // 2 :], *(version for version, _ in sizes.most_common())])
    drawn = set(list(wanted)[:MOST_LINES])
    return [version for version in in_order if version in drawn], len(in_order) - len(drawn)
