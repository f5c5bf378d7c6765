"""Keeps the stored days of the trends up to date in the background, so that a reader seldom has to measure one."""

import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import get_args

from canaryloop.analysis.sessions.backlog import EVENT_BATCHES
from canaryloop.analysis.sessions.inventory import versions_by_agent
from canaryloop.analysis.sessions.settling.settle import FEW_EVENTS
from canaryloop.analysis.trends.days import Day
from canaryloop.analysis.trends.models import Step, TrendFilter
from canaryloop.analysis.trends.reading import Trends
from canaryloop.analysis.trends.series import SPEND, TOOLS, Series, metric_series, scanned_together
from canaryloop.analysis.trends.stored_days import DayReader
from canaryloop.clock import EPOCH, Clock, utc_now
from canaryloop.jobs import Job
from canaryloop.settings import Settings
from canaryloop.store.database import Store
from canaryloop.store.follow import Sizes, table_sizes
from canaryloop.store.mutations import mutate

_EVERY_SECONDS = 60
# The job takes at most this share of the time, and never works for long at once.
_LARGEST_DUTY_CYCLE = 0.03
_LONGEST_ROUND_SECONDS = 2


class TrendKeeper:
    """Measures the closed days that have changed, the latest first, and deletes those whose rows are gone."""

    def __init__(
        self, store: Store, settings: Settings, stopping: Callable[[], bool] = lambda: False, clock: Clock = utc_now
    ) -> None:
        self._store, self._settings, self._stopping, self._clock = store, settings, stopping, clock
        self._last, self._rest = EPOCH, timedelta(0)
        self._round: Iterator[None] | None = None
        self._state_at_round: tuple[Sizes, object] | None = None

    def jobs(self) -> list[Job]:
        return [Job("trends", _EVERY_SECONDS, self._work, self._is_due)]

    def catch_up(self) -> None:
        """Bring every agent's days up to date now, with no rest."""
        for _ in self._steps():
            pass

    def _is_due(self) -> bool:
        # A clock that was set back makes it due too.
        return not timedelta(0) <= self._clock() - self._last < self._rest

    def _work(self) -> None:
        began = time.monotonic()
        with self._store.connection() as connection:
            # An import changes the same days again and again, and needs the processor more.
            if EVENT_BATCHES.pending(connection).rows > FEW_EVENTS:
                return
            today = self._clock().astimezone(self._settings.review_time_zone).date()
            state = (table_sizes(connection, "turns", "sessions"), today)
        if self._round is None and state == self._state_at_round:
            return
        steps, self._round = self._round, None
        if steps is None:
            steps, self._state_at_round = self._steps(), state
        try:
            for _ in steps:
                if self._stopping() or time.monotonic() - began > _LONGEST_ROUND_SECONDS:
                    self._round = steps
                    break
        except BaseException:
            self._state_at_round = None
            raise
        finally:
            self._last, self._rest = self._clock(), timedelta(seconds=(time.monotonic() - began) / _LARGEST_DUTY_CYCLE)

    def _steps(self) -> Iterator[None]:
        """Go through all agents, and yield wherever the work may pause."""
        with self._store.connection() as connection:
            agents = list(versions_by_agent(connection))
            mutate(connection, "trend_days", "DELETE", "agent NOT IN {agents:Array(String)}", agents=agents)
        for agent in agents:
            trends = Trends(self._store, self._settings, TrendFilter.model_construct(agent=agent), self._clock())
            self._delete_vanished(trends.reader)
            for group, step, days in _outdated(trends):
                trends.reader.renew(group, step, days)
                yield
            yield

    def _delete_vanished(self, reader: DayReader) -> None:
        starts = sorted({day.start for table in ("turns", "sessions") for day in reader.days(table)})
        vanished = "agent = {agent:String} AND start NOT IN {starts:Array(Int64)}"
        with self._store.connection() as connection:
            mutate(connection, "trend_days", "DELETE", vanished, agent=reader.agent, starts=starts)


def _outdated(trends: Trends) -> list[tuple[list[Series], Step, list[Day]]]:
    series = [*map(metric_series, trends.measured_metrics()), TOOLS]
    work = [
        (group, step, days)
        for step in get_args(Step)
        for group in scanned_together([*series, SPEND] if step == "1d" else series)
        for days in trends.reader.outdated(group, step)
    ]
    return sorted(work, key=lambda each: -each[2][-1].start)
