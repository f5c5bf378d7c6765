"""Times finding sessions in a month of one million simulated turns, and in one of ten million.

It also times the copy of the text that settling makes for searches, and measures the memory of a whole export.
Exits 1 if a target is missed.
"""

import argparse
import statistics
import sys
import threading
import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from benchmarks.history import RELEASE, START, fill_month
from canaryloop.analysis.sessions.export import export_sessions
from canaryloop.analysis.sessions.listing import list_sessions
from canaryloop.analysis.sessions.lookup import read_session
from canaryloop.analysis.sessions.session_filter import SessionFilter
from canaryloop.analysis.sessions.settling import settle as settling
from canaryloop.analysis.sessions.settling.texts import copy_texts
from canaryloop.ingest.events.batch import check_events
from canaryloop.settings import Settings
from canaryloop.simulation.traffic import Traffic
from canaryloop.store.database import Store
from canaryloop.store.events import insert_events
from canaryloop.store.opening import open_store

_WEEK = {"since": START + timedelta(days=7), "until": START + timedelta(days=14)}
_LOOKUPS = ("a session by id", "a user's sessions")
_LOOKUP_MS, _MOST_GROWTH, _SEARCH_MS, _MOST_SLOWING = 200, 2, 1000, 0.1
_SETTLED_EVENTS, _BATCH = 300_000, 20_000


def time_queries(store: Store, settings: Settings, rounds: int) -> dict[str, tuple[float, float]]:
    """Return each query's median milliseconds, on the clock and of processor time. Each round asks for other ids."""

    def page(**fields: Any) -> list[Any]:
        with store.connection() as connection:
            return list_sessions(connection, settings, RELEASE.agent, SessionFilter(**fields)).sessions

    rows = [row for row in page(**_WEEK) if row.user_id][:rounds]
    queries: dict[str, Callable[[Any], object]] = {
        _LOOKUPS[0]: lambda row: read_session(store, row.session_id, RELEASE.agent),
        _LOOKUPS[1]: lambda row: page(user_id=row.user_id),
        "a user around a time": lambda row: page(user_id=row.user_id, around=row.started_at),
        "the newest page": lambda _: page(),
        "a week's dearest": lambda _: page(sort="cost", **_WEEK),
        "search: common text": lambda _: page(q="销售额", **_WEEK),
        "search: rare text": lambda _: page(q="Store 622 in NANJING", **_WEEK),
        "search: absent text": lambda _: page(q="斑马 zebra", **_WEEK),
    }
    medians = {}
    for name, query in queries.items():
        query(rows[0])
        clock, processor = zip(*(_timed(partial(query, row)) for row in rows), strict=True)
        medians[name] = 1000 * statistics.median(clock), 1000 * statistics.median(processor)
    return medians


def measure_export(store: Store, settings: Settings) -> str:
    """Export the whole month as Parquet, and say how long it took and how far the process grew."""
    sizes, done = [_resident_mib()], threading.Event()

    def watch() -> None:
        while not done.wait(0.05):
            sizes.append(_resident_mib())

    threading.Thread(target=watch, daemon=True).start()
    started = time.perf_counter()
    written = sum(map(len, export_sessions(store, settings, RELEASE.agent, SessionFilter(sort="cost"), "parquet")))
    done.set()
    return f"{written / 2**20:,.0f} MiB in {time.perf_counter() - started:.0f} s, with {max(sizes) - sizes[0]:,.0f} MiB"


def share_of_settling(data_dir: Path) -> float:
    """Return how much longer settling takes with the copy of the text. Storing events does not involve the copy."""
    settings, copying, whole = Settings(data_dir=data_dir), [], 0.0
    end = START + timedelta(days=1)
    traffic = islice(Traffic(RELEASE, 0, START).until(end), _SETTLED_EVENTS)

    def timed_copy(*arguments: Any) -> None:
        copying.append(_timed(partial(copy_texts, *arguments))[0])

    with open_store(settings) as store, patch.object(settling, "copy_texts", timed_copy):
        while rows := check_events(islice(traffic, _BATCH), end).rows:
            insert_events(store, rows)
            whole += _timed(partial(settling.settle, store, settings))[0]
    return sum(copying) / (whole - sum(copying))


def _timed(work: Callable[[], object]) -> tuple[float, float]:
    clock, processor = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - clock, time.process_time() - processor


def _resident_mib() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) / 256


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sessions", description=__doc__)
    parser.add_argument("--data-dir", type=Path, action="append", help="A ready folder. Give the smaller one first.")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--no-export", action="store_true")
    options, results = parser.parse_args(), []
    with TemporaryDirectory(prefix="canaryloop-benchmark-") as scratch:
        built = {} if options.data_dir else {Path(scratch, str(turns)): turns for turns in (10**6, 10**7)}
        for folder, turns in built.items():
            fill_month(folder, turns)
        for folder in options.data_dir or built:
            with open_store(settings := Settings(data_dir=folder)) as store:
                with store.connection() as connection:
                    print(f"{connection.value('SELECT count() FROM texts'):,} turns")
                results.append(time_queries(store, settings, options.rounds))
                for name, (clock, processor) in results[-1].items():
                    print(f"  {name}: {clock:,.0f} ms ({processor:,.0f} ms of processor time)", flush=True)
                if not options.no_export:
                    print(f"  the month's export: {measure_export(store, settings)} more memory", flush=True)
        slowing = share_of_settling(Path(scratch, "settling"))
    smaller, larger = ({name: clock for name, (clock, _) in each.items()} for each in (results[0], results[-1]))
    targets = {
        f"A lookup within {_LOOKUP_MS} ms": all(larger[name] <= _LOOKUP_MS for name in _LOOKUPS),
        "At most twice as long in the larger store": all(larger[n] <= _MOST_GROWTH * smaller[n] for n in _LOOKUPS),
        f"A search within {_SEARCH_MS} ms": all(ms <= _SEARCH_MS for n, ms in larger.items() if n.startswith("search")),
        f"Settling slower by a tenth at most ({slowing:.1%})": slowing <= _MOST_SLOWING,
    }
    for target, met in targets.items():
        print(f"{target}: {'met' if met else 'MISSED'}")
    sys.exit(not all(targets.values()))


if __name__ == "__main__":
    main()
