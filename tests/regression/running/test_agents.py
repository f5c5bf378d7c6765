import asyncio
import json
import shlex
import sys
import time
from threading import Event

import psutil
import pytest

from canaryloop.errors import InputError
from canaryloop.regression.api import Command, Endpoint, run
from canaryloop.regression.runs.run_file import read_run
from tests.regression.running.given import SCRIPTED, case, serving
from tests.service.running import wait_until
from tests.support import ROOT


@pytest.fixture
def out(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    return tmp_path / "run.jsonl"


def reasons(summary):
    return {each.case_id: " ".join(each.reasons) for each in summary.cases}


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    "agent",
    [f"{SCRIPTED}:answer", f"{SCRIPTED}:answer_later", Command(f"{shlex.quote(sys.executable)} -m {SCRIPTED}")],
    ids=["sync", "async", "command"],
)
def test_a_bad_call_fails_its_case_with_the_reason_and_the_run_goes_on(agent, out):
    full = {"question": "上月 $(id) 销售？", "user_role": "east", "asked_at": "2026-09-14T08:00:00Z"}
    bad = ["crash", "die", "hang", "nonsense", "wrong field"]
    summary = run([*map(case, bad), case("fine", **full)], agent, out, timeout=1, concurrency=1)
    assert [each.result for each in summary.cases] == ["failed"] * 5 + ["passed"]
    wanted = ["ValueError: 没有数据", "exited with 7", "timed out after 1 s", '["what"]', "'cost_usd'"]
    assert [part for name, part in zip(bad, wanted, strict=True) if part not in reasons(summary)[name]] == []
    reply = read_run(out).attempts[-1].reply
    assert json.loads(reply.evidence[0]) == full | {"case_id": "fine", "history": [], "recorded_tools": []}
    assert gone(int(reply.intent))
    assert not [child for child in psutil.Process().children() if SCRIPTED in " ".join(child.cmdline())]


@pytest.mark.parametrize(("rest", "result"), [("wait", "failed"), ("""echo '{"answer": 42}'""", "passed")])
def test_what_a_command_started_ends_with_it(rest, result, out):
    pid = out.with_name("pid")
    summary = run([case()], Command(f"sleep 60 & echo $! > {pid}; {rest}"), out, timeout=0.5)
    assert summary.cases[0].result == result
    wait_until(lambda: gone(int(pid.read_text())), 2)


@pytest.mark.parametrize(
    ("command", "reason"),
    [("yes", "more than 16 MiB"), ("true", "but: nothing"), (r"printf '\377'", "no JSON"), ("kill -9 $$", "signal 9")],
)
def test_a_command_that_reads_nothing_and_gives_no_reply(command, reason, out):
    summary = run([case(question="长" * 100_000)], Command(command), out)
    assert reason in reasons(summary)["one"]
    assert not summary.complete


@pytest.mark.parametrize("target", [f"{SCRIPTED}:nothing", "no_such_module:f", "agent.py:answer", "os:sep"])
def test_a_function_that_cannot_be_loaded_stops_the_run_before_it_writes(target, out):
    with pytest.raises(InputError, match=target):
        run([case()], target, out)
    assert not out.exists()


def test_a_function_of_this_process_may_hang_or_exit(out):
    def agent(request):
        if request["question"] == "hang":
            return time.sleep(30)
        if request["question"] == "exit":
            sys.exit(3)
        return asyncio.sleep(30 * (request["question"] == "wait"), {"answer": "42"})

    found = reasons(run(map(case, ["hang", "wait", "exit", "fine"]), agent, out, timeout=0.3))
    late = "The agent timed out after 0.3 s."
    assert found == {"hang": late, "wait": late, "exit": "The agent raised SystemExit: 3.", "fine": ""}


@pytest.mark.parametrize("depth", [195, 198, 199, 200, 201, 5000])
def test_no_reply_makes_the_file_unreadable(depth, out):
    run([case()], Command(f"""echo '{{"answer": "42", "rows": {"[" * depth}NaN{"]" * depth}}}'"""), out)
    assert len(read_run(out).attempts) == 1


def test_an_endpoint_may_fail_and_its_secrets_are_never_stored(out):
    over = Event()

    def respond(request, headers):
        token = headers["Authorization"]
        if request["question"] == "hang":
            over.wait(30)
        return {
            "denied": (401, "x" * 380 + token),
            "echo": (200, {"answer": token, "tools": [{"name": "get", "args": {"key": token.split()[1]}}]}),
            "nonsense": (200, token),
            "moved": (302, ""),
        }.get(request["question"])

    echo = case("echo", expected={"type": "keywords", "include": ["Bearer s"]})
    with serving(respond) as url:
        agent = Endpoint(f"{url}/?key=sk-in-the-query", {"Authorization": "Bearer sk-0123456789abcdefghijklmnop"})
        found = reasons(run([echo, *map(case, ["denied", "nonsense", "moved", "drop", "hang"])], agent, out, timeout=1))
        over.set()
    assert found["echo"] == ""
    wanted = {"denied": "HTTP 401", "nonsense": "no JSON", "moved": "HTTP 302", "drop": "no reply", "hang": "timed out"}
    assert [name for name, part in wanted.items() if part not in found[name]] == []
    assert "sk-" not in out.read_text()


@pytest.mark.parametrize("padding", [0, 370, 390])
def test_the_environments_secrets_are_never_stored_whole_or_cut(padding, out, monkeypatch):
    key = "sk-" + "Z" * 40
    monkeypatch.setenv("PROVIDER_API_KEY", key)
    monkeypatch.setenv("DATABASE_URL", "postgresql://bi:ZZZZ%40ZZZZ@127.0.0.1/bi")

    def crash(request):
        raise ValueError("x" * padding + key)

    for agent in (
        crash,
        lambda request: {"answer": "ZZZZ@ZZZZ", "tools": [{"name": "get", "error": key}]},
        Command(f'echo "$DATABASE_URL $PROVIDER_API_KEY{"x" * padding}" >&2; exit 1'),
    ):
        assert run([case()], agent, out).cases[0].result == "failed"
        assert "ZZ" not in out.read_text()
