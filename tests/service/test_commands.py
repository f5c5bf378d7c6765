import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import version

import pytest

from tests.service.running import run_command, wait_until
from tests.service.traffic import lines, outcome, turn, turns_in
from tests.support import CANARYLOOP

pytestmark = pytest.mark.slow

VERSIONS = ("--control", "a", "--canary", "b")


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "events.jsonl"
    path.write_bytes(lines([turn(0), turn(1, latncy_ms=1), turn(2, cost_usd=-1), outcome(7), outcome(8, "ib")]))
    return path


@pytest.mark.parametrize(("canary", "code"), [("b", 0), ("c", 2)])
def test_compare_says_what_it_left_out_even_when_it_then_fails(file, canary, code):
    done = run_command("compare", file, "--control", "a", "--canary", canary, "--json")
    assert done.returncode == code
    for words in ("Skipped 1 of 5 events", "events.jsonl:3", "latncy_ms", "1 orphan of the agent 'bi'", "agent 'ib'"):
        assert words in done.stderr
    if code:
        assert (done.stdout, "'a', 'b'" in done.stderr) == ("", True)
    else:
        assert turns_in(json.loads(done.stdout)) == 2


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["compare", "gone.jsonl", *VERSIONS], "gone.jsonl"),
        (["compare", "events.jsonl", *VERSIONS, "--maturity-minutes", "-1"], "maturity_minutes"),
        (["compare", "events.jsonl", *VERSIONS, "--time-zone", "Mars/Base"], "Mars/Base"),
        (["--config", "gone.toml", "serve"], "gone.toml"),
        (["serve", "--config", "gone.toml"], "gone.toml"),
        (["serve", "--port", "70000"], "port"),
        (["import", "events.jsonl", "--url", "localhost:8470"], "must look like http://"),
        (["rebuild", "--data-dir", "gone"], "no data in gone"),
    ],
)
def test_a_mistake_gets_one_line_and_exit_code_2(file, arguments, words):
    done = run_command(*arguments, cwd=file.parent)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert words in done.stderr
    assert list(file.parent.iterdir()) == [file]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_an_interrupted_compare_removes_its_scratch_store(tmp_path, number):
    file, scratch = tmp_path / "events.jsonl", tmp_path / "scratch"
    file.write_bytes(lines(map(turn, range(1000))) * 200)
    scratch.mkdir()
    variables = os.environ | {"TMPDIR": str(scratch)}
    with subprocess.Popen([CANARYLOOP, "compare", file, *VERSIONS], env=variables, stderr=subprocess.PIPE) as process:
        wait_until(lambda: list(scratch.glob("*/clickhouse/metadata/canaryloop/events.sql")), seconds=60)
        process.send_signal(number)
        assert process.communicate(timeout=60)[1] == b""
    assert process.returncode == 128 + number
    assert list(scratch.iterdir()) == []


def test_progress_is_drawn_on_a_terminal_and_stays_out_of_the_json(file):
    screen, terminal = pty.openpty()
    command = [CANARYLOOP, "compare", file, *VERSIONS, "--json"]
    with subprocess.Popen(command, env=os.environ | {"TERM": "xterm"}, stdout=subprocess.PIPE, stderr=terminal) as run:
        os.close(terminal)
        drawn = b""
        with suppress(OSError):
            while piece := os.read(screen, 4096):
                drawn += piece
        os.close(screen)
        assert json.load(run.stdout)["canary"] == "b"
    assert b"Reading events" in drawn
    assert b"100%" in drawn


def test_the_version_is_shown():
    assert run_command("--version").stdout == f"canaryloop {version('canaryloop')}\n"


def test_the_command_line_starts_without_the_heavy_libraries():
    script = "import sys, canaryloop.service.cli.main; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"chdb", "fastapi", "httpx2", "numpy", "pyarrow", "scipy"} & set(loaded)
