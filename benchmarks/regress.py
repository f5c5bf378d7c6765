"""Times `regress run` beside promptfoo, on the same simulated cases, checks, concurrency and instant HTTP agent.

Exits 1 if it takes more than a third of promptfoo's time. `.ci/install-promptfoo` installs promptfoo.
"""

import argparse
import asyncio
import json
import os
import statistics
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml
from aiohttp import web

from canaryloop.regression.runs.results import case_results
from canaryloop.regression.runs.run_file import read_run
from tests.support import CANARYLOOP, ROOT

_PROMPTFOO = ROOT / "build" / "tools" / "promptfoo" / "run"
_TARGET = 1 / 3


def write_cases(folder: Path, count: int, url: str) -> None:
    """Exact, keywords and regex in turn. promptfoo gets its own plainest assertions, not our export's escapes."""
    cases, tests = [], []
    for number in range(count):
        answer, pattern = f"订单 {number} has shipped", "[0-9]+ has (shipped|arrived)"
        expected, assertions = [
            ({"type": "exact", "answer": answer}, {"equals": answer}),
            (
                {"type": "keywords", "include": ["shipped"], "exclude": ["lost"]},
                {"contains": "shipped", "not-contains": "lost"},
            ),
            ({"type": "regex", "pattern": pattern}, {"regex": pattern}),
        ][number % 3]
        cases.append({"case_id": str(number), "question": f"订单 {number}", "expected": expected})
        checks = [{"type": kind, "value": value} for kind, value in assertions.items()]
        tests.append({"vars": {"question": f"订单 {number}"}, "assert": checks})
    agent = {"url": url, "method": "POST", "body": {"question": "{{prompt}}"}, "transformResponse": "json.answer"}
    agent["headers"] = {"Content-Type": "application/json"}
    configuration = {"prompts": ["{{question}}"], "providers": [{"id": "http", "config": agent}], "tests": tests}
    (folder / "cases.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))
    (folder / "promptfoo.yaml").write_text(yaml.safe_dump(configuration))


async def time_command(folder: Path, command: str, program: str | Path, code: int) -> float:
    variables = {"PATH": os.environ["PATH"], "HOME": str(folder), "PROMPTFOO_CONFIG_DIR": str(folder / "config")}
    variables |= {f"PROMPTFOO_DISABLE_{each}": "1" for each in ("TELEMETRY", "UPDATE", "REMOTE_GENERATION")}
    started = time.perf_counter()
    process = await asyncio.create_subprocess_exec(
        program,
        *command.split(),
        cwd=folder,
        env=variables,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    output, _ = await process.communicate()
    if process.returncode != code:
        sys.exit(f"{program} exited with {process.returncode}:\n{output.decode()[-2000:]}")
    return time.perf_counter() - started


async def measure(folder: Path, count: int, concurrency: int, rounds: int) -> list[tuple[float, float]]:
    """Seconds of each whole process. Both must call the agent once a case, and fail the tenth that it gets wrong."""
    calls = 0

    async def answer(request: web.Request) -> web.Response:
        nonlocal calls
        calls += 1
        question = (await request.json())["question"]
        return web.json_response({"answer": f"{question} {'is lost' if question.endswith('0') else 'has shipped'}"})

    app = web.Application()
    app.router.add_post("/", answer)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    url = f"http://127.0.0.1:{runner.addresses[0][1]}/"
    write_cases(folder, count, url)
    ours = f"regress run --cases cases.jsonl --endpoint {url} --out run.jsonl --concurrency {concurrency}"
    theirs = f"eval -c promptfoo.yaml -o results.json -j {concurrency}"
    theirs += " --no-cache --no-table --no-progress-bar --no-share --no-write"
    times, wrong = [], set(range(0, count, 10))
    for done in range(1, rounds + 1):
        # promptfoo's 100 says that some tests failed.
        times.append(
            (await time_command(folder, ours, CANARYLOOP, 0), await time_command(folder, theirs, _PROMPTFOO, 100))
        )
        our_results = case_results(read_run(folder / "run.jsonl"))
        their_results = json.loads((folder / "results.json").read_bytes())["results"]["results"]
        assert {int(case_id) for case_id, each in our_results.items() if each.result != "passed"} == wrong
        assert {each["testIdx"] for each in their_results if not each["success"]} == wrong
        assert calls == 2 * count * done
    await runner.cleanup()
    return times


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.regress", description=__doc__)
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--concurrency", type=int, default=4, help="The default of both tools.")
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    if not _PROMPTFOO.exists():
        sys.exit("No promptfoo: run .ci/install-promptfoo")
    with TemporaryDirectory(prefix="canaryloop-benchmark-") as scratch:
        times = asyncio.run(measure(Path(scratch), given.cases, given.concurrency, given.rounds))
    ours, theirs = zip(*times, strict=True)
    print(f"{given.cases:,} cases, {given.concurrency} at a time")
    for name, seconds in (("regress run", ours), ("promptfoo", theirs)):
        print(f"{name}: median {statistics.median(seconds):.2f} s of {', '.join(f'{each:.2f}' for each in seconds)}")
    share = statistics.median(ours) / statistics.median(theirs)
    print(f"{share:.2f} of promptfoo's time, against at most {_TARGET:.2f}: {'met' if share <= _TARGET else 'MISSED'}")
    sys.exit(share > _TARGET)


if __name__ == "__main__":
    main()
