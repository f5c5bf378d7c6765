"""Measures the processor time of `compare` and `import` on the same events as JSON Lines, CSV and Parquet.

The time is that of the whole command with its workers. For `import`, it leaves out the service that takes the events.
Exits 1 if a table takes too many times as long as JSON Lines.
"""

import argparse
import csv
import json
import resource
import statistics
import sys
from collections.abc import Sequence
from datetime import datetime
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.compare import measure
from benchmarks.turn_sizes import CANARY, CONTROL, Event, available_sizes
from canaryloop.events import as_text, read_tools
from tests.service.running import running_service

MOST_TIMES_JSON_LINES = 1.4
EVENTS = {"simulated": (1000, 200_000), "real": (1000, 100_000), "80 kB of tools": (500,)}

_PROGRAM = Path(sys.executable).with_name("canaryloop")
_SUFFIXES = ("jsonl", "csv", "parquet")


def write_files(stem: Path, events: Sequence[Event]) -> None:
    """Write the events in each format. Parquet has typed times and lists, and CSV has JSON in its cells."""
    columns = list(dict.fromkeys(name for event in events for name in event))
    with stem.with_suffix(".jsonl").open("w", encoding="utf-8") as file:
        file.writelines(f"{json.dumps(event, ensure_ascii=False)}\n" for event in events)
    with stem.with_suffix(".csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, columns)
        writer.writeheader()
        writer.writerows(
            {name: as_text(value) for name, value in event.items() if value is not None} for event in events
        )
    typed = list(map(_typed, events))
    pq.write_table(pa.table({name: [event.get(name) for event in typed] for name in columns}), f"{stem}.parquet")


def _typed(event: Event) -> Event:
    """Return the event with one type for each column, which the arguments and results of tools do not have."""
    changed: Event = {"time": datetime.fromisoformat(event["time"])}
    if calls := event.get("tools"):
        changed["tools"] = read_tools(calls)
    if event.get("value") is not None:
        changed["value"] = float(event["value"])
    return event | changed


def processor_seconds(command: str, path: Path) -> float:
    if command == "compare":
        return _seconds_of(command, path, "--control", CONTROL, "--canary", CANARY)
    with TemporaryDirectory(prefix="canaryloop-benchmark-") as folder, running_service(Path(folder)) as service:
        seconds = _seconds_of(command, path, "--url", service.url)
        service.process.kill()
    return seconds


def _seconds_of(*arguments: str | Path) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    measure(_PROGRAM, *arguments)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.formats", description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="how often each process is timed")
    runs, missed = parser.parse_args().runs, False
    works = [(name, source, size) for name, source in available_sizes().items() for size in EVENTS.get(name, ())]
    for name, source, size in works:
        with TemporaryDirectory(prefix="canaryloop-benchmark-") as folder:
            write_files(Path(folder, "events"), list(islice(source(), size)))
            for command in ("compare", "import"):
                paths = [Path(folder, f"events.{suffix}") for suffix in _SUFFIXES]
                # The formats take turns, so that a slow spell of the machine falls on all alike.
                rounds = [[processor_seconds(command, path) for path in paths] for _ in range(runs)]
                lines, *tables = map(statistics.median, zip(*rounds, strict=True))
                met = max(tables) <= MOST_TIMES_JSON_LINES * lines
                missed |= not met
                print(
                    f"{command}, {size:,} events, {name}: JSON Lines {lines:.1f} s, CSV {tables[0] / lines:.2f} times, "
                    f"Parquet {tables[1] / lines:.2f} times: {'met' if met else 'MISSED'}",
                    flush=True,
                )
    sys.exit(missed)


if __name__ == "__main__":
    main()
