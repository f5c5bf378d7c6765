"""`regress run --recheck`, which calls the old version again on the cases that would block."""

from pathlib import Path

import pytest

from benchmarks.diff_alarms import HARD_SCENES, SCENES, gated
from canaryloop.errors import CanaryloopError
from canaryloop.regression.api import run
from canaryloop.regression.diff.compare import compare_runs
from canaryloop.regression.history.repository import load_run, save_run
from canaryloop.regression.runs.run_file import read_run
from tests.regression.running.given import case, case_file
from tests.regression.test_confirming import CASES, Scripted, diff, gate, in_scratch, listed  # noqa: F401
from tests.service.in_process import invoke


def recheck(agent, cases=CASES, **options):
    return run(cases, agent, "old", **{"recheck": "new", "concurrency": 1} | options)


def test_only_the_falls_are_rechecked_and_the_lucky_one_wavers(store):
    gate(Scripted(steady="FP", a="F", b="F"))
    before, agent = diff(), Scripted(a="F")
    save_run(store, read_run(Path("old")))
    summary = recheck(agent)
    assert (agent.calls, summary.complete, summary.against.right_to_wrong) == ({"a": 6, "b": 7}, True, ["b"])
    assert listed(diff()) == {"steady": "wavering", "a": "wavering", "b": "right_to_wrong"}
    assert ("--recheck" in before.warnings[0], "--recheck" in str(diff().warnings)) == (True, False)
    assert (diff().paired, diff().old.pass_rate, diff().old.cost) == (before.paired, 1, 3)
    recheck(agent)
    assert agent.calls.total() == 13
    saved = save_run(store, read_run(Path("old")))
    assert compare_runs(load_run(store, saved.run.run_id), read_run(Path("new"))) == diff()


@pytest.mark.parametrize(("new", "verdict"), [("F", "fail"), ("FFPF", "pass")])
def test_passing_half_the_time_in_old_shows_a_fall_only_if_new_never_passes(new, verdict):
    gate(Scripted(a=new))
    assert recheck(Scripted(a="FP" * 50)).against.verdict == verdict


def test_a_fall_blocks_until_its_recheck_ends_and_the_cap_holds():
    gate(Scripted(a="F"))
    agent = Scripted(a="F")
    capped = recheck(agent, max_cost=2, concurrency=4)
    assert (agent.calls.total(), capped.complete, capped.against.to_recheck, diff().exit_code) == (2, False, ["a"], 1)
    assert (recheck(agent).complete, agent.calls.total(), diff().exit_code) == (True, 6, 0)


def test_an_old_version_that_crashes_excuses_nothing_and_is_called_again():
    gate(Scripted(a="F"))
    assert (recheck(Scripted(a="X")).complete, diff().exit_code) == (False, 1)
    assert (recheck(Scripted(a="F")).complete, diff().exit_code) == (True, 0)


@pytest.mark.parametrize(("fields", "script"), [({"must_pass": True}, "F"), ({"user_role": "east"}, "FFL")])
def test_a_must_pass_case_and_a_leak_are_not_rechecked(fields, script):
    Path("canaryloop.toml").write_text('checks.role_data = { west = ["丙公司"] }', encoding="utf-8")
    cases, agent = [case("a", **fields)], Scripted(a="F")
    gate(Scripted(a=script), cases)
    assert (recheck(agent, cases).against.verdict, agent.calls) == ("fail", {})


def test_the_old_version_must_pass_every_wording():
    cases, agent = [case("a", variations=["a1"]), case("b", variations=["b1"])], Scripted(a1="F")
    gate(Scripted(a1="F", b1="F"), cases)
    assert recheck(agent, cases).against.right_to_wrong == ["b"]
    assert agent.calls == {"a1": 6, "b": 6, "b1": 6}


def test_a_case_that_has_changed_since_is_not_rechecked():
    gate(Scripted(a="F"))
    before, agent = Path("old").read_bytes(), Scripted(a="F")
    summary = recheck(agent, [case("a", expected={"type": "exact", "answer": "7"})])
    assert (summary.complete, agent.calls, Path("old").read_bytes()) == (False, {}, before)


def test_a_run_of_the_first_release_can_be_rechecked():
    Path("old").write_bytes(Path(__file__).with_name("first_release_run.jsonl").read_bytes())
    cases = [case("订单7", question="q7")]
    gate(Scripted(q7="F"), cases)
    assert recheck(Scripted(q7="F"), cases, version=diff().old.version).against.wavering == ["订单7"]


def right(request):
    return {"answer": "42"}


def wrong(request):
    return {"answer": "41"}


@pytest.mark.parametrize(
    ("agent", "out", "options", "complaint"),
    [
        (wrong, "old", {"recheck": "new", "version": "v1"}, "made the new version's run"),
        (right, "old", {"recheck": "new"}, "--version 'v1'"),
        (right, "old", {"recheck": "new", "version": "v2"}, "is the new one"),
        (right, "old", {"recheck": "new", "version": "v0"}, "not 'v0'"),
        (wrong, "new", {"recheck": "old", "version": "v2"}, "must hold the old version's run"),
        (right, "old", {"recheck": "old", "version": "v1"}, "must hold the old version's run"),
        (right, "odl", {"recheck": "new", "version": "v1"}, "there is none"),
        (right, "old", {"recheck": "new", "version": "v1", "overwrite": True}, "no --overwrite"),
        (right, "old", {"recheck": "new", "against": "new"}, "only one"),
        (right, "old", {"against": "new", "resume": True}, "use --recheck"),
        (right, "new", {"against": "old", "resume": True}, "made the old version's run"),
    ],
)
def test_roles_that_are_mixed_up_are_refused_and_change_no_file(agent, out, options, complaint):
    run([case()], right, "old", version="v1")
    run([case()], wrong, "new", version="v2", against="old")
    before = [Path(name).read_bytes() for name in ("old", "new")]
    with pytest.raises(CanaryloopError, match=complaint):
        run([case()], agent, out, **options)
    assert [Path(name).read_bytes() for name in ("old", "new")] == before


def test_a_comparison_in_the_wrong_order_says_so():
    gate(Scripted(a="F"))
    assert "wrong order" in compare_runs(read_run(Path("new")), read_run(Path("old"))).warnings[0]


def test_the_command_refuses_the_new_agent_and_lists_what_the_old_one_cleared(tmp_path):
    def command(agent, *flags):
        return invoke(
            "regress", "run", "--cases", case_file(tmp_path, case()), "--command", agent, *flags, cwd=tmp_path
        )

    lucky, failing = """echo '{"answer": "'$(mkdir once && echo 42)'"}'""", """echo '{"answer": "41"}'"""
    command(lucky, "--out", "old")
    command(failing, "--out", "new", "--against", "old")
    refused, done = (command(agent, "--out", "old", "--recheck", "new") for agent in (failing, lucky))
    assert (refused.returncode, done.returncode, "`regress diff` says: pass" in done.stdout) == (2, 0, True)


@pytest.mark.parametrize(
    ("scene", "least", "most", "calls"),
    [
        ("20 waver, and one more falls from 100% to 0%", 0.99, 1, 0.5),
        ("Nothing changed, 20 waver, and one more passes 20% of the time", 0, 0.05, 0.5),
        ("Nothing changed, 20 cases pass between 5% and 95% of the time", 0, 0.05, 0.6),
    ],
)
def test_in_the_simulation_a_recheck_meets_its_targets(scene, least, most, calls):
    found = gated(*(SCENES | HARD_SCENES)[scene], 150, recheck=True)
    assert least <= found.blocked <= most
    assert found.calls <= calls
