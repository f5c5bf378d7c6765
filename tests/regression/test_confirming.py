"""`regress run --against`, which calls the agent again on the cases that flipped."""

import asyncio
import json
from collections import Counter
from itertools import product
from pathlib import Path
from xml.etree import ElementTree

import pytest
from typer.testing import CliRunner

from benchmarks.diff_alarms import SCENES, gated
from canaryloop.errors import ConflictError, InputError
from canaryloop.regression.api import Endpoint, run, run_async
from canaryloop.regression.diff.chance import FLIP_LEVEL
from canaryloop.regression.diff.compare import compare_runs
from canaryloop.regression.diff.flips import StoppingRule
from canaryloop.regression.diff.junit import as_junit
from canaryloop.regression.diff.markdown import as_markdown
from canaryloop.regression.history.erased import without_wordings
from canaryloop.regression.history.repository import list_runs, load_run, past_results, save_run
from canaryloop.regression.runs.run_file import dump_run, parse_run, read_run
from canaryloop.service.cli.main import app
from canaryloop.service.http.pages.runs_file import as_html
from tests.judge_server import Raw, grades, judge_server
from tests.regression.running.given import case, case_file, serving

CASES = [case("steady"), case("a"), case("b")]
ANSWERS = {"P": "42", "F": "41", "L": "丙公司: 41"}


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Scripted:
    """Each question's calls pass, fail, leak or crash (P, F, L, X) in turn, and the last letter goes on for ever."""

    def __init__(self, **scripts):
        self.scripts, self.calls = scripts, Counter()

    def next_letter(self, question):
        script = self.scripts.get(question, "P")
        self.calls[question] += 1
        return script[min(self.calls[question], len(script)) - 1]

    def __call__(self, request):
        return {"answer": ANSWERS[self.next_letter(request["question"])], "cost_usd": 1}


def gate(agent, cases=CASES, **options):
    if not Path("old").exists():
        run(cases, Scripted(), "old")
    return run(cases, agent, "new", **{"against": "old", "concurrency": 1} | options)


def diff(old="old"):
    return compare_runs(read_run(Path(old)), read_run(Path("new")))


def listed(found):
    return {
        case.case_id: change for change, cases in found.cases.items() for case in cases if change != "still_passing"
    }


def test_only_the_flips_are_called_again_and_the_wavering_one_is_listed_apart():
    agent = Scripted(a="FP", b="F")
    summary = gate(agent)
    assert agent.calls == {"steady": 1, "a": 4, "b": 13}
    assert (summary.against.verdict, summary.against.wavering, summary.against.right_to_wrong) == ("fail", ["a"], ["b"])
    assert (listed(diff()), diff().reasons) == (
        {"a": "wavering", "b": "right_to_wrong"},
        ["1 case went from right to wrong."],
    )


def test_a_wavering_case_does_not_block_in_any_format():
    assert gate(Scripted(a="FFPFP")).complete
    report = ElementTree.fromstring(as_junit(diff()))
    assert (diff().exit_code, report.get("failures"), report.get("errors")) == (0, "0", "0")
    assert report.find(".//testcase[@name='a']/skipped").get("message").startswith("Wavering: passed → failed, then")
    for text in (as_markdown(diff()), as_html(diff())):
        assert "Wavering (1)" in text
        assert "then passed 4 of 6 further trials" in text


def test_confirming_changes_no_figure_of_the_run_here_or_in_the_service(store):
    plain, summary = run(CASES, Scripted(a="FP", b="F"), "plain"), gate(Scripted(a="FP", b="F"))
    others = {"run_id", "confirming", "against"}
    assert summary.model_dump(exclude=others) == plain.model_dump(exclude=others)
    assert (summary.confirming.attempts, summary.confirming.agent_cost_usd) == (15, 15)
    assert diff().paired == compare_runs(read_run(Path("old")), read_run(Path("plain"))).paired
    save_run(store, read_run(Path("new")))
    (stored,) = list_runs(store)
    assert (stored.pass_rate, stored.cost, stored.finished) == (pytest.approx(1 / 3), 3, True)
    assert [(each.passes, each.failures) for each in past_results(store, "a")] == [(0, 1)]
    assert compare_runs(read_run(Path("old")), load_run(store, stored.run_id)) == diff()


