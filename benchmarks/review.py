"""Times the review's pages with a million simulated sessions stored, and with a tenth of that.

A tenth of the sessions are flagged. Exits 1 if a target is missed. A decision and the digest have none.
"""

import argparse
import html
import random
import re
import statistics
import sys
import time
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx2

from canaryloop.analysis.sessions.settling.settle import settle
from canaryloop.clock import utc_now
from canaryloop.ingest.events.batch import check_events
from canaryloop.review.queue.job import QueueFiller
from canaryloop.review.service import ReviewService
from canaryloop.settings import Settings
from canaryloop.store.events import insert_events
from canaryloop.store.opening import open_store
from tests.service.running import running_service

MOST_TIMES_THE_SMALLER = 2
MOST_MILLISECONDS = 200
_WITH_TARGET = ("queue page", "next item")
_ROUNDS = 30
_READING_SECONDS = 0.2
_HIDDEN_FIELD = re.compile(r'type="hidden" name="(\w+)" value="([^"]*)"')
_QUESTIONS = ("What were the sales of store {} last month?", "{} 号门店上个月的退款是多少？", "Where is order {}?")
_EVIDENCE = (("feedback", "thumbs_down"), ("feedback", "correction"), ("signal", "handoff"), ("signal", "reask"))


def simulated_events(sessions: int, now: datetime, days: int = 30, flag_every: int = 10) -> Iterator[dict[str, Any]]:
    """Yield sessions of one turn. Half of the questions recur, with a heavy tail, and the rest are asked once."""
    draw = random.Random(0)
    for number in range(sessions):
        common = {
            "agent": "bi",
            "session_id": f"{draw.getrandbits(64):016x}",
            "turn_id": "1",
            "time": now - timedelta(hours=1, days=days * (1 - number / sessions)),
        }
        subject = int(draw.paretovariate(0.5)) if draw.random() < 0.5 else 10**6 + number
        yield common | {
            "type": "turn",
            "version": "v2" if number > sessions * 0.8 and draw.random() < 0.2 else "v1",
            "user_id": f"u{draw.randrange(sessions // 4)}",
            "question": _QUESTIONS[subject % 3].format(subject),
            "answer": f"It is {draw.randrange(10**6)}.",
            "scenario": f"scenario {subject % 8}",
            "tools": [{"name": "query", "args": {"subject": subject}, "result": draw.randrange(10**6)}],
        }
        if number % flag_every == 0:
            yield common | dict(zip(("type", "kind"), draw.choice(_EVIDENCE), strict=True)) | {"text": "It is not."}


def fill(data_dir: Path, events: Iterator[dict[str, Any]]) -> float:
    """Returns the seconds that filling the queue took, grouping included."""
    settings, now = Settings(data_dir=data_dir), utc_now()
    with open_store(settings) as store:
        while rows := check_events(islice(events, 50_000), now).rows:
            insert_events(store, rows)
        settle(store, settings)
        started = time.perf_counter()
        QueueFiller(ReviewService(store, settings)).fill()
        return time.perf_counter() - started


def measure(folder: Path, sessions: int) -> dict[str, float]:
    """Medians, through HTTP, while the service's own jobs run. Each round decides its item, as a reviewer would."""
    timings: dict[str, list[float]] = {name: [] for name in (*_WITH_TARGET, "decision", "digest")}

    def timed(name: str, path: str, form: dict[str, str] | None = None) -> httpx2.Response:
        started = time.perf_counter()
        # A decision leads on to the next item, which is timed by itself.
        reply = service.client.request("POST" if form else "GET", path, data=form, follow_redirects=not form)
        timings[name].append(1000 * (time.perf_counter() - started))
        return reply if reply.status_code == httpx2.codes.SEE_OTHER else reply.raise_for_status()

    if not (folder / "data").exists():
        seconds = fill(folder / "data", simulated_events(sessions, utc_now()))
        print(f"Queued {sessions // 10:,} flagged sessions in {seconds:.1f} s")
    with running_service(folder) as service:
        service.client.cookies.set("canaryloop_reviewer", "benchmark")
        items = service.client.get("/v1/review/items", params={"limit": 1}).json()["total"]
        for number in range(_ROUNDS):
            time.sleep(_READING_SECONDS)
            timed("queue page", "/review")
            page = timed("next item", "/review/next")
            hidden = {name: html.unescape(value) for name, value in _HIDDEN_FIELD.findall(page.text)}
            timed("decision", page.url.path, hidden | {"decision": "dismissed" if number % 2 else "confirmed"})
        for _ in range(_ROUNDS):
            timed("digest", "/digest?week=last")
    print(f"{sessions:,} sessions, {sessions // 10:,} flagged, {items:,} items")
    return {name: statistics.median(each) for name, each in timings.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=1_000_000)
    parser.add_argument(
        "--keep", type=Path, help="A folder in which to keep the filled stores, and to reuse them from."
    )
    given = parser.parse_args()
    with TemporaryDirectory(prefix="canaryloop-benchmark-") as scratch:
        sizes = (given.sessions // 10, given.sessions)
        smaller, larger = (measure(Path(given.keep or scratch, f"review-{size}"), size) for size in sizes)
    missed = False
    for name, took in larger.items():
        figures = f"{smaller[name]:.0f} ms, then {took:.0f} ms, {took / smaller[name]:.2f} times"
        if name in _WITH_TARGET:
            met = took <= min(MOST_MILLISECONDS, MOST_TIMES_THE_SMALLER * smaller[name])
            missed |= not met
            figures += ": met" if met else ": MISSED"
        print(f"{name}: {figures}")
    sys.exit(missed)


if __name__ == "__main__":
    main()
