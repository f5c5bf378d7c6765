import json

import pytest

from canaryloop.clock import utc_now
from canaryloop.errors import InputError
from canaryloop.regression.judge.pairwise import compare_runs
from canaryloop.regression.runs.models import Attempt, Check, Run, RunCase
from canaryloop.regression.runs.replies import Reply
from canaryloop.regression.runs.run_file import dump_run
from canaryloop.review.cases.models import make_case
from tests.judge_server import Raw
from tests.service.in_process import invoke


def case(name, reference="42"):
    return make_case({"case_id": name, "question": name, "expected": {"type": "rubric", "answer": reference}})


def run_of(reference="42", **answers):
    checks = [Check(layer="result", name="rubric", status="passed")]
    attempts = [
        Attempt(case_id=name, reply=text and Reply(answer=text), checks=checks) for name, text in answers.items()
    ]
    cases = [RunCase.of(case(name, reference)) for name in answers]
    return Run(run_id="r", started_at=utc_now(), cases=cases, attempts=attempts)


def prefers_good_then_first(material):
    if material["first_answer"] == "broken":
        return Raw(500)
    return {"reason": "Scripted.", "better": "second" if material["second_answer"] == "good" else "first"}


OLD = run_of(up="bad", down="good", order="a", same="a", crash="a", fault="a", gone="a")
NEW = run_of(up="good", down="bad", order="b", same="a", crash=None, fault="broken", added="a")


@pytest.fixture
def compare(server, with_judge):
    server.respond = prefers_good_then_first
    return lambda old, new, cases=None: with_judge(lambda judge: compare_runs(judge, old, new, cases, lambda *_: None))


def test_a_side_wins_only_in_both_orders(compare, server):
    preference = compare(OLD, NEW)
    better = {"up": "new", "down": "old", "order": "tie", "same": "tie", "crash": "old", "fault": "not_judged"}
    assert {pair.case_id: pair.better for pair in preference.pairs} == better
    assert (preference.orders_disagree, preference.left_out) == (1, ["added", "gone"])
    assert preference.new_share.value == pytest.approx(1 / 3)
    assert len(server.requests) == 8
    assert compare(NEW, OLD).counts == {"old": 1, "new": 2, "tie": 2, "not_judged": 1}


def test_two_runs_without_an_answer_are_no_tie(compare):
    with pytest.raises(InputError, match="nothing to compare"):
        compare(run_of(a=None), run_of(a=None))


def test_the_cases_add_their_reference_and_must_be_those_that_were_run(compare, server):
    old, new = run_of(a="bad"), run_of(a="good")
    compare(old, new, [case("a")])
    assert [material["reference_answer"] for material in server.materials] == ["42", "42"]
    with pytest.raises(InputError, match="'a' is missing or has changed"):
        compare(old, new, [case("a", "43")])
    with pytest.raises(InputError, match="no case in common"):
        compare(old, run_of("43", a="good"))


def test_the_command_fails_while_a_case_is_not_judged(server, tmp_path):
    server.respond = prefers_good_then_first
    (tmp_path / "old").write_bytes(dump_run(OLD))
    (tmp_path / "new").write_bytes(dump_run(NEW))
    command = ("judge", "compare", "old", "new")
    unset = invoke(*command, cwd=tmp_path)
    assert unset.returncode == 2 and "No judge is set up" in unset.stderr
    shown = invoke(*command, cwd=tmp_path, **server.settings(tmp_path))
    assert shown.returncode == 1
    assert (
        "New is better in 1 case, and old in 2. Ties: 2, 1 of them" in shown.stdout and "uncalibrated" in shown.stdout
    )
    server.script = [{"reason": "", "better": "second"}]
    again = invoke(*command, "--json", cwd=tmp_path, **server.settings(tmp_path))
    assert (again.returncode, json.loads(again.stdout)["counts"]["not_judged"]) == (0, 0)
