"""Times durable HTTP ingest of turns, beside bare inserts of the same rows into embedded ClickHouse.

The bare inserts go one after another into the same table, with no HTTP, checks, redaction or settling. The service has
its default settings, and its clock runs until every turn is settled. Exits 1 if a target is missed.
"""

import argparse
import asyncio
import statistics
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import islice
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import aiohttp
from msgspec import json

from benchmarks.contacts import with_contacts
from benchmarks.turn_sizes import available_sizes, real, turns_of
from canaryloop.clock import utc_now
from canaryloop.ingest.events.body import read_body
from canaryloop.ingest.redaction import passing_redactor
from canaryloop.settings import Settings
from canaryloop.simulation.releases import HARMFUL
from canaryloop.simulation.traffic import Traffic, json_lines
from canaryloop.store.opening import open_store, scratch_store
from tests.service.running import RunningService, running_service

# Bare inserts of one row are slow, and their rate is steady long before this.
_MOST_BARE_INSERTS = 1000


@dataclass(frozen=True)
class Work:
    turns_a_request: int
    requests: int
    callers: int
    least_times_bare: float
    turns: str = "simulated"


WORKS = (Work(1000, 500, 4, 0.3), Work(1000, 500, 4, 0.3, "real"), Work(1, 40_000, 64, 10))


def bodies_for(work: Work) -> list[bytes]:
    """Return the requests. Simulated turns are of the last hours, in which there are sure to be enough of them."""
    lines: Iterator[bytes]
    if work.turns == "real":
        lines = (json.encode(turn) + b"\n" for turn in turns_of(real()))
    else:
        release, now = replace(HARMFUL, sessions_per_hour=work.requests * work.turns_a_request / 12), utc_now()
        events = with_contacts(Traffic(release, 0, now - timedelta(hours=12)).until(now), Random(0))
        lines = json_lines(turns_of(events))
    return [b"".join(islice(lines, work.turns_a_request)) for _ in range(work.requests)]


def bare_rate(bodies: Sequence[bytes], work: Work) -> float:
    redactor = passing_redactor(Settings())
    inserts = [read_body(body, utc_now(), redactor=redactor).rows for body in bodies[:_MOST_BARE_INSERTS]]
    with scratch_store() as store, store.connection() as connection:
        started = time.perf_counter()
        for rows in inserts:
            connection.insert_json("events", rows)
        return len(inserts) * work.turns_a_request / (time.perf_counter() - started)


async def send(url: str, bodies: Iterator[bytes], work: Work) -> None:
    async def caller() -> None:
        for body in bodies:
            async with session.post("/v1/events", data=body) as reply:
                receipt = await reply.json()
            if receipt.get("accepted") != work.turns_a_request:
                sys.exit(f"A request was refused: {receipt}")

    async with aiohttp.ClientSession(url) as session:
        await asyncio.gather(*(caller() for _ in range(work.callers)))


def wait_until_settled(service: RunningService) -> None:
    """A report settles what is pending first. This one is refused after that, which spares the report's own time."""
    asked = {"agent": HARMFUL.agent, "control": HARMFUL.control.name, "canary": "none"}
    assert service.client.get("/v1/compare", params=asked, timeout=600).status_code == 404


def service_rates(bodies: Sequence[bytes], work: Work) -> tuple[float, float]:
    """Turns a second until the last is acknowledged, and until the last is settled."""
    turns = work.requests * work.turns_a_request
    with TemporaryDirectory(prefix="canaryloop-benchmark-") as folder:
        with running_service(Path(folder)) as service:
            started = time.perf_counter()
            asyncio.run(send(service.url, iter(bodies), work))
            acknowledged = time.perf_counter() - started
            wait_until_settled(service)
            settled = time.perf_counter() - started
            service.process.kill()
        with open_store(Settings(data_dir=service.data_dir)) as store, store.connection() as connection:
            if (found := connection.value("SELECT count() FROM turns FINAL")) != turns:
                sys.exit(f"{found:,} of the {turns:,} turns were settled.")
    return turns / acknowledged, turns / settled


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ingest", description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    runs, missed = parser.parse_args().runs, False
    sizes = available_sizes()
    for work in (work for work in WORKS if work.turns in sizes):
        bodies = bodies_for(work)
        rounds = [(bare_rate(bodies, work), *service_rates(bodies, work)) for _ in range(runs)]
        bare, acknowledged, settled = map(statistics.median, zip(*rounds, strict=True))
        met = settled >= work.least_times_bare * bare
        missed |= not met
        size = sum(map(len, bodies)) / work.requests / work.turns_a_request
        turns = f"{work.turns_a_request:,} {work.turns} turns of {size:.0f} bytes"
        print(f"{work.requests:,} requests of {turns}, {work.callers} callers")
        print(f"  Turns a second: {acknowledged:,.0f} acknowledged, {settled:,.0f} settled, {bare:,.0f} bare")
        print(f"  Settled / bare: {settled / bare:.2f}, at least {work.least_times_bare}: {'met' if met else 'MISSED'}")
    sys.exit(missed)


if __name__ == "__main__":
    main()