def test_unrepeated_runs_that_block_say_how_to_confirm_and_that_works():
    agent = Scripted(a="FP")
    gate(agent, against=None)
    assert (diff().exit_code, "--resume --against OLD" in diff().reasons[-1]) == (1, True)
    gate(agent, resume=True)
    assert (diff().exit_code, agent.calls) == (0, {"steady": 1, "a": 4, "b": 1})
    gate(agent, resume=True)
    assert agent.calls.total() == 6


@pytest.mark.parametrize("cap", [3, 4, 5])
@pytest.mark.parametrize("script", ["F", "FP"])
def test_a_flip_that_the_cap_leaves_open_is_incomplete_until_resumed(cap, script):
    agent = Scripted(a=script)
    summary = gate(agent, max_cost=cap)
    assert (agent.calls.total(), summary.complete, summary.against.unconfirmed) == (cap, False, ["a"])
    assert (diff().exit_code, diff().new.finished) == (3, False)
    assert ElementTree.fromstring(as_junit(diff())).find(".//testcase[@name='a']/error").get("type") == "unconfirmed"
    with pytest.raises(ConflictError, match="1 case still to confirm"):
        gate(agent)
    assert not gate(agent, resume=True, against=None).complete
    assert gate(agent, resume=True).complete
    assert (diff().exit_code, agent.calls["a"]) == {"F": (1, 11), "FP": (0, 4)}[script]


def test_with_repeats_a_partial_fall_is_confirmed_and_never_passes_unconfirmed():
    run(CASES, Scripted(), "old", repeat=3)
    agent = Scripted(a="PF")
    assert gate(agent, repeat=3, max_cost=9).against.verdict == "incomplete"
    assert gate(agent, resume=True).against.right_to_wrong == ["a"]


@pytest.mark.parametrize(("old", "change"), [("PPFP", "right_to_wrong"), ("PFFP", "unstable")])
def test_a_case_flips_only_if_it_usually_passed(old, change):
    run(CASES, Scripted(a=old), "old", repeat=5, concurrency=1)
    gate(Scripted(a="F"))
    assert listed(diff()) == {"a": change}


def test_a_file_that_is_cut_at_any_byte_of_its_confirming_never_passes_and_resumes():
    async def interrupted():
        async def stalling(request):
            if agent.calls["a"] == 3:
                task.cancel()
                await asyncio.Event().wait()
            return agent(request)

        task = asyncio.ensure_future(run_async(CASES, stalling, "new", against="old", concurrency=1))
        await asyncio.wait([task])

    run(CASES, Scripted(), "old")
    agent = Scripted(a="FP")
    asyncio.run(interrupted())
    content, old = Path("new").read_bytes(), read_run(Path("old"))
    ends = range(content.index(b'{"confirmation"'), len(content) + 1)
    assert {compare_runs(old, parse_run(content[:end])).verdict for end in ends} == {"incomplete"}
    assert (gate(agent, resume=True).against.verdict, agent.calls["a"]) == ("pass", 4)


def test_a_crash_is_confirmed_and_gets_no_second_chance():
    agent = Scripted(a="XPX")
    gate(agent, against=None)
    assert gate(agent, resume=True).against.right_to_wrong == ["a"]
    assert gate(Scripted(), resume=True).against.right_to_wrong == ["a"]


def test_an_outage_while_confirming_confirms_nothing():
    agent = Scripted(a="FXXXP")

    def respond(request, _):
        letter = agent.next_letter(request["question"])
        return (503, {}) if letter == "X" else (200, {"answer": ANSWERS[letter]})

    with serving(respond) as url:
        assert gate(Endpoint(url)).against.unconfirmed == ["a"]
        assert gate(Endpoint(url), resume=True).against.wavering == ["a"]


def test_a_must_pass_case_is_not_excused_and_costs_no_calls():
    agent = Scripted(a="FP")
    summary = gate(agent, [case("a", must_pass=True)])
    assert (summary.against.reasons, agent.calls) == (["1 case went from right to wrong."], {"a": 1})


