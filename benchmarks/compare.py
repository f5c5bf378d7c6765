"""Times `canaryloop compare` on simulated events, beside the time that embedded ClickHouse alone takes to load them.

Exits 1 if a target is missed. The targets are set for a million events, and are not judged at another size.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory, TemporaryFile
from threading import Event, Thread

import psutil

from benchmarks.contacts import with_contacts
from canaryloop.simulation.releases import HARMFUL
from canaryloop.simulation.traffic import Traffic, json_lines

TARGET_EVENTS = 1_000_000
MOST_TIMES_THE_LOAD = 8
MOST_TIMES_THE_SMALLER_FILE = 12
MOST_GIGABYTES = 1.5

_SAMPLE_SECONDS = 0.05
_NEVER = datetime.max.replace(tzinfo=UTC)
_COMPARE = (Path(sys.executable).with_name("canaryloop"), "compare", "--json")
_VERSIONS = ("--control", HARMFUL.control.name, "--canary", HARMFUL.canary.name)


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_bytes: int
    output: str


def events_file(folder: Path, events: int) -> Path:
    """Write a file of that many simulated events, unless the folder has it already."""
    path = folder / f"events-{events}.jsonl"
    if not path.exists():
        print(f"Writing {path}", file=sys.stderr)
        traffic = Traffic(HARMFUL, seed=0, start=datetime(2026, 9, 1, tzinfo=UTC))
        unfinished = path.with_suffix(".part")
        with unfinished.open("wb") as file:
            file.writelines(json_lines(with_contacts(islice(traffic.until(_NEVER), events), Random(0))))
        unfinished.replace(path)
    return path


def measure(*command: str | Path) -> Run:
    """Run a process from start to exit. Memory is the largest sampled sum of its own and its descendants' RSS."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("CANARYLOOP_")}
    samples = [0]
    ended = Event()

    def sample(root: psutil.Process) -> None:
        while not ended.wait(_SAMPLE_SECONDS):
            with suppress(psutil.NoSuchProcess):
                samples.append(sum(member.memory_info().rss for member in (root, *root.children(recursive=True))))

    with TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = psutil.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True, env=environment)
        Thread(target=sample, args=(process,), daemon=True).start()
        output, _ = process.communicate()
        seconds = time.perf_counter() - started
        ended.set()
        if process.returncode:
            errors.seek(0)
            sys.exit(f"{' '.join(map(str, command))} failed:\n{errors.read()}")
    return Run(seconds, max(samples), output)


def run_compare(path: Path) -> Run:
    """A run counts only if its report holds every turn of the file."""
    run = measure(*_COMPARE, path, *_VERSIONS)
    counted = sum(arm["turns"] for arm in json.loads(run.output)["arms"].values())
    with path.open("rb") as file:
        turns = sum(b'"type":"turn"' in line for line in file)
    if counted != turns:
        sys.exit(f"compare counted {counted:,} of the {turns:,} turns in {path}.")
    return run


def run_load(path: Path, events: int) -> Run:
    run = measure(sys.executable, Path(__file__).with_name("load_alone.py"), path)
    if (rows := json.loads(run.output)["rows"]) != events:
        sys.exit(f"ClickHouse loaded {rows:,} of the {events:,} events in {path}.")
    return run


def print_results(events: int, smaller: Sequence[Run], larger: Sequence[Run], loads: Sequence[Run]) -> bool:
    """Print the figures, and tell whether they miss a target."""

    def seconds(runs: Sequence[Run]) -> float:
        return statistics.median(run.seconds for run in runs)

    def gigabytes(runs: Sequence[Run]) -> float:
        return max(run.peak_bytes for run in runs) / 1e9

    statement = statistics.median(json.loads(run.output)["seconds"] for run in loads)
    print(f"Simulated events on {os.cpu_count()} cores. Median time and highest memory of {len(loads)} run(s).\n")
    for label, runs in (
        (f"compare, {events // 10:,} events", smaller),
        (f"compare, {events:,} events", larger),
        ("ClickHouse alone, whole process", loads),
    ):
        print(f"{label:<40}{seconds(runs):8.2f} s{gigabytes(runs):8.2f} GB")
    print(f"{'ClickHouse alone, load statement':<40}{statement:8.2f} s\n")

    missed = False
    for label, value, most in (
        ("compare / ClickHouse's whole process", seconds(larger) / seconds(loads), MOST_TIMES_THE_LOAD),
        ("compare / ClickHouse's load statement", seconds(larger) / statement, MOST_TIMES_THE_LOAD),
        ("compare / compare on a tenth", seconds(larger) / seconds(smaller), MOST_TIMES_THE_SMALLER_FILE),
        ("compare's peak memory, GB", gigabytes(larger), MOST_GIGABYTES),
    ):
        result = "not judged at this size" if events != TARGET_EVENTS else "met" if value <= most else "MISSED"
        missed |= result == "MISSED"
        print(f"{label:<40}{value:8.2f}   at most {most}: {result}")
    return missed


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compare", description=__doc__)
    parser.add_argument("--events", type=int, default=TARGET_EVENTS, help="in the larger file; the other has a tenth")
    parser.add_argument("--runs", type=int, default=3, help="how often each process is timed")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the files here, and reuse those already there")
    arguments = parser.parse_args()
    if arguments.events < 1000 or arguments.runs < 1:
        parser.error("it needs at least 1000 events and one run")

    with TemporaryDirectory(prefix="canaryloop-benchmark-") as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        smaller, larger = events_file(folder, arguments.events // 10), events_file(folder, arguments.events)
        # Taken in turns, so that a slow spell of the machine falls on all three alike.
        rounds = [
            (run_compare(smaller), run_compare(larger), run_load(larger, arguments.events))
            for _ in range(arguments.runs)
        ]
    sys.exit(print_results(arguments.events, *zip(*rounds, strict=True)))


if __name__ == "__main__":
    main()
