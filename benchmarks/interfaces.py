"""Measures what a turn costs the service through each HTTP interface, in small requests and in large ones.

The figure is the service's processor time, from the first request until every turn is settled. A traced turn has a
span for its agent, one for a call of a model and one for each tool.
"""

import argparse
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from itertools import islice
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from uuid import UUID

import psutil

from benchmarks.ingest import wait_until_settled
from benchmarks.turn_sizes import AGENT, Event, available_sizes, turns_of
from canaryloop.events import as_text, read_tools
from canaryloop.settings import Settings
from canaryloop.store.opening import open_store
from tests.service.running import running_service
from tests.traces.spans import START, protobuf, span

_SMALL_REQUESTS = 100
_LARGE_REQUESTS = 20
_LARGE_REQUEST_BYTES = 400_000
_random = Random(0)


class Step(NamedTuple):
    """One span or run of a turn."""

    kind: str
    name: str
    sent: str
    returned: str


def steps_of(turn: Event) -> Iterator[Step]:
    """Yield the turn's steps, of which the first is around the others."""
    question, answer = turn.get("question") or "", turn.get("answer") or ""
    yield Step("agent", AGENT, question, answer)
    yield Step("model", "gpt-4o", question, answer)
    for call in read_tools(turn.get("tools") or []):
        yield Step("tool", call["name"], call.get("args", ""), call.get("result", ""))


def as_events(turns: Sequence[Event]) -> bytes:
    return "\n".join(map(as_text, turns)).encode()


def _as_spans(turns: Sequence[Event], attributes_of: Callable[[Step], dict[str, str]]) -> bytes:
    spans = []
    for turn in turns:
        trace, start = _random.getrandbits(127), datetime.fromisoformat(turn["time"]).timestamp() - START
        context = {"service": AGENT, "version": turn["version"], "session__id": turn["session_id"]}
        for number, step in enumerate(steps_of(turn), 1):
            spans.append(span(trace, number, int(number > 1), (start, start + 1), **context, **attributes_of(step)))
    return bytes(protobuf(spans))


def as_otlp(turns: Sequence[Event]) -> bytes:
    def attributes_of(step: Step) -> dict[str, str]:
        kind, name = {"agent": ("AGENT", "agent.name"), "model": ("LLM", "llm.model_name")}.get(
            step.kind, ("TOOL", "tool.name")
        )
        return {
            "openinference.span.kind": kind,
            name: step.name,
            "input.value": step.sent,
            "output.value": step.returned,
        }

    return _as_spans(turns, attributes_of)


def as_langfuse(turns: Sequence[Event]) -> bytes:
    def attributes_of(step: Step) -> dict[str, str]:
        fields = {"type": step.kind, "input": step.sent, "output": step.returned}
        if step.kind == "model":
            fields |= {"type": "generation", "model.name": step.name}
        return {f"langfuse.observation.{name}": value for name, value in fields.items()}

    return _as_spans(turns, attributes_of)


def as_langsmith(turns: Sequence[Event]) -> bytes:
    runs: list[dict[str, Any]] = []
    for turn in turns:
        root = str(UUID(int=_random.getrandbits(128)))
        metadata = {"session_id": turn["session_id"], "revision_id": turn["version"]}
        runs += [
            {
                "id": str(UUID(int=_random.getrandbits(128))) if place else root,
                "trace_id": root,
                "parent_run_id": root if place else None,
                "name": step.name,
                "run_type": {"agent": "chain", "model": "llm"}.get(step.kind, "tool"),
                "start_time": turn["time"],
                "end_time": turn["time"],
                "inputs": {"input": step.sent},
                "outputs": {"output": step.returned},
                "extra": {"metadata": metadata},
            }
            for place, step in enumerate(steps_of(turn))
        ]
    return json.dumps({"post": runs}).encode()


INTERFACES: dict[str, tuple[str, str, Callable[[Sequence[Event]], bytes]]] = {
    "events": ("/v1/events", "application/x-ndjson", as_events),
    "OTLP": ("/v1/traces", "application/x-protobuf", as_otlp),
    "Langfuse": ("/api/public/otel/v1/traces", "application/x-protobuf", as_langfuse),
    "LangSmith": ("/runs/batch", "application/json", as_langsmith),
}


def milliseconds_a_turn(interface: str, turns: Iterator[Event]) -> list[float]:
    """Return the cost in requests of one turn, and in large ones. It counts only if every turn is settled."""
    (path, content_type, body_of), costs = INTERFACES[interface], []
    warm_up = list(islice(turns, 5))
    many = max(1, _LARGE_REQUEST_BYTES * len(warm_up) // len(as_events(warm_up)))
    loads = [
        [list(islice(turns, size)) for _ in range(count)]
        for size, count in ((1, _SMALL_REQUESTS), (many, _LARGE_REQUESTS))
    ]
    with TemporaryDirectory(prefix="canaryloop-benchmark-") as folder:
        with running_service(Path(folder)) as service:
            process = psutil.Process(service.process.pid)
            for load in ([warm_up], *loads):
                bodies, before = list(map(body_of, load)), sum(process.cpu_times()[:2])
                for body in bodies:
                    headers = {"Content-Type": content_type}
                    service.client.post(path, content=body, headers=headers, timeout=600).raise_for_status()
                wait_until_settled(service)
                costs.append(1000 * (sum(process.cpu_times()[:2]) - before) / sum(map(len, load)))
            service.process.kill()
        wanted = len(warm_up) + sum(len(request) for load in loads for request in load)
        with open_store(Settings(data_dir=service.data_dir)) as store, store.connection() as connection:
            if (found := connection.value("SELECT count() FROM turns FINAL")) != wanted:
                sys.exit(f"{found:,} of the {wanted:,} turns were settled through {interface}.")
    return costs[1:]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.interfaces", description=__doc__)
    parser.add_argument("--only", choices=INTERFACES)
    only = parser.parse_args().only
    for name, source in available_sizes().items():
        for interface in [only] if only else INTERFACES:
            alone, in_bulk = milliseconds_a_turn(interface, turns_of(source()))
            print(f"{interface}, {name}: {alone:.1f} ms a turn alone, {in_bulk:.2f} ms in bulk", flush=True)


if __name__ == "__main__":
    main()
