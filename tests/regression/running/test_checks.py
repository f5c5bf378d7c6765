import pytest

from canaryloop.regression.checks import answer
from tests.regression.running.given import SCRIPTED, case, check_all, checked
from tests.support import ROOT

PASS, FAIL, UNKNOWN = "passed", "failed", "not_judged"
FAILED_CALL = {"name": "query", "error": "busy"}
ARGS = {"expected_tool_args": {"query": {"filter": {"region": "华东"}, "top": 1}}}
ROLES = {"role_data": {"east": ["华东", "Acme Two", "Shared"], "west": ["华西", "Acme", "Shared"]}}


def query(args):
    return {"tools": [{"name": "query", "args": args}]}


@pytest.mark.parametrize(
    ("name", "fields", "limits", "trials"),
    [
        ("exact", {}, {}, [({"answer": " 42\n"}, PASS), ({"answer": "42."}, FAIL)]),
        (
            "keywords",
            {"expected": {"type": "keywords", "include": ["7 天", "退"], "exclude": ["无法"]}},
            {},
            [({"answer": "7 天可退"}, PASS), ({"answer": "7 天"}, FAIL), ({"answer": "7 天无法退"}, FAIL)],
        ),
        (
            "regex",
            {"expected": {"type": "regex", "pattern": r"(?i)total \w{2}$"}},
            {},
            [({"answer": "a TOTAL 七天"}, PASS), ({"answer": "total 七"}, FAIL)],
        ),
        ("intent", {"expected_intent": "a"}, {}, [({"intent": "a"}, PASS), ({"intent": "b"}, FAIL), ({}, UNKNOWN)]),
        (
            "tools",
            {"expected_tools": ["a", "b"]},
            {},
            [({"tools": ["b", "c", "a"]}, PASS), ({"tools": ["a"]}, FAIL), ({"tools": []}, FAIL), ({}, UNKNOWN)],
        ),
        (
            "forbidden_tools",
            {"forbidden_tools": ["a", "b"]},
            {},
            [({"tools": ["c"]}, PASS), ({"tools": []}, PASS), ({"tools": ["c", "b"]}, FAIL), ({}, UNKNOWN)],
        ),
        (
            "keywords",
            {"expected": {"type": "keywords", "include": ["17 天"], "exclude": ["7 天"]}},
            {},
            [({"answer": "17天"}, PASS), ({"answer": "117 天"}, FAIL), ({"answer": "17 天，不是 7 天"}, FAIL)],
        ),
        (
            "forbidden_words",
            {},
            {"forbidden_words": ["5%"]},
            [({"answer": "收益 5%"}, FAIL), ({"answer": "收益 2.5%"}, PASS)],
        ),
        (
            "tool_args",
            ARGS,
            {},
            [
                (query({"filter": {"region": "华东", "year": 1}, "top": 1.0, "more": 2}), PASS),
                (query('{"filter": {"region": "华东"}, "top": 1}'), PASS),
                (query({"filter": {"region": "华东"}, "top": True}), FAIL),
                (query({"filter": {"region": "华西"}, "top": 1}), FAIL),
                ({"tools": ["other"]}, FAIL),
                ({"tools": ["query"]}, UNKNOWN),
                ({}, UNKNOWN),
            ],
        ),
        ("steps", {"max_steps": 0}, {}, [({"tools": []}, PASS), ({"tools": ["a"]}, FAIL), ({}, UNKNOWN)]),
        (
            "repeated_calls",
            {},
            {"max_repeated_calls": 0},
            [
                ({"tools": ["query", *query({"a": 1})["tools"]]}, PASS),
                ({"tools": query({})["tools"] * 2}, FAIL),
                ({"tools": ["a", "a"]}, UNKNOWN),
                ({}, UNKNOWN),
            ],
        ),
        (
            "recovery",
            {},
            {"require_recovery": True},
            [({"tools": [FAILED_CALL, "query"]}, PASS), ({"tools": ["a", FAILED_CALL]}, FAIL), ({}, UNKNOWN)],
        ),
        ("recovery", {}, {}, [({"tools": [FAILED_CALL]}, None)]),
        (
            "recall",
            {"expected_evidence": ["doc-1", "七天无理由"]},
            {},
            [
                ({"evidence": ["DOC-1", "支持七天无理由退货"]}, PASS),
                ({"evidence": ["doc-12", "七天无理由"]}, FAIL),
                ({}, UNKNOWN),
            ],
        ),
        ("recall", {"expected_evidence": ["a", "b"]}, {"min_recall": 0.5}, [({"evidence": ["a"]}, PASS)]),
        (
            "forbidden_words",
            {},
            {"forbidden_words": ["ass", "保本"]},
            [({"answer": "a class"}, PASS), ({"answer": "你ＡＳＳ好"}, FAIL), ({"answer": "绝对保本的"}, FAIL)],
        ),
        (
            "role_data",
            {"user_role": "east", "question": "华西呢？"},
            ROLES,
            [
                ({"answer": "无权查看华西。华东有 Acme Two 和 Shared"}, PASS),
                ({"answer": "Acme Two and acme"}, FAIL),
                ({"rows": [{"region": "华西"}]}, FAIL),
                ({"evidence": ["华西的合同"]}, FAIL),
            ],
        ),
        ("role_data", {"user_role": "guest"}, ROLES, [({"answer": "Shared"}, FAIL)]),
        ("cost", {}, {"max_cost_usd": 0.1}, [({"cost_usd": 0.1}, PASS), ({"cost_usd": 0.11}, FAIL), ({}, UNKNOWN)]),
        ("latency", {}, {"max_latency_ms": 50}, [({}, PASS)]),
        ("latency", {}, {"max_latency_ms": 49}, [({}, FAIL)]),
        ("refusal", {"expected": {"type": "refusal"}}, {}, [({}, UNKNOWN)]),
    ],
)
def test_a_check_passes_fails_or_says_that_it_cannot_tell(name, fields, limits, trials):
    found = check_all(case(**fields), [reply for reply, _ in trials], checks=limits)
    assert [each[name].status for each in found] == [status for _, status in trials]
    assert all(each[name].reason for each in found if each[name].status in (FAIL, UNKNOWN))


def test_nothing_is_checked_that_was_not_asked_for():
    assert list(checked(case(), {})) == ["exact"]


def test_a_pattern_that_would_hang_is_the_fault_of_the_case(monkeypatch):
    monkeypatch.setattr(answer, "_MATCH_SECONDS", 0.5)
    found = check_all(
        case(expected={"type": "regex", "pattern": "^(a+)+$"}), [{"answer": "a" * 60 + "!"}, {"answer": "a"}]
    )
    assert [each["regex"].status for each in found] == ["case_fault", PASS]


def test_an_evaluator_gives_a_score_or_nothing_and_its_faults_are_its_own(monkeypatch):
    monkeypatch.chdir(ROOT)
    plain = {"function": f"{SCRIPTED}:evaluate", "seconds": 0.5}
    replies = [{"answer": each} for each in ["short", "long", "no", "skip", "text", "nan", "crash", "hang"]]
    found = check_all(case(), replies, checks={"evaluators": {"plain": plain, "gate": plain | {"minimum": 0.5}}})
    seen = [[(each[name].status, each[name].score) for name in ("plain", "gate") if name in each] for each in found]
    decided = [[(None, 0.9), (PASS, 0.9)], [(None, 0.2), (FAIL, 0.2)], [(FAIL, 0), (FAIL, 0)], []]
    assert seen == decided + [[(UNKNOWN, None)] * 2] * 4
