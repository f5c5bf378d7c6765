"""Calibrates a real model, served by llama.cpp on loopback, on InterCode's text-to-SQL results.

An answer's label is InterCode's automatic reward. Its reference is another version's rewarded query, worded otherwise.
"""

import argparse
import json
import os
import random
import socket
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2

_LONGEST_QUERY = 200
_START_SECONDS = 120


def choose_labels(events_file: Path, count: int) -> list[dict[str, object]]:
    """As many of each label, and no question twice."""
    events = [json.loads(line) for line in events_file.read_text(encoding="utf-8").splitlines()]
    completed = {event["session_id"]: event["completed"] for event in events if event["type"] == "outcome"}
    by_question = defaultdict(dict)
    for event in events:
        if event["type"] == "turn" and 0 < len(event.get("answer") or "") <= _LONGEST_QUERY:
            by_question[event["question"]][event["answer"]] = completed[event["session_id"]]
    lots = random.Random(0)
    chosen: dict[bool, list[dict[str, object]]] = {True: [], False: []}
    for question in lots.sample(sorted(by_question), len(by_question)):
        answers = by_question[question]
        pairs = [
            (answer, reference)
            for answer in answers
            for reference in answers
            if answers[reference] and _plain(answer) != _plain(reference)
        ]
        if pairs:
            answer, reference = lots.choice(pairs)
            record = {"question": question, "reference": reference, "answer": answer, "label": answers[answer]}
            chosen[answers[answer]].append(record)
    return chosen[True][: count // 2] + chosen[False][: count // 2]


def _plain(query: str) -> list[str]:
    return query.lower().rstrip("; \n").split()


@contextmanager
def serving(program: str, model: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = f"--host 127.0.0.1 --port {port} --threads 1 --parallel 1 --ctx-size 2048 --offline --log-verbosity 1"
    with subprocess.Popen([program, "--model", model, *flags.split()], stdout=sys.stderr) as server:
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not _is_ready(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"{program} did not start.")
                time.sleep(0.5)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


def _is_ready(port: int) -> bool:
    with suppress(httpx2.TransportError):
        return httpx2.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, required=True, help="A GGUF file.")
    parser.add_argument("--events", type=Path, required=True, help="intercode-sql.jsonl.")
    parser.add_argument("--server", default="llama-server")
    parser.add_argument("--count", type=int, default=60)
    given = parser.parse_args()
    labels = choose_labels(given.events, given.count)
    with tempfile.TemporaryDirectory() as folder, serving(given.server, given.model) as url:
        Path(folder, "intercode.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in labels))
        Path(folder, "canaryloop.toml").write_text(
            f"judge_url = '{url}'\njudge_model = '{given.model.stem}'\njudge_concurrency = 1\njudge_retries = 0\n"
            "judge_timeout_seconds = 300\njudge_parameters = { temperature = 0, max_tokens = 160 }\n"
        )
        variables = {name: value for name, value in os.environ.items() if not name.startswith("CANARYLOOP_")}
        command = [Path(sys.executable).with_name("canaryloop"), "judge", "calibrate", "intercode.jsonl"]
        sys.exit(subprocess.run(command, cwd=folder, env=variables, check=False).returncode)


if __name__ == "__main__":
    main()
