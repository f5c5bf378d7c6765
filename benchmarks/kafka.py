"""Times simulated events from HTTP, through Kafka and a worker, to settled sessions.

It reports the rate and each process's processor time, and has no target. Everything shares this machine, and
ClickHouse is the tests' own unless TEST_CLICKHOUSE_URL names a server.
"""

import argparse
import os
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import psutil

from benchmarks.compare import events_file
from canaryloop.analysis.sessions.backlog import EVENT_BATCHES
from canaryloop.store.database import Store
from canaryloop.store.opening import open_store
from tests import backends
from tests.clickhouse_server import running_clickhouse
from tests.kafka.broker import running_broker
from tests.kafka.cluster import Cluster, Load
from tests.service.running import RunningService, wait_until
from tests.service.traffic import lines, turn, turns_in
from tests.support import empty

_EVENTS_A_REQUEST = 1000
_CALLERS = 4


@dataclass(frozen=True)
class Round:
    accepted: float
    stored: float
    settled: float
    cpu: dict[str, float]
    kafka_bytes: int


def cpu_seconds(processes: dict[str, int]) -> dict[str, float]:
    return {name: sum(psutil.Process(pid).cpu_times()[:2]) for name, pid in processes.items()}


def is_settled(store: Store) -> bool:
    with store.connection() as connection:
        return not EVENT_BATCHES.pending(connection).rows


def time_round(cluster: Cluster, bodies: Sequence[bytes], servers: dict[str, int]) -> Round:
    """A round counts only if every turn is in the settled tables."""
    front_end, worker = cluster.front_end(), cluster.worker()
    wait_until(lambda: front_end.client.get("/readyz").is_success)
    processes = {"front end": front_end.process.pid, "worker": worker.process.pid} | servers
    with open_store(cluster.settings) as store:
        before, started = cpu_seconds(processes), time.perf_counter()
        with Load(bodies, front_end.url, callers=_CALLERS):
            pass
        accepted = time.perf_counter() - started
        cluster.wait_until_stored(600)
        stored = time.perf_counter() - started
        wait_until(lambda: is_settled(store), 600, every=0.2)
        settled = time.perf_counter() - started
        cpu = {name: seconds - before[name] for name, seconds in cpu_seconds(processes).items()}
    turns = sum(body.count(b'"type":"turn"') for body in bodies)
    if (found := cluster.rows("SELECT count() FROM turns FINAL")[0][0]) != turns:
        sys.exit(f"{found:,} of the {turns:,} turns were settled.")
    front_end.stop()
    worker.stop()
    size = sum(file.stat().st_size for file in cluster.broker.folder.glob(f"data/{cluster.topic}-*/*.log"))
    return Round(accepted, stored, settled, cpu, size)


def time_to_report(front_end: RunningService, number: int) -> float:
    """From the acknowledgement of two turns of a small agent to the report that counts them."""
    events = [turn(2 * number + each, "probe") for each in (0, 1)]
    front_end.client.post("/v1/events", content=lines(events)).raise_for_status()
    started, asked = time.perf_counter(), {"agent": "probe", "control": "a", "canary": "b"}
    while True:
        reply = front_end.client.get("/v1/compare", params=asked)
        if reply.is_success and turns_in(reply.json()) == 2 * (number + 1):
            return time.perf_counter() - started


def time_reports(cluster: Cluster, bodies: Sequence[bytes], rate: float) -> tuple[list[float], float]:
    """The probes' seconds under a steady load, and the rate that the load reached."""
    front_end, _ = cluster.front_end(), cluster.worker()
    wait_until(lambda: front_end.client.get("/readyz").is_success)
    waits, numbers, started = [], count(), time.perf_counter()
    with Load(bodies, front_end.url, every=_EVENTS_A_REQUEST / rate, callers=16) as load:
        while load.under_way:
            waits.append(time_to_report(front_end, next(numbers)))
    return waits, load.acknowledged / (load.ended - started)


def print_results(events: int, size: int, rounds: Sequence[Round], waits: list[float], reached: float) -> None:
    def median(figure: Callable[[Round], float]) -> float:
        return statistics.median(map(figure, rounds))

    print(f"{events:,} simulated events of {size / events:.0f} bytes, {os.cpu_count()} cores, {len(rounds)} round(s)\n")
    for label, seconds in (
        ("HTTP to acknowledged", median(lambda each: each.accepted)),
        ("HTTP to stored", median(lambda each: each.stored)),
        ("HTTP to settled", median(lambda each: each.settled)),
    ):
        print(f"{label:<28}{seconds:7.1f} s{events / seconds:10,.0f} events/s")
    for name in rounds[0].cpu:
        print(f"{'CPU of ' + name:<28}{median(lambda each, name=name: each.cpu[name]) / events * 1e6:7.1f} µs an event")
    print(f"{'On disk in Kafka':<28}{median(lambda each: each.kafka_bytes) / events:7.0f} bytes an event")
    print(
        f"\nAcknowledgement to report at {reached:,.0f} events/s: median {statistics.median(waits):.1f} s, "
        f"longest {max(waits):.1f} s, of {len(waits)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.kafka", description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the file of events here, and reuse it")
    arguments = parser.parse_args()
    with TemporaryDirectory(prefix="canaryloop-benchmark-") as scratch, backends.leftovers as stack:
        folder = Path(scratch)
        (arguments.keep or folder).mkdir(parents=True, exist_ok=True)
        events = events_file(arguments.keep or folder, arguments.events).read_bytes().splitlines(keepends=True)
        bodies = [b"".join(events[at : at + _EVENTS_A_REQUEST]) for at in range(0, len(events), _EVENTS_A_REQUEST)]
        broker = stack.enter_context(running_broker(folder / "kafka"))
        servers = {"Kafka": broker.process.pid}
        if not backends.SERVER:
            clickhouse = stack.enter_context(running_clickhouse(folder / "clickhouse"))
            servers["ClickHouse"] = clickhouse.process.pid

        def new_url() -> str:
            return backends.database_url(uuid4()) if backends.SERVER else clickhouse.url(f"test_{uuid4().hex}")

        rounds = []
        for number in range(arguments.runs):
            with Cluster(folder / f"round-{number}", broker, new_url()) as cluster:
                rounds.append(time_round(cluster, bodies, servers))
                # The next round must not pay for this one's merges.
                empty(cluster.store)
        with Cluster(folder / "reports", broker, new_url()) as cluster:
            half = arguments.events / statistics.median(each.settled for each in rounds) / 2
            waits, reached = time_reports(cluster, bodies, half)
    print_results(arguments.events, sum(map(len, bodies)), rounds, waits, reached)


if __name__ == "__main__":
    main()
