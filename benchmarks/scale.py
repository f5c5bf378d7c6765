"""Times settling and a rollout's evaluation with ten million simulated turns stored, and with a tenth of that.

The rollout covers every stored turn, and has the default metrics and segments. Exits 1 if a target is missed.
"""

import argparse
import resource
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from benchmarks.history import START, stored_history
from canaryloop.analysis.rollouts.evaluator import Evaluator
from canaryloop.analysis.rollouts.models import RolloutRequest
from canaryloop.analysis.rollouts.service import Rollouts
from canaryloop.analysis.sessions.settling.settle import settle
from canaryloop.clock import utc_now
from canaryloop.ingest.events.batch import check_events
from canaryloop.settings import Settings
from canaryloop.simulation.releases import HARMFUL
from canaryloop.simulation.traffic import Traffic
from canaryloop.store.database import Store
from canaryloop.store.events import insert_events
from canaryloop.store.opening import open_store
from tests.service.running import wait_until

MOST_TIMES_THE_SMALLER = 4
MOST_SETTLING_SECONDS = 1.25
MOST_TIMES_THE_GROUPING = 3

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
"""


@dataclass(frozen=True)
class Timings:
    turns: int
    settling: float
    evaluation: float
    grouping: float


def seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def time_settling(store: Store, settings: Settings) -> float:
    """The events are of new sessions, whose ids fall all over those of the stored ones."""
    with store.connection() as connection:
        latest = connection.value("SELECT max(time) FROM turns")
    salt, ids = uuid4().hex, ("session_id", "turn_id", "user_id")
    events = [
        event | {name: f"{hash(salt + str(event[name])) % 2**64:016x}" for name in ids if name in event}
        for event in islice(Traffic(HARMFUL, 1, latest).until(utc_now()), _NEW_EVENTS)
    ]
    batch = check_events(events, utc_now())
    assert batch.accepted.total() == _NEW_EVENTS
    insert_events(store, batch.rows)
    return seconds_of(lambda: settle(store, settings))


def time_evaluation(rollouts: Rollouts, turns: int) -> float:
    """A new evaluator remembers nothing, and finds the rollout due."""
    seconds = seconds_of(Evaluator(rollouts, lambda: None).evaluate_due)
    arms = rollouts.report("bench").arms
    assert arms.control.turns + arms.canary.turns == turns
    return seconds


def measure(data_dir: Path, runs: int) -> Timings:
    settings = Settings(data_dir=data_dir)
    with open_store(settings) as store, store.connection() as connection:
        wait_until(lambda: not connection.rows("SELECT 1 FROM system.merges"), 600, every=1)
        settling = [time_settling(store, settings) for _ in range(3 * runs)]
        turns = connection.value("SELECT count() FROM turns FINAL")
        rollouts = Rollouts(store, settings)
        versions = {"control": HARMFUL.control.name, "canary": HARMFUL.canary.name}
        rollouts.start(RolloutRequest(name="bench", agent=HARMFUL.agent, started_at=START, **versions))
        rounds = [
            (time_evaluation(rollouts, turns), seconds_of(lambda: connection.value(_GROUPING, agent=HARMFUL.agent)))
            for _ in range(runs)
        ]
    return Timings(turns, statistics.median(settling), *map(statistics.median, zip(*rounds, strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("--turns", type=int, default=10_000_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the filled stores here, and reuse them")
    given = parser.parse_args()
    with TemporaryDirectory(prefix="canaryloop-benchmark-") as scratch:
        folders = [stored_history(given.keep or Path(scratch), turns) for turns in (given.turns // 10, given.turns)]
        smaller, larger = (measure(folder, given.runs) for folder in folders)
    for each in (smaller, larger):
        print(
            f"{each.turns:,} turns: settling {_NEW_EVENTS:,} events {each.settling:.2f} s, "
            f"an evaluation {each.evaluation:.2f} s, a bare grouping {each.grouping:.2f} s"
        )
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.1f} GB")
    targets = {
        "Settling, larger / smaller": (larger.settling / smaller.settling, MOST_TIMES_THE_SMALLER),
        "Settling, seconds": (larger.settling, MOST_SETTLING_SECONDS),
        "Evaluation / grouping": (larger.evaluation / larger.grouping, MOST_TIMES_THE_GROUPING),
    }
    for name, (found, most) in targets.items():
        print(f"{name}: {found:.2f}, at most {most}: {'met' if found <= most else 'MISSED'}")
    sys.exit(any(found > most for found, most in targets.values()))


if __name__ == "__main__":
    main()
