"""Chooses the span of time that the page of trends shows, and lays out its steps and its rollouts."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from canaryloop.analysis.rollouts.models import Rollout
from canaryloop.analysis.trends.days import Day, day_bounds
from canaryloop.analysis.trends.models import Step
from canaryloop.analysis.trends.series import Row
from canaryloop.service.http.pages.figures import Spec, wall_time
from canaryloop.service.http.pages.templating import link
from canaryloop.service.http.pages.times import time_text

_DAY = timedelta(days=1)


def step_starts(since: datetime, until: datetime, step: Step, zone: ZoneInfo) -> list[int]:
    """Return the Unix times at which the steps that overlap a span begin, and then the end of the last."""
    first, last = since.astimezone(zone).date(), until.astimezone(zone).date()
    starts: list[int] = []
    for later in range((last - first).days + 2):
        start, end = day_bounds(first + later * _DAY, zone)
        starts += range(start, end, 3600) if step == "1h" else [start]
    after = next(place for place, start in enumerate(starts) if start >= until.timestamp())
    return starts[bisect_right(starts, since.timestamp()) - 1 : after + 1]


def recent_span(length: timedelta, end: datetime, days: Sequence[Day], zone: ZoneInfo) -> tuple[datetime, datetime]:
    """Return a span of whole hours up to `end`, or up to the latest day with turns if there is none that recent.

    A span of several days begins at midnight.
    """
    past = [day.end for day in days if day.start <= end.timestamp()]
    if past and past[-1] <= (end - length).timestamp():
        until = datetime.fromtimestamp(past[-1], UTC)
    else:
        until = datetime.fromtimestamp(step_starts(end, end + timedelta.resolution, "1h", zone)[-1], UTC)
    return start_before(until, length, zone), until


def start_before(until: datetime, length: timedelta, zone: ZoneInfo) -> datetime:
    return datetime.fromtimestamp(step_starts(until - length, until, "1d" if length > _DAY else "1h", zone)[0], UTC)


@dataclass(frozen=True)
class Axis:
    """The steps that some charts share. The first and the last may be cut by `since` and `until`."""

    id: str
    starts: list[int]
    """Each step's start in Unix seconds, and then the end of the last."""
    since: datetime
    until: datetime
    zone: ZoneInfo

    @property
    def size(self) -> int:
        return len(self.starts) - 1

    def place(self, second: int) -> int:
        return bisect_right(self.starts, second) - 1

    def bound(self, place: int) -> datetime:
        """Return the time from which a step counts, which is also the time until which the one before does."""
        return min(max(datetime.fromtimestamp(self.starts[place], UTC), self.since), self.until)

    def wall_times(self) -> list[str]:
        return [wall_time(datetime.fromtimestamp(start, UTC), self.zone) for start in self.starts[:-1]]

    def for_scripts(self, served: Iterable[Row]) -> Spec:
        """Return what the scripts need of each step. `served` has rows that begin with a start and a version."""
        versions: list[set[str]] = [set() for _ in range(self.size)]
        for start, version, *_ in served:
            versions[self.place(start)].add(version)
        bounds = [self.bound(place) for place in range(self.size + 1)]
        return {
            "x": self.wall_times(),
            "bounds": bounds,
            "labels": [time_text(bound, self.zone) for bound in bounds],
            "versions": [sorted(each) for each in versions],
        }


class Mark(NamedTuple):
    """Something that happened to a rollout."""

    time: datetime
    word: str
    text: str
    link: str


def marks_of(rollouts: Iterable[Rollout], since: datetime, until: datetime) -> list[Mark]:
    """Return the starts, rollbacks and ends of rollouts within a span, the earliest first."""
    marks = []
    for each in rollouts:
        ending = ("promoted", "was promoted") if each.promoted else ("closed", "was closed")
        by_hand = each.decision.at if each.decision and each.decision.verdict == "rollback" else None
        moments = [
            (each.started_at, "rollout", f"began against {each.control}"),
            (each.rollback.at if each.rollback else by_hand, "rollback", "got the verdict rollback"),
            (each.closed_at, *ending),
        ]
        marks += [
            Mark(time, word, f"{each.name}: {each.canary} {deed}", link("/rollouts", each.name, number=each.number))
            for time, word, deed in moments
            if time and since <= time < until
        ]
    return sorted(marks)
