"""Measures the peak memory of settling, the review queue and a rebuild on long simulated texts.

It also times one new turn of a very long session, and the assembly of one very large trace. Each step runs in a process
of its own. Exits 1 if a step takes more memory than the target.
"""

import argparse
import json
import multiprocessing
import random
import resource
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from datetime import timedelta
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from canaryloop.analysis.sessions.settling.settle import rebuild, settle
from canaryloop.clock import microseconds_of, utc_now
from canaryloop.ingest.events.batch import check_events
from canaryloop.review.queue.intake import take_in
from canaryloop.settings import Settings
from canaryloop.store.database import Store
from canaryloop.store.events import insert_events, insert_rows
from canaryloop.store.opening import open_store
from canaryloop.streams.assembly.assembler import assemble

MOST_GB = 1.5
_YESTERDAY = utc_now() - timedelta(days=1)
_WORDS = [f"{random.Random(number).getrandbits(32):x}" for number in range(5000)]
_PROSE = " ".join(random.Random(0).choices(_WORDS, k=200_000))


def text(number: int, size: int) -> str:
    start = number * 7919 % (len(_PROSE) - size)
    return f"{number} {_PROSE[start : start + size]}"


def turn(session: str, number: int, question: str) -> dict:
    ids = {"session_id": session, "turn_id": f"t{number}", "time": _YESTERDAY + timedelta(milliseconds=number)}
    return {"type": "turn", "agent": "bench", "version": "v1", "question": question, "answer": "Done.", **ids}


def session_of(number: int) -> str:
    return f"{random.Random(number).getrandbits(64):x}"


def store_events(store: Store, events: Iterable[dict], at_once: int) -> None:
    events = iter(events)
    while rows := check_events(islice(events, at_once), utc_now()).rows:
        insert_events(store, rows)


def trace(number: int, calls: int, size: int) -> Iterator[dict]:
    """The rows of an agent's span, and of the tool calls that it makes all at once."""
    start = microseconds_of(_YESTERDAY)
    common = {"trace_id": f"{random.Random(number).getrandbits(128):032x}", "start_us": start, "end_us": start + 10**6}
    yield common | {"span_id": "root", "kind": "agent", "agent": "bench", "version": "v1", "question": "Why?"}
    for call in range(calls):
        made = {"id": "", "name": "search", "args": "{}", "result": text(number * calls + call, size)}
        yield common | {"span_id": f"{call:016x}", "parent_id": "root", "kind": "tool", "calls": [made]}


def store_spans(store: Store, spans: Iterable[dict]) -> None:
    spans = iter(spans)
    while rows := "".join(json.dumps(span) + "\n" for span in islice(spans, 2000)):
        insert_rows(store, rows.encode())


def long_questions(store: Store, settings: Settings, turns: int) -> None:
    store_events(store, (turn(session_of(number // 2), number, text(number, 10_000)) for number in range(turns)), 2000)
    settle(store, settings)


def nightly_scores(store: Store, settings: Settings, turns: int) -> None:
    """One score in ten is low, and puts its session in the review queue."""
    score = {"type": "score", "agent": "bench", "name": "nightly", "time": utc_now()}
    scores = (score | {"session_id": session_of(each), "value": min(each % 10, 1)} for each in range(turns // 2))
    store_events(store, scores, 50_000)
    settle(store, settings)
    take_in(store, settings, utc_now())


def long_results(store: Store, settings: Settings, traces: int) -> None:
    store_spans(store, (span for number in range(traces) for span in trace(number, 30, 6000)))
    assemble(store, settings)
    settle(store, settings)


def rebuild_all(store: Store, settings: Settings, _: int) -> None:
    assemble(store, settings, again=True)
    rebuild(store, settings)


def long_session(store: Store, settings: Settings, turns: int) -> None:
    store_events(store, (turn("endless", number, text(number, 60)) for number in range(turns)), 20_000)
    settle(store, settings)


def one_more_turn(store: Store, settings: Settings, turns: int) -> None:
    store_events(store, [turn("endless", turns, "And now?")], 1)
    settle(store, settings)


def large_trace(store: Store, settings: Settings, calls: int) -> None:
    store_spans(store, trace(0, calls, 100))
    assemble(store, settings)
    settle(store, settings)


def measure(step: Callable[[Store, Settings, int], None], data_dir: Path, size: int) -> tuple[float, float]:
    """Return the step's seconds, and the peak gigabytes of its process."""
    settings = Settings(data_dir=data_dir, score_thresholds={"nightly": 0.5})
    with open_store(settings) as store:
        started = time.perf_counter()
        step(store, settings, size)
        return time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def main() -> None:
    stories = {
        "questions": (110_000, [long_questions, nightly_scores, rebuild_all]),
        "results": (3000, [long_results, rebuild_all]),
        "session": (200_000, [long_session, one_more_turn]),
        "trace": (10_000, [large_trace]),
    }
    parser = argparse.ArgumentParser(prog="python -m benchmarks.long_texts", description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size")
    parser.add_argument("--only", nargs="+", choices=stories, default=list(stories))
    given = parser.parse_args()
    peak = 0.0
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for name in given.only:
            size, steps = round(stories[name][0] * given.scale), stories[name][1]
            with TemporaryDirectory(prefix="canaryloop-benchmark-") as folder:
                for step in steps:
                    seconds, gigabytes = pool.submit(measure, step, Path(folder), size).result()
                    print(f"{name}, {size:,}: {step.__name__} {seconds:.1f} s, {gigabytes:.2f} GB", flush=True)
                    peak = max(peak, gigabytes)
    print(f"Peak memory: {peak:.2f} GB, at most {MOST_GB}: {'met' if peak <= MOST_GB else 'MISSED'}")
    sys.exit(peak > MOST_GB)


if __name__ == "__main__":
    main()
