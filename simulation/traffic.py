"""Seeded simulated traffic in Chinese and English, for the demo, the example file and the benchmarks.

`python -m canaryloop.simulation.traffic > examples/simulated-events.jsonl` writes the example file again.
"""

import heapq
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import count
from random import Random

import msgspec

from canaryloop.simulation.releases import HARMFUL, Release
from canaryloop.simulation.session import Fields, User, simulate_session
from canaryloop.simulation.topics import CHINESE, ENGLISH


class Traffic:
    """One agent's endless stream of events, in order of time.

    The seed decides everything. `start` only shifts the times, and how the stream is cut up changes nothing.
    """

    def __init__(self, release: Release, seed: int, start: datetime) -> None:
        self.release = release
        self._start = start.astimezone(UTC)
        self._random = Random(f"{release.agent} {seed}")
        self._next_arrival = 0.0
        self._pending: list[tuple[float, int, Fields]] = []
        self._tie_breaks = count()
        self._user_numbers = count(1)
        self._user_of_each_session: list[User] = []

    def until(self, end: datetime) -> Iterator[Fields]:
        """Yield the events before `end` that have not been yielded yet."""
        last = (end - self._start).total_seconds()
        while True:
            while not self._pending or self._next_arrival <= self._pending[0][0]:
                self._begin_session()
            if self._pending[0][0] >= last:
                return
            seconds, _, fields = heapq.heappop(self._pending)
            time = (self._start + timedelta(seconds=seconds)).isoformat(timespec="milliseconds")
            yield {"time": time.replace("+00:00", "Z"), **fields}

    def _begin_session(self) -> None:
        users = self._user_of_each_session
        # Those who came often are the likeliest to come again, which gives session counts a heavy tail.
        returning = users and self._random.random() >= self.release.new_user_share
        users.append(self._random.choice(users) if returning else self._new_user())
        user, release, began = users[-1], self.release, self._start + timedelta(seconds=self._next_arrival)
        if release.canary_since and began < release.canary_since:
            user = replace(user, version=release.control)
        for seconds, fields in simulate_session(self._random, release, user, f"s{len(users)}", began):
            heapq.heappush(self._pending, (self._next_arrival + seconds, next(self._tie_breaks), fields))
        self._next_arrival += self._random.expovariate(self.release.sessions_per_hour / 3600)

    def _new_user(self) -> User:
        random, release = self._random, self.release
        return User(
            user_id=f"u{next(self._user_numbers)}",
            version=release.canary if random.random() < release.canary_share else release.control,
            language=CHINESE if random.random() < 0.6 else ENGLISH,
            role=random.choice(release.roles),
            channel=random.choice(("web", "web", "app")),
            difficulty=random.uniform(0.4, 1.6),
            prompt_size=random.lognormvariate(0, 0.25),
        )


def json_lines(events: Iterable[Fields]) -> Iterator[bytes]:
    return (msgspec.json.encode(event) + b"\n" for event in events)


def example_events() -> Iterator[Fields]:
    """Yield two days of the harmful release. An even split over many users lets a small file reach a verdict."""
    release = replace(HARMFUL, canary_share=0.5, sessions_per_hour=6.5, new_user_share=0.8)
    start = datetime(2026, 9, 14, tzinfo=UTC)
    return Traffic(release, seed=0, start=start).until(start + timedelta(days=2))


if __name__ == "__main__":
    sys.stdout.buffer.writelines(json_lines(example_events()))
