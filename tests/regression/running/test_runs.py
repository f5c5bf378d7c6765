import asyncio
import json
from itertools import cycle

import pytest

from canaryloop.errors import ConflictError, InputError, NotFoundError
from canaryloop.regression.api import run
from canaryloop.regression.runs.journal import open_journal
from canaryloop.regression.runs.run_file import read_run
from canaryloop.regression.runs.selection import Filters
from canaryloop.review.cases.models import make_case
from tests.regression.running.given import case, serving

MANY = [case(f"c{number}") for number in range(30)]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "runs" / "run.jsonl"


@pytest.fixture
def agent():
    async def answer(request):
        answer.asked.append(request["question"])
        answer.busy += 1
        answer.most = max(answer.most, answer.busy)
        await asyncio.sleep(0.03)
        answer.busy -= 1
        return {"answer": "42", "cost_usd": 0.1}

    answer.asked, answer.busy, answer.most = [], 0, 0
    return answer


def test_every_wording_is_run_and_recorded_and_drafts_are_named(agent, out, caplog):
    cases = [case("a", agent="bi", variations=["甲", "a"]), case("b"), case("later", expected=None)]
    summary = run(cases, agent, out, version="v2", repeat=2, concurrency=3)
    assert (sorted(agent.asked), agent.most) == (["a", "a", "b", "b", "甲", "甲"], 3)
    assert (summary.passed, summary.complete, summary.agent_cost_usd) == (True, True, pytest.approx(0.6))
    stored = read_run(out)
    assert (stored.agent, stored.version, len(stored.cases), len(stored.attempts)) == ("bi", "v2", 2, 6)
    assert "drafts, with no expectation: later" in caplog.text


def test_a_case_that_wavers_is_unstable(out):
    answers = cycle(["42", "42", "42", "41"])
    summary = run([case()], lambda request: {"answer": next(answers)}, out, repeat=4)
    assert (summary.cases[0].result, summary.pass_rate, summary.agent_cost_usd) == ("unstable", 0.75, None)


def test_the_cap_holds_at_any_concurrency_and_the_run_resumes(agent, out):
    summary = run(MANY, agent, out, max_cost=1, concurrency=30)
    assert (len(agent.asked), summary.attempts_left, summary.complete, summary.passed) == (10, 20, False, False)
    out.write_bytes(out.read_bytes()[:-20])
    with pytest.raises(ConflictError, match="--resume"):
        run(MANY, agent, out)
    resumed = run(MANY, agent, out, resume=True, concurrency=30)
    assert (len(agent.asked), resumed.complete, resumed.run_id) == (31, True, summary.run_id)
    assert len(read_run(out).attempts) == 30


def test_a_cap_that_cannot_count_says_so(out, caplog):
    run([case()], lambda request: {"answer": "42"}, out, max_cost=1)
    assert "cap cannot count" in caplog.text


def test_an_old_run_gains_only_the_cases_that_it_lacks_or_that_changed(agent, out):
    run(map(case, ["same", "retagged", "changed", "retired"]), agent, out, version="v1", repeat=2)
    agent.asked.clear()
    cases = [case("same"), case("retagged", tags=["t"]), case("changed", question="now"), case("new")]
    assert run(cases, agent, out, resume=True).attempts == 8
    assert sorted(agent.asked) == ["new", "new", "now", "now"]
    stored = read_run(out)
    assert (stored.version, len(stored.attempts)) == ("v1", 10)
    assert [each.case_id for each in stored.cases if each.tags] == ["retagged"]
    with pytest.raises(ConflictError, match="'v1', not 'v2'"):
        run(cases, agent, out, resume=True, version="v2")


def test_a_stored_reply_is_checked_again_without_the_agent(out, monkeypatch):
    cases = [case(expected={"type": "result_match", "reference_sql": "SELECT 1"})]
    assert run(cases, lambda request: {"answer": "", "rows": [1]}, out).cases[0].result == "not_judged"
    monkeypatch.setenv("CANARYLOOP_DATABASES", '{"bi": {"url": "sqlite://"}}')
    assert run(cases, lambda request: 1 / 0, out, resume=True).passed
    assert len(read_run(out).attempts) == 1


def test_a_stored_reply_goes_to_a_judge_that_was_set_up_later(agent, out, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    cases = [case(expected={"type": "refusal"})]
    assert not run(cases, agent, out).complete

    def judge(request, headers):
        fields = request["response_format"]["json_schema"]["schema"]["properties"]
        content = {name: each.get("enum", [each.get("type") == "boolean" or "So."])[0] for name, each in fields.items()}
        return 200, {"choices": [{"message": {"content": json.dumps(content)}, "finish_reason": "stop"}]}

    with serving(judge) as url:
        for name, value in {"CANARYLOOP_JUDGE_URL": url, "CANARYLOOP_JUDGE_MODEL": "scripted", "no_proxy": "*"}.items():
            monkeypatch.setenv(name, value)
        summary = run(cases, agent, out, resume=True)
    assert (summary.complete, len(agent.asked), read_run(out).judge.model) == (True, 1, "scripted")


def test_only_a_finished_run_is_replaced_unasked(agent, out):
    assert run([case()], agent, out).run_id != run([case()], agent, out).run_id
    out.write_text(json.dumps(case()) + "\n")
    with pytest.raises(ConflictError, match="other than a run"):
        run([case()], agent, out)
    with open_journal(out), pytest.raises(ConflictError, match="Another run"):
        run([case()], agent, out, overwrite=True)
    assert run([case()], agent, out, overwrite=True).passed


@pytest.mark.parametrize(
    ("cases", "options"), [([], {}), ([case(), case()], {}), (MANY, {"timeout": 0}), (MANY, {"repeats": 2})]
)
def test_mistakes_are_refused(cases, options, agent, out):
    with pytest.raises(InputError):
        run(cases, agent, out, **options)


def test_filters_combine_and_a_misspelt_one_is_an_error():
    cases = [make_case(each) for each in (case("a1", tags=["x"]), case("a2", must_pass=True), case("b[1]", tags=["x"]))]

    def ids(**filters):
        return [each.case_id for each in Filters(**filters).apply(cases)]

    assert ids(case_ids=["a*"], tags=["x"]) == ["a1"]
    assert (ids(case_ids=["b[1]", "a2"]), ids(must_pass=True)) == (["a2", "b[1]"], ["a2"])
    with pytest.raises(NotFoundError, match="tag 'y'"):
        ids(tags=["x", "y"])
