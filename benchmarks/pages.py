"""Times the pages that grow with what is stored: the list of cases, the digest, and an item of a very long session.

All data is simulated. Exits 1 if a target is missed.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil

from benchmarks.review import fill, simulated_events
from canaryloop.clock import utc_now
from canaryloop.review.cases.models import make_case
from canaryloop.review.cases.repository import Cases
from canaryloop.review.cases.requests import Signed
from canaryloop.review.weeks import Week
from canaryloop.settings import Settings
from canaryloop.store.opening import open_store
from tests.service.running import running_service

_ROUNDS = 7


def fill_cases(data_dir: Path, count: int) -> None:
    """Store cases, of which a tenth are drafts."""
    cases = [
        make_case(
            {
                "case_id": f"case-{number}",
                "agent": "bi",
                "question": f"What were the sales of store {number} last month, against those of its region?",
                "scenario": f"scenario {number % 8}",
                "tags": [f"tag {number % 20}"],
                "expected": {"type": "keywords", "include": [str(number)]} if number % 10 else None,
            }
        )
        for number in range(count)
    ]
    with open_store(settings := Settings(data_dir=data_dir)) as store:
        Cases(store, settings).take_in(cases, Signed(by="benchmark"))


def fill_failures(data_dir: Path, count: int) -> None:
    """Store failing turns, all in the two weeks that last week's digest reads."""
    monday = Week.at(utc_now(), Settings().review_time_zone).start
    fill(data_dir, simulated_events(count, monday, days=14, flag_every=1))


def fill_session(data_dir: Path, count: int) -> None:
    """Store one session, whose hundredth turn has a thumbs-down."""
    start, session = utc_now() - timedelta(days=4), {"agent": "bi", "session_id": "shared"}

    def events() -> Iterator[dict[str, Any]]:
        for number in range(count):
            texts = {"question": f"Where is order {number}?", "answer": "It is on its way. " * 20}
            time = start + timedelta(seconds=number)
            yield session | texts | {"type": "turn", "version": "v1", "turn_id": str(number), "time": time}
        yield session | {"type": "feedback", "kind": "thumbs_down", "turn_id": "99", "time": start + timedelta(hours=1)}

    fill(data_dir, events())


# What is stored, how it is stored, its two sizes, the page, and the most seconds at the larger size.
WORKS: dict[str, tuple[Callable[[Path, int], None], tuple[int, int], str, float | None]] = {
    "cases": (fill_cases, (200, 20_000), "/cases", 0.2),
    "failing-turns": (fill_failures, (10_000, 1_000_000), "/digest?week=last", 1),
    "turns-of-a-session": (fill_session, (200, 200_000), "/review/next", None),
}


def measure(folder: Path, path: str) -> tuple[float, float]:
    """Return the median seconds of a request, and of the service's processor time during one."""
    timings = []
    with running_service(folder) as service:
        service.client.cookies.set("canaryloop_reviewer", "benchmark")
        process = psutil.Process(service.process.pid)
        for _ in range(_ROUNDS):
            started, used = time.perf_counter(), sum(process.cpu_times()[:2])
            service.client.get(path, timeout=600, follow_redirects=True).raise_for_status()
            timings.append((time.perf_counter() - started, sum(process.cpu_times()[:2]) - used))
    seconds, processor = map(statistics.median, zip(*timings, strict=True))
    return seconds, processor


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.pages", description=__doc__)
    parser.add_argument("--only", choices=WORKS)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the stores here, and reuse those already there")
    given, missed = parser.parse_args(), False
    with TemporaryDirectory(prefix="canaryloop-benchmark-") as scratch:
        for name in [given.only] if given.only else WORKS:
            store, sizes, path, most = WORKS[name]
            for size in sizes:
                if not (folder := Path(given.keep or scratch, f"{name}-{size}")).exists():
                    store(folder / "data", size)
                seconds, processor = measure(folder, path)
                figures = (
                    f"{path} with {size:,} {name.replace('-', ' ')}: {seconds:.2f} s ({processor:.2f} s of processor)"
                )
                if most and size == sizes[-1]:
                    missed |= seconds > most
                    figures += f", at most {most}: {'MISSED' if seconds > most else 'met'}"
                print(figures, flush=True)
    sys.exit(missed)


if __name__ == "__main__":
    main()
