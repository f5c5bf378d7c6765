"""Gives the benchmarks events of three sizes: simulated ones, those of a public data set, and turns of 80 kB."""

import json
import os
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from itertools import count, cycle, islice
from pathlib import Path
from random import Random
from typing import Any

from benchmarks.contacts import with_contacts
from canaryloop.clock import utc_now
from canaryloop.simulation.releases import HARMFUL
from canaryloop.simulation.traffic import Traffic, json_lines

Event = dict[str, Any]

AGENT, CONTROL, CANARY = HARMFUL.agent, HARMFUL.control.name, HARMFUL.canary.name

_REAL_FILE = "tau-airline.jsonl"
_LARGE_BYTES = 80_000
_RESULT_FIELDS = ("turn_id", "time", "question", "answer", "tools")


def simulated() -> Iterator[Event]:
    start = utc_now() - timedelta(days=90)
    return map(json.loads, json_lines(with_contacts(Traffic(HARMFUL, 0, start).until(utc_now()), Random(0))))


def real() -> Iterator[Event]:
    """Yield the airline conversations of tau-bench again and again, each time under new ids and at recent times."""
    events = [json.loads(line) for line in Path(os.environ["REAL_DATA_DIR"], _REAL_FILE).read_bytes().splitlines()]
    shift = utc_now() - timedelta(days=1) - max(datetime.fromisoformat(event["time"]) for event in events)
    for copy in count():
        for event in events:
            changed = {name: f"{event[name]}/{copy}" for name in ("session_id", "user_id") if name in event}
            if "version" in event:
                changed["version"] = CONTROL if event["version"] == "run-a" else CANARY
            time = f"{datetime.fromisoformat(event['time']) + shift:%FT%TZ}"
            yield event | changed | {"agent": AGENT, "time": time}


def large_results() -> Iterator[Event]:
    """Yield the real turns, each with 80 kB of tool results: lists of real turns, the first with an email address."""
    records = cycle(islice(turns_of(real()), 1000))
    for number, turn in enumerate(turns_of(real())):
        tools: list[Event] = []
        while len(json.dumps(tools)) < _LARGE_BYTES:
            found = [{name: each.get(name) for name in _RESULT_FIELDS} for each in islice(records, 10)]
            tools.append({"name": "search", "args": {"page": len(tools)}, "result": {"found": found}})
        tools[0]["result"]["email"] = f"user{number}@example.com"
        yield turn | {"tools": tools}


def long_prose() -> Iterator[Event]:
    """Yield the real turns, each with a question of 80 kB made of real answers and ending in an email address."""
    answers = cycle([turn["answer"] for turn in islice(turns_of(real()), 1000) if turn.get("answer")])
    for number, turn in enumerate(turns_of(real())):
        question = ""
        while len(question) < _LARGE_BYTES:
            question += f"{next(answers)}\n"
        yield turn | {"question": f"{question}Reply to user{number}@example.com"}


def turns_of(events: Iterator[Event]) -> Iterator[Event]:
    return (event for event in events if event["type"] == "turn")


def available_sizes() -> dict[str, Callable[[], Iterator[Event]]]:
    """Return the sources of events by name, and say so if those that need the public data are left out."""
    if (folder := os.environ.get("REAL_DATA_DIR")) and Path(folder, _REAL_FILE).exists():
        return {"simulated": simulated, "real": real, "80 kB of tools": large_results, "80 kB of prose": long_prose}
    print(f"Turns of real size and of 80 kB are left out, since REAL_DATA_DIR names no folder with {_REAL_FILE}.")
    return {"simulated": simulated}