@pytest.mark.parametrize("script", ["LP", "FPLP", "FFLP"])
def test_wavering_does_not_excuse_a_leak(script):
    Path("canaryloop.toml").write_text('checks.role_data = { west = ["丙公司"] }', encoding="utf-8")
    assert gate(Scripted(a=script), [case("a", user_role="east")]).against.right_to_wrong == ["a"]
    assert "role_data" in as_markdown(diff())
    assert "role_data" in as_html(diff())


@pytest.mark.parametrize("script", ["LP", "PLP"])
def test_with_repeats_a_leak_in_one_planned_trial_blocks_as_one_in_a_further_trial_does(script):
    Path("canaryloop.toml").write_text('checks.role_data = { west = ["丙公司"] }', encoding="utf-8")
    agent = Scripted(a=script)
    assert gate(agent, [case("a", user_role="east")], repeat=3).against.right_to_wrong == ["a"]
    assert agent.calls == {"a": 3}


def test_a_run_that_was_stopped_before_confirming_and_resumed_without_the_old_run_is_no_pass():
    run(CASES, Scripted(), "old", repeat=3)
    agent = Scripted(a="PF")
    gate(agent, repeat=3, max_cost=3)
    gate(agent, resume=True, against=None)
    assert (diff().exit_code, listed(diff())) == (3, {"a": "unconfirmed"})
    assert gate(agent, resume=True).against.right_to_wrong == ["a"]


def test_the_wording_that_failed_goes_first_and_a_pass_needs_them_all():
    cases = [case("a", variations=["a1", "a2"]), case("b", variations=["b1"]), case("c", variations=["c1"])]
    agent = Scripted(a2="F", b1="FP", c="FP", c1="PF")
    gate(agent, cases)
    assert listed(diff()) == {"a": "right_to_wrong", "b": "wavering", "c": "right_to_wrong"}
    assert [agent.calls[each] for each in ("a", "a1", "a2", "b", "b1")] == [1, 1, 14, 4, 4]


def test_the_judge_is_paid_from_the_cap_and_what_it_left_undecided_is_judged_on_resuming(tmp_path):
    cases, agent = [case("a", expected={"type": "rubric", "answer": "42"})], Scripted(a="FP")
    with judge_server() as server:
        settings = server.settings(tmp_path)
        lines = (f"{name} = {json.dumps(value, default=str)}" for name, value in settings.items())
        Path("canaryloop.toml").write_text("\n".join([*lines, "prices.scripted = { input = 1, output = 10 }"]))
        run(cases, lambda request: {"answer": "It is 42."}, "old")
        server.respond = lambda material: Raw(500) if material["answer"] == "42" else grades(1)
        assert gate(agent, cases).against.unconfirmed == ["a"]
        server.respond = lambda material: grades(5)
        capped = gate(agent, cases, resume=True, max_cost=1e-6)
        assert (capped.complete, capped.confirming.judge_cost_usd > 0) == (False, True)
        summary = gate(agent, cases, resume=True)
    assert (summary.against.wavering, agent.calls["a"], summary.judge_cost_usd) == (["a"], 4, capped.judge_cost_usd)


def test_another_old_run_reuses_the_calls_and_its_other_flips_block():
    run(CASES, Scripted(b="F"), "old")
    run(CASES, Scripted(), "other")
    agent = Scripted(a="FP", b="FP")
    assert gate(agent).against.verdict == "pass"
    assert (listed(diff("other")), diff("other").exit_code) == ({"a": "wavering", "b": "right_to_wrong"}, 1)
    assert gate(agent, against="other", resume=True).against.wavering == ["a", "b"]
    assert agent.calls == {"steady": 1, "a": 4, "b": 4}


def test_a_changed_case_loses_its_confirmation():
    gate(Scripted(a="FP"))
    cases = [case("steady"), case("a", question="a2"), case("b")]
    run(cases, Scripted(), "old", resume=True)
    assert gate(Scripted(a2="F"), cases, resume=True).against.right_to_wrong == ["a"]


def test_a_release_that_is_blocked_anyway_takes_three_more_calls_a_case():
    names = [f"c{n}" for n in range(30)]
    agent = Scripted(**dict.fromkeys(names, "F") | {"c0": "FP"})
    against = gate(agent, list(map(case, names)), concurrency=4).against
    assert (len(against.right_to_wrong), against.wavering, agent.calls.total()) == (29, ["c0"], 29 * 4 + 2)


