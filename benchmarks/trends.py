"""Times a month's trends at a million and at ten million turns, and what keeping them costs ingest and settling.

All data is simulated. Exits 1 if a target is missed.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from datetime import timedelta
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import httpx2

from benchmarks.history import MONTH, RELEASE, START, fill_month
from canaryloop.analysis.sessions.settling.settle import settle
from canaryloop.analysis.trends.job import TrendKeeper
from canaryloop.ingest.events.batch import check_events
from canaryloop.settings import Settings
from canaryloop.simulation.traffic import Traffic
from canaryloop.store.events import insert_events
from canaryloop.store.opening import open_store
from tests.service.running import running_service

_SIZES = (1_000_000, 10_000_000)
_ROUNDS = 7
_MOST_SECONDS, _MOST_GROWTH, _MOST_SLOWING = 0.2, 2, 0.1
_MONTH = {"agent": RELEASE.agent, "since": START.isoformat(), "until": (START + MONTH).isoformat()}
_HOURLY = {"metric": "completion", "step": "1h"}
# What is asked, and whether the targets are about it.
_REQUESTS = {
    "completion by hour": ("/v1/trends", _HOURLY, True),
    "latency_p95 by hour": ("/v1/trends", {"metric": "latency_p95", "step": "1h"}, True),
    "latency_p95 by day": ("/v1/trends", {"metric": "latency_p95", "step": "1d"}, True),
    "spend": ("/v1/trends/spend", {}, True),
    "tools": ("/v1/trends/tools", {}, True),
    "the page, with every metric by hour": ("/trends", {}, False),
    "completion with `where`": ("/v1/trends", _HOURLY | {"where": f"scenario={RELEASE.topics[0].scenario}"}, False),
}
_AFTER_A_CHANGE = ("completion by hour", "latency_p95 by hour")
_BATCHES, _BATCH_EVENTS = 12, 10_000


def median_seconds(client: httpx2.Client, name: str, before: Callable[[], None] = lambda: None) -> float:
    path, query, _ = _REQUESTS[name]
    timings = []
    for _ in range(_ROUNDS):
        before()
        started = time.perf_counter()
        client.get(path, params=_MONTH | query, timeout=600).raise_for_status()
        timings.append(time.perf_counter() - started)
    return statistics.median(timings)


def change_a_day(client: httpx2.Client) -> None:
    """Add a turn to one day of the month, and have it settled by asking about another time."""
    turn = {"type": "turn", "agent": RELEASE.agent, "version": RELEASE.control.name, "session_id": uuid4().hex}
    client.post("/v1/events", json=turn | {"turn_id": "1", "time": (START + MONTH / 2).isoformat()}).raise_for_status()
    client.get("/v1/trends", params={"agent": RELEASE.agent, "until": START.isoformat()}).raise_for_status()


def time_requests(data_dir: Path, folder: Path) -> dict[str, float]:
    """Return each request's seconds, once the job has stored the month's days."""
    with open_store(settings := Settings(data_dir=data_dir)) as store:
        settle(store, settings)
        with store.connection() as connection:
            connection.execute("TRUNCATE TABLE trend_days")
            turns = connection.value("SELECT count() FROM turns")
        started = time.perf_counter()
        TrendKeeper(store, settings).catch_up()
        print(f"With {turns:,} turns, storing all days takes {time.perf_counter() - started:.1f} s", flush=True)
    folder.mkdir()
    (folder / "data").symlink_to(data_dir.resolve())
    with running_service(folder) as service:
        client = service.client
        found = {name: median_seconds(client, name) for name in _REQUESTS}
        for name in _AFTER_A_CHANGE:
            found[f"{name}, after a day has changed"] = median_seconds(client, name, lambda: change_a_day(client))
    return found


def ingest_seconds(data_dir: Path, *, with_trends: bool) -> float:
    """Return the processor time of storing and settling events, with the projections that trends need or without."""
    end = START + timedelta(days=1)
    traffic, seconds = Traffic(RELEASE, 0, START).until(end), 0.0
    with open_store(settings := Settings(data_dir=data_dir)) as store:
        with store.connection() as connection:
            for table in () if with_trends else ("turns", "sessions"):
                connection.execute(f"ALTER TABLE {table} DROP PROJECTION by_day")
        for _ in range(_BATCHES):
            rows = check_events(islice(traffic, _BATCH_EVENTS), end).rows
            started = time.process_time()
            insert_events(store, rows)
            settle(store, settings)
            seconds += time.process_time() - started
    return seconds


def report_ingest(scratch: Path) -> bool:
    """Print what trends cost ingest, and return whether that is too much. The two kinds of run take turns."""
    runs: dict[bool, list[float]] = {False: [], True: []}
    for number, with_trends in enumerate([False, True] * 3):
        runs[with_trends].append(ingest_seconds(scratch / f"ingest-{number}", with_trends=with_trends))
    without, with_them = map(statistics.median, runs.values())
    slowing = with_them / without - 1
    print(
        f"To store and settle {_BATCHES * _BATCH_EVENTS:,} events: {with_them:.1f} s of processor, and {without:.1f} s "
        f"without the projections. {slowing:+.1%}, at most {_MOST_SLOWING:.0%}: {_word(slowing > _MOST_SLOWING)}"
    )
    return slowing > _MOST_SLOWING


def report_requests(data_dirs: list[Path], scratch: Path) -> bool:
    """Print the requests' times in the smaller folder and in the larger, and return whether a target is missed."""
    smaller, larger = (time_requests(each, scratch / f"service-{number}") for number, each in enumerate(data_dirs))
    missed = False
    for name, first in smaller.items():
        second = larger[name]
        figures = f"{name}: {first * 1000:,.0f} ms and {second * 1000:,.0f} ms, {second / first:.1f} times as long"
        if name not in _REQUESTS or _REQUESTS[name][2]:
            too_slow = max(first, second) > _MOST_SECONDS or second > _MOST_GROWTH * first
            figures += f", at most {_MOST_SECONDS * 1000:.0f} ms and {_MOST_GROWTH} times: {_word(too_slow)}"
            missed |= too_slow
        print(figures, flush=True)
    return missed


def _word(missed: bool) -> str:
    return "MISSED" if missed else "met"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.trends", description=__doc__)
    parser.add_argument("--only", choices=["requests", "ingest"])
    parser.add_argument(
        "--data-dir",
        type=Path,
        action="append",
        metavar="DIR",
        help="a folder from `fill_month`, to which a few turns are added. Give the smaller, and then the larger",
    )
    given, missed = parser.parse_args(), False
    if given.data_dir and len(given.data_dir) != len(_SIZES):
        parser.error("give --data-dir twice, or not at all")
    with TemporaryDirectory(prefix="canaryloop-benchmark-") as scratch:
        if given.only != "ingest":
            data_dirs = given.data_dir or [Path(scratch, f"month-{size}") for size in _SIZES]
            for data_dir, size in () if given.data_dir else zip(data_dirs, _SIZES, strict=True):
                fill_month(data_dir, size)
            missed |= report_requests(data_dirs, Path(scratch))
        if given.only != "requests":
            missed |= report_ingest(Path(scratch))
    sys.exit(missed)


if __name__ == "__main__":
    main()
