"""Times a rollout on one, ten and thirty million simulated turns, and measures what idle rollouts cost a service.

The rollout covers every stored turn, and has the default metrics and segments. Each size is measured in a process of
its own. Exits 1 if a target is missed.
"""

import argparse
import multiprocessing
import resource
import shutil
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import count, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import psutil

from benchmarks.history import RELEASE, START, fill_history, multiply_history
from canaryloop.analysis.comparison.compare import compare
from canaryloop.analysis.comparison.options import Options
from canaryloop.analysis.rollouts.evaluator import Evaluator
from canaryloop.analysis.rollouts.models import RolloutRequest
from canaryloop.analysis.rollouts.service import Rollouts
from canaryloop.analysis.sessions.settling.settle import settle
from canaryloop.clock import utc_now
from canaryloop.ingest.events.batch import check_events
from canaryloop.settings import Settings
from canaryloop.simulation.releases import Release
from canaryloop.simulation.traffic import Traffic
from canaryloop.store.database import Store
from canaryloop.store.events import insert_events
from canaryloop.store.opening import open_store
from tests.service.running import running_service, wait_until

MOST_GIGABYTES = 1.5
MOST_TIMES_THE_SMALLER = 4
MOST_SETTLING_SECONDS = 1.25
MOST_TIMES_THE_GROUPING = 3
MOST_PART_OF_THE_GROUPING = 0.2
MOST_IDLE_SHARE = 0.05

_IDLE_ROLLOUTS, _IDLE_SECONDS = 20, 60
_VERSIONS = {"agent": RELEASE.agent, "control": RELEASE.control.name, "canary": RELEASE.canary.name}
_BROKEN = replace(RELEASE, canary=replace(RELEASE.canary, wrong_answer_rate=0.16))
_NEW_EVENTS = 1000
# A row for each session, with what the default guards need of its turns. The result is thrown away within ClickHouse.
_GROUPING = """
    SELECT count() FROM (
        SELECT session_id, min(time) AS started, any(version) AS version, any(user_id) AS user, count() AS turns,
            sum(input_tokens) AS input, sum(output_tokens) AS output, max(latency_ms) AS slowest, max(failed) AS failed
        FROM events
        WHERE agent = {agent:String} AND type = 'turn'
        GROUP BY session_id
    )
    WHERE NOT ignore(*)
    SETTINGS max_bytes_before_external_group_by = 0
"""


@dataclass(frozen=True)
class Timings:
    turns: int
    settling: float
    evaluation: float
    following: float
    grouping: float
    gigabytes: float


def seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


class Watched:
    """A rollout of all stored turns, to which new events come one evaluation's worth at a time."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings, self._ahead = store, settings, timedelta(0)
        self.rollouts = Rollouts(store, settings, lambda: utc_now() + self._ahead)
        self.rollouts.start(RolloutRequest(name="bench", started_at=START, **_VERSIONS))
        self._evaluator = Evaluator(self.rollouts, lambda: None)

    def latest(self) -> datetime:
        with self._store.connection() as connection:
            return connection.value("SELECT max(time) FROM turns")

    def add_events(self, release: Release) -> float:
        """Store events of new sessions, whose ids fall all over the stored ones, and time their settling."""
        latest, salt, ids = self.latest(), uuid4().hex, ("session_id", "turn_id", "user_id")
        events = [
            event | {name: f"{hash(salt + str(event[name])) % 2**64:016x}" for name in ids if name in event}
            for event in islice(Traffic(release, int(latest.timestamp()), latest).until(utc_now()), _NEW_EVENTS)
        ]
        insert_events(self._store, check_events(events, utc_now()).rows)
        return seconds_of(lambda: settle(self._store, self._settings))

    def evaluate(self, *, afresh: bool = False) -> float:
        """Time the evaluator's next round. A new evaluator remembers nothing, and so evaluates in full."""
        self._ahead += timedelta(seconds=self._settings.evaluate_seconds)
        if afresh:
            self._evaluator = Evaluator(self.rollouts, lambda: None)
        seconds = seconds_of(self._evaluator.evaluate_due)
        assert not self.rollouts.report("bench").stale
        return seconds


def measure(data_dir: Path, runs: int, rounds: int) -> Timings:
    settings = Settings(data_dir=data_dir)
    with open_store(settings) as store, store.connection() as connection:
        wait_until(lambda: not connection.rows("SELECT 1 FROM system.merges"), 600, every=1)
        watched, turns = Watched(store, settings), connection.value("SELECT count() FROM turns FINAL")
        evaluation = statistics.median(watched.evaluate(afresh=True) for _ in range(runs))
        arms = watched.rollouts.report("bench").arms
        assert arms.control.turns + arms.canary.turns == turns
        settling, following = zip(
            *((watched.add_events(RELEASE), watched.evaluate()) for _ in range(rounds)), strict=True
        )
        assert watched.rollouts.report("bench").verdict != "rollback"
        watched.rollouts.close("bench")
        gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        groupings = [seconds_of(lambda: connection.value(_GROUPING, agent=RELEASE.agent)) for _ in range(runs)]
    medians = statistics.median(settling), evaluation, statistics.mean(following), statistics.median(groupings)
    return Timings(turns, *medians, gigabytes)


