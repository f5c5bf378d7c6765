"""Keeps a service under a steady simulated load, with a rollout open, scrapes, gates and a reviewer.

Memory and the count of ClickHouse's parts are level if the last quarter's median is little above the second quarter's.
Exits 1 if either is not, if memory passes its bound, if a request fails, or if an acknowledged event is missing.
"""

import argparse
import statistics
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import psutil

from benchmarks.contacts import with_contacts
from canaryloop.clock import utc_now
from canaryloop.settings import Settings
from canaryloop.simulation.releases import HARMFUL
from canaryloop.simulation.traffic import Traffic, json_lines
from canaryloop.store.opening import open_store
from tests.service.running import RunningService, running_service

MOST_GIGABYTES = 1.5
MOST_MEMORY_GROWTH = 1.1
MOST_PART_GROWTH = 1.25

_EVENTS_A_SESSION = 3.2


class Soak:
    def __init__(self, service: RunningService, events_a_second: float) -> None:
        self._service, self._client = service, service.client
        release = replace(HARMFUL, sessions_per_hour=3600 * events_a_second / _EVENTS_A_SESSION)
        self._traffic, self._random = Traffic(release, 0, utc_now()), Random(0)
        self.sent: Counter[str] = Counter()
        self.gigabytes: list[float] = []
        self.parts: list[int] = []
        self.reviews = 0
        versions = {"control": release.control.name, "canary": release.canary.name}
        self._client.post("/v1/rollouts", json={"name": "soak", "agent": release.agent} | versions).raise_for_status()

    def send(self) -> None:
        if events := list(with_contacts(self._traffic.until(utc_now()), self._random)):
            receipt = self._client.post("/v1/events", content=b"".join(json_lines(events))).raise_for_status().json()
            assert receipt["accepted"] == len(events), receipt
            self.sent.update(str(event["type"]) for event in events)

    def scrape(self) -> None:
        self._client.get("/metrics").raise_for_status()

    def ask_gate(self) -> None:
        self._client.get("/v1/rollouts/soak/gate").raise_for_status()

    def review(self) -> None:
        by = {"reviewer": "benchmark"}
        if item := self._client.post("/v1/review/next", json=by).raise_for_status().json()["item"]:
            self._client.get(f"/v1/review/items/{item['id']}").raise_for_status()
            decision = {"decision": "dismissed" if self.reviews % 2 else "confirmed"}
            self._client.post(f"/v1/review/items/{item['id']}/reviews", json=by | decision).raise_for_status()
            self.reviews += 1

    def watch(self) -> None:
        self.gigabytes.append(psutil.Process(self._service.process.pid).memory_info().rss / 1e9)
        self.parts.append(sum(1 for _ in self._service.data_dir.glob("*/store/*/*/all_*")))

    def run(self, seconds: float) -> dict[str, list[float]]:
        """The seconds that each call took, by its kind."""
        paces = {self.send: 0.1, self.scrape: 15, self.ask_gate: 5, self.review: 15, self.watch: 1}
        ended = threading.Event()

        def repeat(call: Callable[[], None]) -> list[float]:
            took = [0.0]
            try:
                while not ended.wait(max(0, paces[call] - took[-1])):
                    started = time.perf_counter()
                    call()
                    took.append(time.perf_counter() - started)
            finally:
                ended.set()
            return took[1:]

        with ThreadPoolExecutor(len(paces)) as pool:
            results = pool.map(repeat, paces)
            ended.wait(seconds)
            ended.set()
            return {call.__name__: took for call, took in zip(paces, results, strict=True)}


def quarters(samples: list[float] | list[int]) -> list[float]:
    size = len(samples) // 4
    return [statistics.median(samples[start * size : (start + 1) * size]) for start in range(4)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--rate", type=float, default=1000, help="events a second")
    given = parser.parse_args()
    with TemporaryDirectory(prefix="canaryloop-benchmark-") as folder:
        # With the usual half hour, no session would mature, and the verdict and the queue would have nothing to do.
        with running_service(Path(folder), maturity_minutes=1) as service:
            soak = Soak(service, given.rate)
            try:
                timings = soak.run(60 * given.minutes)
            except Exception as error:
                error.add_note(f"The service's exit code: {service.process.poll()}\n{service.log.read_text()}")
                raise
            asked = {"control": HARMFUL.control.name, "canary": HARMFUL.canary.name}
            arms = service.client.get("/v1/compare", params=asked).raise_for_status().json()["arms"]
        with open_store(Settings(data_dir=service.data_dir)) as store, store.connection() as connection:
            stored = dict(connection.rows("SELECT type, count() FROM events FINAL GROUP BY type"))
    memory, parts = quarters(soak.gigabytes), quarters(soak.parts)
    print(f"{soak.sent.total():,} events in {given.minutes:g} minutes, {soak.reviews} reviews")
    print(f"GB, by quarter: {', '.join(f'{each:.2f}' for each in memory)}; at most {max(soak.gigabytes):.2f}")
    print(f"Memory, the last quarter over the second: {memory[3] / memory[1]:.3f}")
    print(f"Parts on disk, by quarter: {', '.join(f'{each:.0f}' for each in parts)}; at most {max(soak.parts)}")
    for name, took in timings.items():
        print(f"{name}: median {1000 * statistics.median(took):,.0f} ms, longest {1000 * max(took):,.0f} ms")
    targets = {
        "Memory level": memory[3] <= MOST_MEMORY_GROWTH * memory[1],
        f"Memory under {MOST_GIGABYTES} GB": max(soak.gigabytes) < MOST_GIGABYTES,
        "Parts level": 0 < parts[3] <= MOST_PART_GROWTH * parts[1],
        "Nothing lost": stored == soak.sent and sum(arm["turns"] for arm in arms.values()) == soak.sent["turn"],
    }
    for name, met in targets.items():
        print(f"{name}: {'met' if met else 'MISSED'}")
    sys.exit(not all(targets.values()))


if __name__ == "__main__":
    main()
