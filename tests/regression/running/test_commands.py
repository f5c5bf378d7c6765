import json
import signal
import subprocess
import sys

import psutil
import pytest
from typer.testing import CliRunner

from canaryloop.errors import InputError
from canaryloop.regression.api import run
from canaryloop.regression.runs.run_file import read_run
from canaryloop.regression.variations import expand, read_slots
from canaryloop.review.cases.files import read_case_file
from canaryloop.service.cli.main import app
from tests.regression.running.given import case, case_file, serving
from tests.service.in_process import local_service
from tests.service.running import wait_until
from tests.support import CANARYLOOP

ANSWER = """echo '{"answer": "42"}'"""
WRONG = case("wrong", expected={"type": "exact", "answer": "\x1b[2J41"})
BROKEN = case("broken", expected={"type": "result_match", "reference_sql": "SELECT gone"})


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "canaryloop.toml").write_text('databases.bi.url = "sqlite://"')


def call(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def regress(cases, *flags):
    return call("regress", "run", "--cases", cases, "--command", ANSWER, "--out", "run.jsonl", *flags)


@pytest.mark.parametrize(
    ("other", "flags", "code", "shown"),
    [
        (case("two"), ["--strict"], 0, "2 cases: 2 passed"),
        (WRONG, [], 0, r"wrong: The answer is not “\x1b[2J41”"),
        (WRONG, ["--strict"], 1, "1 passed, 1 failed. Pass rate: 50.0%"),
        (BROKEN, [], 3, "The case's fault, not the agent's:\n  broken: The reference query failed: no such column"),
        (case("two", expected={"type": "clarification"}), [], 3, "two: No judge is set up."),
    ],
)
def test_the_exit_code_and_the_summary(other, flags, code, shown, tmp_path):
    done = regress(case_file(tmp_path, case(), other), *flags)
    assert (done.exit_code, shown in done.stdout) == (code, True), done.stdout


def test_headers_come_from_flags_and_settings_and_nothing_heavy_is_imported(tmp_path, monkeypatch):
    monkeypatch.setenv("CANARYLOOP_ENDPOINT_HEADERS", '{"X-First": "4"}')
    with serving(lambda request, headers: (200, {"answer": headers["X-First"] + headers["X-Second"]})) as url:
        flags = ["--cases", case_file(tmp_path, case()), "--endpoint", url, "--header", "X-Second: 2", "--out", "r"]
        command = [sys.executable, "-X", "importtime", CANARYLOOP, "regress", "run", *flags, "--json"]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["results"]["passed"] == 1
    imported = {line.rpartition("|")[2].strip().split(".")[0] for line in done.stderr.splitlines()}
    assert "httpx2" in imported
    assert not imported & {"chdb", "clickhouse_connect", "scipy", "numpy", "sqlalchemy"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_agent_and_loses_no_attempt(number, tmp_path):
    cases, pid = case_file(tmp_path, case(), case("stuck")), tmp_path / "pid"
    agent = f"if grep -q stuck; then echo $$ > pid; exec sleep 60; fi; {ANSWER}"
    flags = ["--cases", cases, "--command", agent, "--out", "run.jsonl", "--concurrency", "1"]
    with subprocess.Popen([CANARYLOOP, "regress", "run", *flags], stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: pid.exists() and pid.read_text())
        process.send_signal(number)
        assert process.communicate(timeout=20)[1].startswith("Interrupted.")
    assert (process.returncode, psutil.pid_exists(int(pid.read_text()))) == (128 + number, False)
    assert "1 kept, 0 to check again, 1 to make" in regress(cases, "--resume").stderr


def test_check_finds_candidates_to_retire(tmp_path):
    edited = WRONG | {"case_id": "edited", "question": "edited"}
    for name in ("a", "b"):
        run([case(), WRONG, edited], lambda request: {"answer": "42"}, tmp_path / name)
    twin, other_role = case("twin", variations=["ＯＮＥ ？"]), case("role", question="one", user_role="east")
    cases = case_file(tmp_path, case(), WRONG, edited | {"question": "new"}, BROKEN, twin, other_role)

    def findings(*runs):
        done = call("cases", "check", cases, "--json", *(f"--run={each}" for each in runs))
        return done.exit_code, {each["case_id"]: each["kind"] for each in json.loads(done.stdout)["findings"]}

    assert findings("a", "a") == (1, {"broken": "broken_sql", "twin": "duplicate"})
    assert findings("a", "b") == (1, {"broken": "broken_sql", "twin": "duplicate", "wrong": "always_failing"})
    case_file(tmp_path, BROKEN)
    (tmp_path / "canaryloop.toml").unlink()
    assert findings() == (3, {"broken": "not_checked"})


def test_expand_adds_to_a_file_once(tmp_path):
    cases = case_file(tmp_path, case(question="上月销售额？"), case("two"))
    flags = ["--template", "{when}{what}？", "--slot", "when＝上月｜上个月", "--slot", "what=销售额|卖了多少"]
    said = [call("cases", "expand", "one", "--cases", cases, "--out", cases, *flags).stdout for _ in range(2)]
    assert ("Added 3 variations" in said[0], "Added 0 variations" in said[1]) == (True, True)
    variations = [each.variations for each in read_case_file(cases)]
    assert variations == [["上月卖了多少？", "上个月销售额？", "上个月卖了多少？"], []]


def test_templates_share_the_limit_and_values_stay_text():
    slots = read_slots([f"{name}={'|'.join('0123456789')}" for name in "abcdefghijklmnopqrstuvwxyz"])
    templates = ["".join(f"{{{name}}}" for name in slots), "plain"]
    wordings, possible = expand(templates, slots, 5)
    assert (len(wordings), wordings[-1], possible) == (5, "plain", 10**26 + 1)
    assert expand(templates, slots, 5)[0] == wordings
    assert expand(["{{x}} {a} {a} ?"], read_slots([r"a={b}\|\1|"]), 5)[0] == [r"{x} {b}|\1 {b}|\1 ?", "{x} ?"]


@pytest.mark.parametrize(("template", "slot"), [("{b}", "a=1"), ("{a", "a=1"), ("none", "a=1"), ("{a}", "a")])
def test_a_wrong_template_or_slot_is_refused(template, slot):
    with pytest.raises(InputError):
        expand([template], read_slots([slot]), 5)


def test_the_three_commands_on_the_service(tmp_path):
    with local_service(tmp_path / "service") as service:
        cases = case_file(tmp_path, case("a/b"), WRONG, case("later", expected=None), case("old"))
        call("cases", "import", cases, "--agent", "bi", "--url", service.url)
        call("cases", "retire", "old", "--reason", "Gone", "--url", service.url)
        call("cases", "expand", "a/b", "--template", "{x}?", "--slot", "x=甲|乙", "--url", service.url)
        for source in (service.url, f"{service.url}/v1/cases?agent=bi"):
            assert "drafts, with no expectation: later." in regress(source).stderr
            assert [each.wordings for each in read_run(tmp_path / "run.jsonl").cases] == [
                ["a/b", "甲?", "乙?"],
                ["wrong"],
            ]
            sent = {
                "content": (tmp_path / "run.jsonl").read_bytes(),
                "headers": {"Content-Type": "application/x-ndjson"},
            }
            service.client.post("/v1/runs", **sent).raise_for_status()
        assert "It failed in all 2 runs" in call("cases", "check", "--agent", "bi", "--url", service.url).stdout