def follow_late_harm(data_dir: Path) -> tuple[int, bool]:
    """Double the canary's wrong answers. Return the events until the rollback, and whether all rows prove it sooner."""
    settings = Settings(data_dir=data_dir)
    with open_store(settings) as store:
        watched = Watched(store, settings)
        watched.evaluate()
        for rounds in count(1):
            before = watched.latest()
            watched.add_events(_BROKEN)
            watched.evaluate()
            if watched.rollouts.report("bench").verdict == "rollback" or rounds == 100:
                break
        watched.rollouts.close("bench")
        all_rows, options = settings.model_copy(update={"most_tested_rows": 10**9}), Options(since=START, until=before)
        sooner = compare(store, all_rows, **_VERSIONS, options=options, now=utc_now()).verdict == "rollback"
    return rounds * _NEW_EVENTS, sooner


def measure_idle(folder: Path) -> tuple[float, float]:
    """Return the share of a core that a service takes with no rollout open, and with many."""

    def share_of_a_core() -> float:
        process.cpu_percent()
        time.sleep(_IDLE_SECONDS)
        return process.cpu_percent() / 100

    def rollouts() -> list[dict]:
        return [each for each in service.client.get("/v1/rollouts").json()["rollouts"] if not each["closed_at"]]

    with running_service(folder) as service:
        process = psutil.Process(service.process.pid)
        # The queue first takes in all history.
        wait_until(lambda: process.cpu_percent(5) < 25, 900)
        with_none = share_of_a_core()
        for number in range(_IDLE_ROLLOUTS):
            started = {"name": f"idle-{number}", "started_at": (START + timedelta(seconds=number)).isoformat()}
            service.client.post("/v1/rollouts", json=started | _VERSIONS).raise_for_status()
        wait_until(lambda: all(each["evaluated_at"] for each in rollouts()), 600, every=1)
        with_many = share_of_a_core()
        assert not any(each["stale"] for each in rollouts())
        for each in rollouts():
            service.client.post(f"/v1/rollouts/{each['name']}/close", json={}).raise_for_status()
    return with_none, with_many


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("--turns", type=int, default=10_000_000, help="also measures a tenth of it, and three times")
    parser.add_argument("--runs", type=int, default=3, help="full evaluations and groupings at each size")
    parser.add_argument("--rounds", type=int, default=60, help="rounds of new events at each size")
    given, timings = parser.parse_args(), []
    with (
        TemporaryDirectory(prefix="canaryloop-benchmark-") as scratch,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        data_dir = Path(scratch) / "data"
        for grow, size in ((fill_history, given.turns // 10), (fill_history, given.turns), (multiply_history, 3)):
            pool.submit(grow, data_dir, size).result()
            timings.append(each := pool.submit(measure, data_dir, given.runs, given.rounds).result())
            print(
                f"{each.turns:,} turns: settling {_NEW_EVENTS:,} events {each.settling:.2f} s, following them "
                f"{each.following:.2f} s, an evaluation {each.evaluation:.2f} s, "
                f"a bare grouping {each.grouping:.2f} s, {each.gigabytes:.2f} GB",
                flush=True,
            )
            if len(timings) == 1:
                with_none, with_many = measure_idle(Path(scratch))
                print(
                    f"Idle: {with_none:.1%} of a core, and {with_many:.1%} with {_IDLE_ROLLOUTS} rollouts", flush=True
                )
            elif len(timings) == 2:
                # The harm stays in the history, so it is added to a copy.
                copy = shutil.copytree(data_dir, Path(scratch) / "harmed", symlinks=True)
                events, sooner = pool.submit(follow_late_harm, copy).result()
                print(f"A late harm was rolled back after {events:,} events", flush=True)
    small, large, _ = timings
    targets = {
        "Memory, GB": (max(each.gigabytes for each in timings), MOST_GIGABYTES),
        "Settling, larger / smaller": (large.settling / small.settling, MOST_TIMES_THE_SMALLER),
        "Settling, seconds": (large.settling, MOST_SETTLING_SECONDS),
        "Evaluation / grouping": (large.evaluation / large.grouping, MOST_TIMES_THE_GROUPING),
        "Following / grouping": (large.following / large.grouping, MOST_PART_OF_THE_GROUPING),
        "Idle rollouts, share of a core": (with_many - with_none, MOST_IDLE_SHARE),
        "Late harms that all rows prove a round sooner": (sooner, 0),
    }
    for name, (found, most) in targets.items():
        print(f"{name}: {found:.2f}, at most {most}: {'met' if found <= most else 'MISSED'}")
    sys.exit(any(found > most for found, most in targets.values()))


if __name__ == "__main__":
    main()