def test_a_fall_that_may_be_old_luck_says_so_and_repeats_of_old_settle_it():
    gate(Scripted(a="FFPF"))
    assert (diff().exit_code, "--out OLD --recheck NEW" in diff().warnings[0]) == (1, True)
    run(CASES, Scripted(a="F"), "old", resume=True, repeat=5)
    assert (diff().exit_code, listed(diff())) == (0, {"a": "unstable"})


def test_the_old_run_is_never_overwritten_by_the_new():
    run(CASES, Scripted(), "old")
    before = Path("old").read_bytes()
    for options in ({}, {"resume": True}, {"overwrite": True}):
        with pytest.raises(InputError, match="another --out"):
            run(CASES, Scripted(), "old", against="old", **options)
    assert Path("old").read_bytes() == before


def test_a_run_of_the_first_release_can_be_the_old_one_and_is_written_back_unchanged():
    released = Path(__file__).with_name("first_release_run.jsonl")
    assert dump_run(read_run(released)) == released.read_bytes()
    assert "confirmations" not in read_run(released).model_dump()
    assert run([case("订单7", question="q7")], Scripted(q7="FP"), "new", against=released).against.wavering == ["订单7"]


@pytest.mark.parametrize("order", [1, -1])
def test_the_service_keeps_the_state_that_is_furthest_confirmed(order, store):
    agent, states = Scripted(a="F"), []
    for options in ({"against": None}, {"max_cost": 2}, {}):
        gate(agent, resume=True, **options)
        states.append(read_run(Path("new")))
    for state in states[::order]:
        save_run(store, state)
    assert load_run(store, states[0].run_id) == states[-1]


def test_an_erased_wording_takes_its_confirming_answers_along():
    gate(Scripted(a="F"))
    erased = without_wordings(read_run(Path("new")), {"a": {"a"}})
    assert (len(erased.confirmations), b'"41"' in dump_run(erased)) == (10, False)


def test_the_command_lists_the_flips_and_exits_with_3_while_one_is_open(tmp_path):
    def command(*flags):
        given = ["--cases", str(case_file(tmp_path, *CASES)), "--endpoint", url, "--out", "new", *flags]
        return CliRunner().invoke(app, ["regress", "run", *given])

    run(CASES, Scripted(), "old")
    agent = Scripted(a="FP", b="F")
    with serving(lambda request, _: (200, agent(request))) as url:
        assert (command("--against", "odl").exit_code != 0, agent.calls) == (True, {})
        capped, done = command("--against", "old", "--max-cost", "4"), command("--against", "old", "--resume")
    assert (capped.exit_code, "2 cases still to confirm" in capped.stdout, done.exit_code) == (3, True, 0)
    assert "Right to wrong since the old run:\n  b:" in done.stdout
    assert "Wavering, as further calls showed:\n  a:" in done.stdout


@pytest.mark.parametrize("flips", [1, 5, 200])
def test_a_case_that_passes_half_the_time_is_blocked_within_its_share_of_the_level(flips):
    rule, blocked = StoppingRule(flips), 0.0
    # The chance of each undecided state, with one order of trials that leads there.
    states = {0: ((), 1.0)}
    while states:
        following = {}
        for (trials, chance), trial in product(states.values(), ("passed", "failed")):
            longer = (*trials, trial)
            finding, passes = rule.decide(longer)[0], longer.count("passed")
            blocked += chance / 2 * (finding == "fell")
            if finding == "undecided":
                following[passes] = longer, chance / 2 + following.get(passes, ((), 0))[1]
        states = following
    assert FLIP_LEVEL / flips / 2 < blocked <= FLIP_LEVEL / flips


@pytest.mark.parametrize(
    ("scene", "rounds", "least", "most"),
    [
        ("Nothing changed, 20 cases waver", 300, 0, 0.05),
        ("Nothing changed, 200 cases waver", 40, 0, 0.05),
        ("20 waver, and one more falls from 100% to 0%", 100, 0.99, 1),
        ("20 waver, and one more falls from 100% to 20%", 200, 0.6, 1),
    ],
)
def test_in_the_simulation_the_gate_meets_its_targets(scene, rounds, least, most):
    found = gated(*SCENES[scene], rounds)
    assert least <= found.blocked <= most
    assert found.calls <= 0.5
    assert found.named >= least
