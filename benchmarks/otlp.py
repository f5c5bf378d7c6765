"""Times simulated spans from OTLP over HTTP to the disk, beside Arize Phoenix on its default store, SQLite.

Both get the same requests, one after the other. Phoenix replies before it stores, so its clock runs until its table
has every span. Its gRPC port cannot be kept to loopback, so all runs in a network namespace that has nothing else.
Exits 1 if the target is missed.
"""

import argparse
import json
import os
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

import httpx2

from benchmarks.contacts import with_contacts
from tests.service.running import running_service, wait_until
from tests.service.traffic import report_of, turns_in
from tests.support import ROOT
from tests.traces.spans import protobuf, span

LEAST_TIMES_PHOENIX = 20
PHOENIX_VERSION = "20.26.1"
_ENVIRONMENT = ROOT / "build" / "tools" / "phoenix"
_PHOENIX_URL = "http://127.0.0.1:6006"
_SPANS_A_TRACE = 4
# The default batch of the SDKs.
_SPANS_A_REQUEST = 512
_CALLERS = 4
_WORDS = ["上个月", "华东", "销售额", "订单", "退款", "revenue ", "by region ", "last week ", "orders ", "growth "]


def simulated_trace(number: int, random: Random) -> list[dict[str, Any]]:
    """An agent, two calls of a model and one of a tool, in OpenInference, which is Phoenix's own convention."""
    question, answer, result = ("".join(random.choices(_WORDS, k=count)) for count in (8, 60, 30))
    (asked,) = with_contacts([{"question": question}], random)
    trace, ids = random.getrandbits(127), [random.getrandbits(63) + 1 for _ in range(_SPANS_A_TRACE)]

    def one(place: int, kind: str, **values: Any) -> dict[str, Any]:
        at = (number + place / 5, number + (place + 1) / 5) if place else (number, number + 1)
        context = {"version": "ab"[number // 3 % 2], "session__id": f"s{number // 3}", "user__id": f"u{number // 3}"}
        return span(trace, ids[place], place and ids[0], at, openinference__span__kind=kind, **context, **values)

    call = {
        "llm__model_name": "gpt-4o-mini",
        "llm__token_count__prompt": random.randint(500, 3000),
        "llm__token_count__completion": random.randint(20, 400),
        "llm__input_messages__0__message__role": "system",
        "llm__input_messages__0__message__content": "You answer questions about sales. " * 10,
        "llm__input_messages__1__message__role": "user",
        "llm__input_messages__1__message__content": asked["question"],
        "llm__output_messages__0__message__role": "assistant",
    }
    arguments = json.dumps({"sql": f"SELECT sum(amount) FROM orders WHERE shop = {number}"})
    return [
        one(1, "LLM", llm__output_messages__0__message__content="I will look.", **call),
        one(2, "TOOL", tool__name="run_sql", input__value=arguments, output__value=result),
        one(3, "LLM", llm__output_messages__0__message__content=answer, **call),
        one(0, "AGENT", input__value=asked["question"], output__value=answer),
    ]


def simulated_requests(first: int, count: int) -> list[bytes]:
    random, traces = Random(first), _SPANS_A_REQUEST // _SPANS_A_TRACE
    return [
        protobuf([each for number in range(at * traces, (at + 1) * traces) for each in simulated_trace(number, random)])
        for at in range(first, first + count)
    ]


def send(url: str, bodies: Sequence[bytes]) -> None:
    headers = {"Content-Type": "application/x-protobuf"}

    def post(body: bytes) -> None:
        while (reply := client.post(f"{url}/v1/traces", content=body, headers=headers)).status_code in (429, 503):
            time.sleep(1)
        reply.raise_for_status()

    with httpx2.Client(timeout=600, trust_env=False) as client, ThreadPoolExecutor(_CALLERS) as pool:
        list(pool.map(post, bodies))


def time_canaryloop(folder: Path, warm_up: bytes, bodies: Sequence[bytes]) -> tuple[float, float]:
    """Seconds until all is on disk, and until a report counts it. A run counts only if every turn is in that."""
    with running_service(folder) as service:
        send(service.url, [warm_up])
        report_of(service, "shop")
        started = time.perf_counter()
        send(service.url, bodies)
        stored = time.perf_counter() - started
        service.client.timeout = httpx2.Timeout(600)
        turns = turns_in(report_of(service, "shop"))
        reported = time.perf_counter() - started
    if turns != (wanted := (len(bodies) + 1) * _SPANS_A_REQUEST // _SPANS_A_TRACE):
        sys.exit(f"{turns:,} of the {wanted:,} turns were reported.")
    return stored, reported


def install_phoenix() -> None:
    uv, python = Path(sys.executable).with_name("uv"), _ENVIRONMENT / "bin" / "python"
    if not python.exists():
        subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, _ENVIRONMENT], check=True)
    # Phoenix sets no bounds on these, and does not start with the newest SDK.
    wanted = [f"arize-phoenix=={PHOENIX_VERSION}", "opentelemetry-sdk==1.44.0", "opentelemetry-instrumentation==0.65b0"]
    subprocess.run([uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", python, *wanted], check=True)


@contextmanager
def running_phoenix(folder: Path) -> Iterator[None]:
    folder.mkdir()
    variables = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "PHOENIX_WORKING_DIR": str(folder),
        "PHOENIX_HOST": "127.0.0.1",
        "PHOENIX_TELEMETRY_ENABLED": "false",
        "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
        "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
    }
    log = folder / "phoenix.log"
    with log.open("wb") as output:
        command = [_ENVIRONMENT / "bin" / "phoenix", "serve"]
        process = subprocess.Popen(command, cwd=folder, env=variables, stdout=output, stderr=output)

    def is_up() -> bool:
        if process.poll() is not None:
            sys.exit(f"Phoenix did not start:\n{log.read_text()}")
        with suppress(httpx2.TransportError):
            return httpx2.get(f"{_PHOENIX_URL}/healthz", trust_env=False).is_success
        return False

    try:
        wait_until(is_up, 300, every=0.5)
        yield
    finally:
        process.kill()
        process.wait()


def time_phoenix(folder: Path, warm_up: bytes, bodies: Sequence[bytes]) -> float:
    with running_phoenix(folder), closing(sqlite3.connect(f"file:{folder}/phoenix.db?mode=ro", 60, uri=True)) as store:

        def holds(requests: int) -> bool:
            return store.execute("SELECT count(*) FROM spans").fetchall() == [(requests * _SPANS_A_REQUEST,)]

        send(_PHOENIX_URL, [warm_up])
        wait_until(lambda: holds(1), 300, every=0.2)
        started = time.perf_counter()
        send(_PHOENIX_URL, bodies)
        wait_until(lambda: holds(len(bodies) + 1), 3600, every=0.2)
        return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.otlp", description=__doc__)
    parser.add_argument("--spans", type=int, default=20_480, help="rounded up to whole requests")
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not arguments.isolated:
        install_phoenix()
        inside = [sys.executable, "-m", "benchmarks.otlp", "--isolated", "--spans", str(arguments.spans)]
        isolate = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
        sys.exit(subprocess.run([*isolate, *inside], cwd=ROOT).returncode)
    warm_up, *bodies = simulated_requests(0, 1 - -arguments.spans // _SPANS_A_REQUEST)
    spans = len(bodies) * _SPANS_A_REQUEST
    with TemporaryDirectory(prefix="canaryloop-benchmark-") as scratch:
        stored, reported = time_canaryloop(Path(scratch, "canaryloop"), warm_up, bodies)
        phoenix = time_phoenix(Path(scratch, "phoenix"), warm_up, bodies)
    print(f"{spans:,} simulated spans of {sum(map(len, bodies)) / spans:.0f} bytes, {os.cpu_count()} cores\n")
    for label, seconds in (
        ("canaryloop, on disk", stored),
        ("canaryloop, in a report", reported),
        (f"Phoenix {PHOENIX_VERSION}, stored", phoenix),
    ):
        print(f"{label:<28}{seconds:7.1f} s{spans / seconds:10,.0f} spans/s")
    missed = phoenix / stored < LEAST_TIMES_PHOENIX
    print(
        f"\nOn disk / Phoenix: {phoenix / stored:.1f}, at least {LEAST_TIMES_PHOENIX}: {'MISSED' if missed else 'met'}"
    )
    sys.exit(missed)


if __name__ == "__main__":
    main()
