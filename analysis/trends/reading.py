"""Answers what is asked of one agent's trends: its metrics, its spend and its tools."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from canaryloop.analysis.metrics.definitions import METRICS, SCORE_PREFIX, Metric, metric_named
from canaryloop.analysis.sessions.inventory import find_agent, kinds_sent, listed, score_keys, versions_by_agent
from canaryloop.analysis.sessions.traffic_filter import choose_traffic
from canaryloop.analysis.trends.models import (
    Point,
    SpendPoint,
    SpendTrend,
    Step,
    ToolTable,
    ToolUse,
    Trend,
    TrendFilter,
)
from canaryloop.analysis.trends.series import SPEND, TOOLS, Row, Series, metric_series
from canaryloop.analysis.trends.stored_days import ALL_TIME, DayReader
from canaryloop.clock import microseconds_of
from canaryloop.errors import InputError, NotFoundError
from canaryloop.settings import Settings
from canaryloop.store.database import Connection, Store

MOST_TOOLS = 100
# A version that does not send one of these has no rate of what is found in it, though another version has.
_OWN_FIELDS = frozenset({"question", "answer", "tools"})
_FIELDS_SENT = "SELECT version, kind FROM seen WHERE agent = {agent:String} AND kind IN {fields:Array(String)}"


@dataclass
class ToolTotals:
    """What some calls of a tool add up to."""

    calls: int = 0
    failures: int = 0
    timed_calls: int = 0
    total_ms: float = 0
    max_ms: float | None = None

    def add(self, calls: int, failures: int, timed_calls: int, total_ms: float, max_ms: float | None) -> None:
        self.calls += calls
        self.failures += failures
        self.timed_calls += timed_calls
        self.total_ms += total_ms
        if max_ms is not None:
            self.max_ms = max(max_ms, self.max_ms or 0)

    @property
    def mean_ms(self) -> float | None:
        return self.total_ms / self.timed_calls if self.timed_calls else None


class Trends:
    """One agent's trends under a filter, at one moment. A name that was never seen raises NotFoundError."""

    def __init__(self, store: Store, settings: Settings, chosen: TrendFilter, now: datetime) -> None:
        self.chosen = chosen
        with store.connection() as connection:
            known = versions_by_agent(connection)
            self.agent = _choose_agent(connection, known, chosen)
            self.versions = known.get(self.agent, [])
            traffic = choose_traffic(connection, settings, self.agent, chosen.where)
            self._kinds = kinds_sent(connection, self.agent, settings, now, traffic)
            sent = connection.rows(_FIELDS_SENT, agent=self.agent, fields=sorted(_OWN_FIELDS))
        self._fields_sent = {(version, kind) for version, kind in sent}
        self.reader = DayReader(store, self.agent, traffic, settings.review_time_zone, now)

    def during(self, since: datetime, until: datetime) -> None:
        """Read this span from now on, in place of the filter's."""
        self.chosen = self.chosen.model_copy(update={"since": since, "until": until})

    def measured_metrics(self) -> list[Metric]:
        """Return the metrics that the agent sends what they need for, with its commonest scores."""
        with self.reader.store.connection() as connection:
            scores, _ = score_keys(connection, self.agent, self.versions, self._kinds, self.reader.traffic)
        return [each for each in (*METRICS, *map(metric_named, scores)) if each.is_measured(self._kinds)]

    def find_metric(self, key: str) -> Metric:
        """Return the metric with this key. Raise InputError unless it is one of `METRICS` or names a score."""
        keys = [metric.key for metric in METRICS]
        if key not in keys and not (key.startswith(SCORE_PREFIX) and key != SCORE_PREFIX):
            raise InputError(f"There is no metric {key!r}. The metrics are {', '.join(keys)} and score:NAME.")
        return metric_named(key)

    def metric(self, key: str, step: Step) -> Trend:
        metric = self.find_metric(key)
        rows = self.metric_rows([metric], step)[key]
        return Trend(
            agent=self.agent,
            metric=key,
            unit=metric.unit,
            step=step,
            time_zone=self.reader.zone.key,
            measured=metric.is_measured(self._kinds),
            points=[
                Point(time=datetime.fromtimestamp(start, UTC), version=version, value=value, sessions=sessions)
                for start, version, value, sessions in rows
            ],
        )

    def metric_rows(self, metrics: Sequence[Metric], step: Step) -> dict[str, list[Row]]:
        """Return each metric's points by its key, as rows of a start, a version, a value and a number of sessions."""
        measured = [metric for metric in metrics if metric.is_measured(self._kinds)]
        rows = {metric.key: list[Row]() for metric in metrics} | self._read(list(map(metric_series, measured)), step)
        for metric in measured:
            if unknown := {each for each in self.versions if not metric.is_measured(self._kinds_of(each))}:
                rows[metric.key] = [row for row in rows[metric.key] if row[1] not in unknown]
        return rows

    def spend(self) -> SpendTrend:
        rows = self._read([SPEND], "1d")[SPEND.key]
        groups: dict[tuple[int, str], list[Row]] = defaultdict(list)
        for start, _, model, *numbers in rows:
            if numbers[0]:
                groups[start, model].append(numbers)
        points = []
        for (start, model), group in sorted(groups.items()):
            turns, unpriced, usd, _ = zip(*group, strict=True)
            time = datetime.fromtimestamp(start, UTC)
            points.append(
                SpendPoint(time=time, model=model, usd=_known_sum(usd), turns=sum(turns), unpriced_turns=sum(unpriced))
            )
        test_usd = _known_sum(row[-1] for row in rows)
        return SpendTrend(agent=self.agent, time_zone=self.reader.zone.key, points=points, test_usd=test_usd)

    def tool_rows(self, step: Step) -> list[Row]:
        """Return rows of a start, a version, a tool and the arguments of `ToolTotals.add`."""
        return self._read([TOOLS], step)[TOOLS.key]

    def tools(self, rows: Sequence[Row] | None = None) -> ToolTable:
        """Return each tool's totals by version. A caller who has read the `tool_rows` may give them."""
        totals: dict[str, dict[str, ToolTotals]] = defaultdict(lambda: defaultdict(ToolTotals))
        for _, version, tool, *numbers in self.tool_rows("1d") if rows is None else rows:
            totals[tool][version].add(*numbers)

        def rank(tool: str) -> tuple[int, int, str]:
            uses = totals[tool].values()
            return -sum(each.failures for each in uses), -sum(each.calls for each in uses), tool

        ranked = sorted(totals, key=rank)
        uses = [
            ToolUse(
                tool=tool,
                version=version,
                calls=each.calls,
                failures=each.failures,
                mean_latency_ms=each.mean_ms,
                max_latency_ms=each.max_ms,
            )
            for tool in ranked[:MOST_TOOLS]
            for version, each in sorted(totals[tool].items())
        ]
        return ToolTable(agent=self.agent, tools=uses, more_tools=len(ranked[MOST_TOOLS:]))

    def _kinds_of(self, version: str) -> set[str]:
        return self._kinds - {kind for kind in _OWN_FIELDS if (version, kind) not in self._fields_sent}

    def _read(self, series: Sequence[Series], step: Step) -> dict[str, list[Row]]:
        since, until, version = self.chosen.since, self.chosen.until, self.chosen.version
        span = (microseconds_of(since) if since else ALL_TIME[0], microseconds_of(until) if until else ALL_TIME[1])
        found = self.reader.read(series, step, span)
        return {key: [row for row in rows if row[1] == version] for key, rows in found.items()} if version else found


def _choose_agent(connection: Connection, known: dict[str, list[str]], chosen: TrendFilter) -> str:
    if not known:
        raise NotFoundError("There are no events yet, so there is no trend to show.")
    if chosen.agent is None and len(known) > 1:
        raise InputError(f"There are several agents. Name one of {listed(list(known))}.")
    if chosen.agent in known and chosen.version is None:
        return chosen.agent
    return find_agent(connection, chosen.agent, [chosen.version] if chosen.version else [])


def _known_sum(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None
