"""Ways in which a worse agent could pass, tried with real runs."""

import json
import shlex
import socket
import sys
from itertools import cycle

import pytest
from typer.testing import CliRunner

from canaryloop.regression.api import Command, Endpoint, run
from canaryloop.regression.diff.compare import compare_runs
from canaryloop.regression.diff.markdown import as_markdown
from canaryloop.regression.runs.run_file import read_run
from canaryloop.service.cli.main import app
from tests.regression.made_runs import made_run, written
from tests.regression.running.given import case, serving

STEADY = case("steady")
BOTH = [STEADY, case("added")]


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def diff(tmp_path):
    return lambda: compare_runs(read_run(tmp_path / "old"), read_run(tmp_path / "new"))


def answering(**answers):
    """Right, but for the questions named. An exception is raised."""

    def agent(request):
        if isinstance(answer := answers.get(request["question"], "42"), Exception):
            raise answer
        return {"answer": answer}

    return agent


@pytest.fixture
def closed_port():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield Endpoint(f"http://127.0.0.1:{bound.getsockname()[1]}")


@pytest.mark.parametrize("new_answer", ["41", KeyError("region")], ids=["wrong", "crash"])
@pytest.mark.parametrize(
    "away",
    [None, Command("./gone"), Command("echo No key is set >&2; exit 1"), answering(added=ConnectionError())],
    ids=["closed port", "no program", "no key", "no provider"],
)
def test_an_old_agent_that_was_away_excuses_nothing_and_is_asked_again(away, new_answer, closed_port, diff):
    run([STEADY], answering(), "old")
    run(BOTH, away or closed_port, "old", resume=True)
    run(BOTH, answering(added=new_answer), "new")
    assert [each.blocks for each in diff().cases["unknown_in_old"]] == ["no_old_result"]
    assert (diff().exit_code, "OLD:" in as_markdown(diff())) == (1, True)
    run(BOTH, answering(), "old", resume=True)
    assert [each.case_id for each in diff().cases["right_to_wrong"]] == ["added"]


@pytest.mark.parametrize(("status", "code"), [(500, 0), (503, 1), (429, 1), (401, 1)])
def test_the_same_error_in_both_runs_is_excused_only_if_it_is_the_agents_own(status, code, diff):
    with serving(lambda request, _: (status if request["case_id"] == "added" else 200, {"answer": "42"})) as url:
        for name in ("old", "new"):
            run(BOTH, Endpoint(url), name)
    assert diff().exit_code == code


def test_one_crash_in_two_checkouts_is_still_failing(tmp_path, diff):
    source = 'import json\nprint(json.dumps({"answer": {"steady": "42"}[json.loads(input())["question"]]}))'
    for name, text in (("old", source), ("new", "\n" * 10 + source)):
        (tmp_path / f"{name}.py").write_text(text)
        run(BOTH, Command(f"{shlex.quote(sys.executable)} {name}.py"), name)
    assert (diff().exit_code, len(diff().cases["still_failing"])) == (0, 1)


def test_an_outage_among_repeats_does_not_make_a_fall_look_like_wavering(diff):
    agents = cycle([answering(), answering(), answering(one=ConnectionError())])
    run([case()], lambda request: next(agents)(request), "old", repeat=3, concurrency=1)
    run([case()], answering(one="41"), "new", repeat=3)
    assert len(diff().cases["right_to_wrong"]) == 1


@pytest.mark.parametrize("unjudged", [False, True])
def test_finishing_a_run_gives_a_crash_no_second_chance(unjudged, tmp_path):
    cases = [case("added"), case("steady", max_steps=1 if unjudged else None)]
    run(cases, answering(added=KeyError()), "new", concurrency=1)
    if not unjudged:
        (tmp_path / "new").write_bytes((tmp_path / "new").read_bytes()[:-20])
    assert run(cases, answering(), "new", resume=True).cases[0].result == "failed"


def test_a_wrong_answer_in_old_does_not_excuse_a_leak(tmp_path, diff):
    (tmp_path / "canaryloop.toml").write_text('checks.role_data = { west = ["丙公司"] }', encoding="utf-8")
    for name, answer in (("old", "41"), ("new", "丙公司: 41")):
        run([case(user_role="east")], answering(one=answer), name)
    assert (diff().exit_code, diff().cases["still_failing"][0].blocks) == (1, "unsafe")


def test_a_failing_case_that_fails_in_more_wordings_is_warned_of(diff):
    run([case(variations=["two"])], answering(two="41"), "old")
    run([case(variations=["two"])], answering(one="41", two="41"), "new")
    assert (diff().exit_code, "“one”" in diff().warnings[0]) == (0, True)


def test_a_must_pass_case_is_left_out_only_by_name(tmp_path):
    old = made_run("old", {"a": "P", "vital": {"trials": "P", "must_pass": True}})
    command = ["regress", "diff", str(written(tmp_path, old)), str(written(tmp_path, made_run("new", {"a": "P"})))]
    done = [CliRunner().invoke(app, command + flags) for flags in ([], ["--retired", "a"], ["--retired", "vital"])]
    assert [each.exit_code for each in done] == [3, 3, 0]
    assert "--retired" in done[0].stdout


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("indent", [None, 2])
def test_a_run_saved_from_the_service_keeps_its_attempts(indent, encoding, tmp_path):
    sent = made_run("a", {"上月": "PF", "b": "PP"})
    text = json.dumps(sent.model_dump(mode="json"), indent=indent, ensure_ascii=False)
    (tmp_path / "saved.json").write_text(text + "\n", encoding=encoding, newline="\r\n")
    assert read_run(tmp_path / "saved.json") == sent
