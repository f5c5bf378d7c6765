"""Reads series day by day: from `trend_days` where a day's rows are unchanged, and else from the rows themselves.

A stored day is used only under the fingerprint that its rows have now, so what is stored never changes a result.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from zoneinfo import ZoneInfo

import msgspec

from canaryloop.analysis.sessions.traffic_filter import TrafficFilter
from canaryloop.analysis.trends.days import Day, fingerprint_of, read_days
from canaryloop.analysis.trends.models import Step
from canaryloop.analysis.trends.series import Row, Series, scan, scanned_together
from canaryloop.clock import microseconds_of
from canaryloop.errors import UnavailableError
from canaryloop.store.database import Store

_log = logging.getLogger(__name__)

ALL_TIME = (-(2**62), 2**62)
# An exact quantile holds its values in memory, and the days travel as a parameter.
_ROWS_AT_ONCE, _DAYS_AT_ONCE = 1_000_000, 400
_HOUR_US = 3600 * 10**6
# Raise it when `scan` comes to give other rows for the same series.
_EDITION = 1

Found = dict[tuple[str, int], list[Row]]
"""Rows by their series' key and their day's start."""


@dataclass
class DayReader:
    """Reads one agent's series at one moment. It is for one thread, and sees the days as they first were."""

    store: Store
    agent: str
    traffic: TrafficFilter
    zone: ZoneInfo
    now: datetime
    _days: dict[str, list[Day]] = field(default_factory=dict)

    def days(self, table: str) -> list[Day]:
        if table not in self._days:
            self._days[table] = self._read_days(table)
        return self._days[table]

    def read(self, series: Sequence[Series], step: Step, span_us: tuple[int, int]) -> dict[str, list[Row]]:
        """Return each series' rows within a span, in order. Closed days that had to be measured are stored."""
        since, until = span_us
        rows: dict[str, list[Row]] = {}
        for group in scanned_together(series):
            days = [day for day in self.days(group[0].table) if day.start * 10**6 < until and since < day.end * 10**6]
            whole = [day for day in days if self._can_be_stored(day) and _is_cut_between_steps(day, step, span_us)]
            found = self._stored(group, step, whole)
            for run in self._runs(group, [day for day in whole if _lacks(found, group, day)]):
                found |= self.renew(group, step, run)
            for run in self._runs(group, [day for day in days if _lacks(found, group, day)]):
                found |= self._scan(group, step, run, span_us)
            for each in group:
                rows[each.key] = []
                for day in days:
                    of_day = found[each.key, day.start]
                    if not (since <= day.start * 10**6 and day.end * 10**6 <= until) and day in whole:
                        of_day = [row for row in of_day if since <= row[0] * 10**6 < until]
                    rows[each.key] += of_day
        return rows

    def outdated(self, group: Sequence[Series], step: Step) -> Iterator[list[Day]]:
        """Return the runs of closed days on which some series of a group is not stored as it now is."""
        days = [day for day in self.days(group[0].table) if self._can_be_stored(day)]
        found = self._stored(group, step, days, with_rows=False)
        return self._runs(group, [day for day in days if _lacks(found, group, day)])

    def renew(self, group: Sequence[Series], step: Step, days: Sequence[Day]) -> Found:
        """Measure whole successive days, and store those that did not change meanwhile."""
        found = self._scan(group, step, days, ALL_TIME)
        unchanged = set(self._read_days(group[0].table))
        kept = [(each, day) for each in group for day in days if day in unchanged]
        lines = [
            {
                "agent": self.agent,
                "series": each.key,
                "step": step,
                "start": day.start,
                "fingerprint": self._mark(each) ^ fingerprint_of(day),
                "body": msgspec.json.encode(found[each.key, day.start]).decode(),
            }
            for each, day in kept
        ]
        try:
            if lines:
                with self.store.connection() as connection:
                    connection.insert_json("trend_days", msgspec.json.Encoder().encode_lines(lines))
        except UnavailableError as error:
            # A full disk must not keep anyone from reading.
            _log.debug("The trends were measured, but not stored. %s", error)
        return found

    def _stored(self, group: Sequence[Series], step: Step, days: Sequence[Day], *, with_rows: bool = True) -> Found:
        if not days:
            return {}
        with self.store.connection() as connection:
            # Without FINAL, since any row with the right fingerprint will do.
            stored = connection.rows(
                f"""
                SELECT series, start, fingerprint, {"body" if with_rows else "'[]'"} FROM trend_days
                WHERE agent = {{agent:String}} AND series IN {{keys:Array(String)}} AND step = {{step:String}}
                    AND start BETWEEN {{first:Int64}} AND {{last:Int64}}
                """,
                agent=self.agent,
                keys=[each.key for each in group],
                step=step,
                first=days[0].start,
                last=days[-1].start,
            )
        marks = {each.key: self._mark(each) for each in group}
        wanted = {day.start: fingerprint_of(day) for day in days}
        return {
            (key, start): msgspec.json.decode(body)
            for key, start, fingerprint, body in stored
            if fingerprint ^ marks[key] == wanted.get(start)
        }

    def _mark(self, series: Series) -> int:
        """Return the part of a fingerprint that stands for how a series is measured."""
        return fingerprint_of(_EDITION, series, self.traffic.excluded)

    def _can_be_stored(self, day: Day) -> bool:
        return not self.traffic.where and day.end * 10**6 <= microseconds_of(self.now)

    def _runs(self, group: Sequence[Series], days: Sequence[Day]) -> Iterator[list[Day]]:
        """Split some of a table's days into runs of successive ones that can be measured at once."""
        wanted, rows = set(days), 0
        run: list[Day] = []
        for day in self.days(group[0].table):
            if run and (day not in wanted or rows + day.rows > _ROWS_AT_ONCE or len(run) == _DAYS_AT_ONCE):
                yield run
                run, rows = [], 0
            if day in wanted:
                run.append(day)
                rows += day.rows
        if run:
            yield run

    def _scan(self, group: Sequence[Series], step: Step, days: Sequence[Day], span_us: tuple[int, int]) -> Found:
        with self.store.connection() as connection:
            return scan(connection, self.agent, self.traffic, group, step, days, span_us)

    def _read_days(self, table: str) -> list[Day]:
        with self.store.connection() as connection:
            return read_days(connection, table, self.agent, self.zone)


def _lacks(found: Found, group: Sequence[Series], day: Day) -> bool:
    return any((each.key, day.start) not in found for each in group)


def _is_cut_between_steps(day: Day, step: Step, span_us: tuple[int, int]) -> bool:
    """Return whether each of a day's steps lies wholly inside the span or wholly outside it."""
    cuts = [end - day.start * 10**6 for end in span_us if day.start * 10**6 < end < day.end * 10**6]
    return all(step == "1h" and cut % _HOUR_US == 0 for cut in cuts)
