"""Times a scrape of /metrics with a million simulated events stored, and with a tenth of that.

The events span the same last six days, with a rollout open on them. Exits 1 if the larger store's scrape is slower by
more than the smaller one's own rounds differ.
"""

import argparse
import statistics
import sys
import time
from dataclasses import replace
from datetime import timedelta
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from canaryloop.analysis.rollouts.models import RolloutRequest
from canaryloop.analysis.rollouts.service import Rollouts
from canaryloop.analysis.sessions.settling.settle import settle
from canaryloop.clock import utc_now
from canaryloop.ingest.events.batch import check_events
from canaryloop.review.queue.job import QueueFiller
from canaryloop.review.service import ReviewService
from canaryloop.settings import Settings
from canaryloop.simulation.releases import HARMFUL
from canaryloop.simulation.traffic import Traffic
from canaryloop.store.events import insert_events
from canaryloop.store.opening import open_store
from tests.service.running import running_service, wait_until

_SPAN = timedelta(days=6)
_EVENTS_A_SESSION = 3.2
_ROUNDS, _SCRAPES = 3, 40


def fill(data_dir: Path, events: int) -> int:
    """Returns how many events there came to be."""
    settings, now, stored = Settings(data_dir=data_dir), utc_now(), 0
    release = replace(HARMFUL, sessions_per_hour=events / _EVENTS_A_SESSION / (_SPAN / timedelta(hours=1)))
    traffic = Traffic(release, 0, now - _SPAN).until(now)
    with open_store(settings) as store:
        while (batch := check_events(islice(traffic, 100_000), now)).rows:
            insert_events(store, batch.rows)
            stored += batch.accepted.total()
        settle(store, settings)
        QueueFiller(ReviewService(store, settings)).fill()
        versions = {"control": release.control.name, "canary": release.canary.name, "started_at": now - _SPAN}
        Rollouts(store, settings).start(RolloutRequest(name="bench", agent=release.agent, **versions))
    return stored


def time_scrapes(folder: Path) -> tuple[float, int]:
    """The median milliseconds while the service's own jobs run, and the number of series."""
    with running_service(folder) as service:

        def scrape() -> str:
            return service.client.get("/metrics").raise_for_status().text

        wait_until(lambda: "_version_ratio{" in (text := scrape()) and "_rollout_interval{" in text, 120, every=0.5)
        times = []
        for _ in range(_SCRAPES):
            time.sleep(0.25)
            started = time.perf_counter()
            text = scrape()
            times.append(1000 * (time.perf_counter() - started))
    return statistics.median(times), sum(not line.startswith("#") for line in text.splitlines())


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scrape", description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    events = parser.parse_args().events
    with TemporaryDirectory(prefix="canaryloop-benchmark-") as scratch:
        folders = {Path(scratch, str(size)): size for size in (events // 10, events)}
        counts = [fill(folder / "data", size) for folder, size in folders.items()]
        # Taken in turns, so that a slow spell of the machine falls on both alike.
        rounds = [[time_scrapes(folder) for folder in folders] for _ in range(_ROUNDS)]
    smaller, larger = ([milliseconds for milliseconds, _ in each] for each in zip(*rounds, strict=True))
    for count, medians, (_, series) in zip(counts, (smaller, larger), rounds[-1], strict=True):
        print(f"{count:,} events, {series} series: {', '.join(f'{each:.1f}' for each in medians)} ms")
    growth, noise = statistics.median(larger) - statistics.median(smaller), max(smaller) - min(smaller)
    print(f"Longer by {growth:+.1f} ms, with noise of {noise:.1f} ms: {'met' if growth <= noise else 'MISSED'}")
    sys.exit(growth > noise)


if __name__ == "__main__":
    main()
