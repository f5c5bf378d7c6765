"""Lays a rollout's history out by the time of its events, also where those came before anything evaluated them.

That happens when a rollout is backdated, or its events are imported later. The comparison is then repeated on the
events up to each of a few times. These points are only drawn, and never move a verdict.
"""

import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from datetime import datetime
from math import floor, log

from canaryloop.analysis.comparison.compare import assess
from canaryloop.analysis.comparison.question import Question
from canaryloop.analysis.rollouts.changes import maturity_of, rows_of
from canaryloop.analysis.rollouts.history import History, HistoryPoint, point_of
from canaryloop.analysis.rollouts.models import Rollout
from canaryloop.clock import Clock
from canaryloop.failure_log import FailureLog
from canaryloop.settings import Settings
from canaryloop.store.database import Store

# As shares of the span. They are closest where intervals narrow fastest.
_LOOKS = (0.1, 0.18, 0.3, 0.45, 0.62, 0.8)
# A shorter stretch before the first evaluation, as a share of the events' span, is not worth drawing.
_SHORTEST_GAP = 0.1
# The points are made again once their span has this many times the turns.
_GROWTH = 1.1
_LONGEST_WAIT_SECONDS = 5
_MOST_KEPT = 100


@dataclass(frozen=True)
class Timeline:
    points: list[HistoryPoint]
    """Oldest first, each at the time up to which it counts events."""
    rollback_at: datetime | None = None
    """The time of the point that first proved a rollback."""
    is_partial: bool = False
    """Whether the earlier points are still being made."""


class Timelines:
    """Makes and remembers the earlier points of rollouts, in a thread of its own. Any thread may call it."""

    def __init__(self, store: Store, settings: Settings, clock: Clock) -> None:
        self._store, self._settings, self._clock = store, settings, clock
        self._thread, self._lock = ThreadPoolExecutor(1, "timeline"), threading.Lock()
        self._made: dict[tuple[str, int], Future[list[HistoryPoint]]] = {}
        self._closing, self._failures = threading.Event(), FailureLog()

    def of(self, history: History) -> Timeline:
        """Return a rollout's timeline. This waits only a few seconds for points that have yet to be made."""
        rollout, points = history.rollout, history.evaluations
        kept_at = rollout.rollback.at if rollout.rollback else None
        if (first_measured := next((each.time for each in points if each.users.canary), None)) is None:
            return Timeline(points, kept_at)
        unseen_until = first_measured - maturity_of(rollout)
        unseen, first, last = self._span(rollout, unseen_until, points[-1].time)
        if last is None or first == last:
            return Timeline(points, kept_at)
        placed = {min(each.time, last): each for each in points}
        earlier: list[HistoryPoint] | None = []
        if unseen and (end := min(unseen_until, last)) - first > _SHORTEST_GAP * (last - first):
            earlier = self._earlier_points(rollout, unseen, first, end)
            placed = {time: each for time, each in placed.items() if each.users.canary}
        moved = [*(earlier or ()), *(each.model_copy(update={"time": time}) for time, each in placed.items())]
        proven = next((each.time for each in moved if kept_at and each.verdict == "rollback"), None)
        return Timeline(moved, proven, earlier is None)

    def close(self) -> None:
        self._closing.set()
        self._thread.shutdown(cancel_futures=True)

    def _span(self, rollout: Rollout, unseen_until: datetime, until: datetime) -> tuple[int, datetime, datetime | None]:
        """Return about how many turns came before `unseen_until`, and the times of the first and the last turn."""
        rows = rows_of(rollout, rollout.started_at, until)
        select = "SELECT countIf(time < {unseen:DateTime64(6, 'UTC')}), min(time), maxOrNull(time)"
        with self._store.connection() as connection:
            sql = f"{select} {rows.rows('turns', final=False)} AND NOT deleted"
            unseen, first, last = connection.rows(sql, unseen=unseen_until, **rows.parameters)[0]
        return unseen, first, last

    def _earlier_points(
        self, rollout: Rollout, turns: int, first: datetime, end: datetime
    ) -> list[HistoryPoint] | None:
        key = rollout.id, floor(log(turns, _GROWTH))
        with self._lock:
            if key not in self._made:
                self._made = dict(list(self._made.items())[-_MOST_KEPT:])
                self._made[key] = self._thread.submit(self._look_back, rollout, first, end)
            making = self._made[key]
        if wait([making], _LONGEST_WAIT_SECONDS).done:
            with self._failures.attempt(f"Drawing the history of the rollout {rollout.name}"):
                return making.result()
            with self._lock:
                self._made.pop(key, None)
        return None

    def _look_back(self, rollout: Rollout, first: datetime, end: datetime) -> list[HistoryPoint]:
        points = []
        for then in sorted({first + share * (end - first) for share in _LOOKS} - {rollout.started_at}):
            if self._closing.is_set():
                break
            options = rollout.options(until=then, by=(), deadline=None)
            shares = [(declared.since, declared.share) for declared in rollout.shares]
            question = Question(rollout.agent, rollout.control, rollout.canary, options, shares)
            points.append(point_of(assess(self._store, self._settings, question, self._clock()), then))
        return points
