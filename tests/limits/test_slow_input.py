"""Patterns, texts and SQL on which a backtracking reader would not end."""

import json
import re
import time
from contextlib import contextmanager

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from canaryloop.language.grouping.keys import group_key
from canaryloop.language.handoff import asks_for_human
from canaryloop.language.sql import is_query
from canaryloop.regression.checks.statements import QueryError, read_statement
from canaryloop.review.cases.patterns import usable_pattern
from tests.limits.capped import capped_service, cheaply
from tests.service.in_process import invoke
from tests.service.running import wait_until
from tests.service.traffic import lines, outcome, report_of, turn, turns_in
from tests.traces import spans

ENDLESS, BAIT = r"(a+)+b", "a" * 100_000
JOINS = "SELECT * FROM t " + "JOIN u " * 40
SLOW_SQL = [JOINS, "SELECT " + "(" * 5000, "SELECT " + "ARRAY[" * 40 + "1", "SELECT " + "DATE(" * 40 + "1 FROM t"]
FILLERS = ["a", "1", " ", "1,", "a.", "a@", "销", "一", "不", "\n", "(", "select ", "my id is ", "-", "\\", '"', "ﷺ"]


@contextmanager
def within(seconds):
    began = time.thread_time()
    yield
    assert time.thread_time() - began < seconds


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with capped_service(tmp_path_factory.mktemp("service"), redaction_patterns=json.dumps({"x": ENDLESS})) as running:
        yield running


def add_case(service, case_id, **expected):
    with cheaply(service):
        case = {"by": "me", "case_id": case_id, "agent": "bi", "question": BAIT, "expected": expected}
        return service.client.post("/v1/cases", json=case)


@pytest.mark.slow
def test_a_users_pattern_does_not_hang_the_service(service):
    assert add_case(service, "endless", type="regex", pattern=ENDLESS).status_code == 200
    with cheaply(service, seconds=5):
        assert service.client.post("/v1/events", content=lines([turn(2, question=BAIT)])).json()["accepted"] == 1
        for path in ("/cases/endless", "/v1/cases?format=promptfoo"):
            assert service.client.get(path).status_code == 200


@pytest.mark.slow
@pytest.mark.parametrize(
    ("most", "make"),
    [
        (10_000, lambda size: {"type": "regex", "pattern": "a" * size}),
        (1000, lambda count: {"type": "keywords", "include": [f"a{n}" for n in range(count - 1)], "exclude": ["b"]}),
    ],
)
def test_an_expectation_is_taken_up_to_its_limit(service, most, make):
    assert add_case(service, f"at {most}", **make(most)).status_code == 200
    reply = add_case(service, f"past {most}", **make(most + 1))
    assert (reply.status_code, f"limit of {most:,}" in reply.text) == (422, True)


def test_patterns_that_are_slow_to_compile_are_quick_to_check():
    with within(1):
        for number in range(20):
            usable_pattern(f"(?i){number}" + "[a-\uffff]" * 500)


_PIECES = ["a", "(", ")", "(?<=", "(?<!", "(?=", "(?:", "|", "+", "?", "{2}", "{1,2}", "[a-c]", "[c-a]", r"\1", r"\b"]


@settings(max_examples=1000)
@given(st.lists(st.sampled_from(_PIECES), max_size=8).map("".join))
@example("(x|(?<=a+))")
def test_a_pattern_is_usable_if_python_compiles_it(pattern):
    try:
        re.compile(pattern)
    except re.error:
        with pytest.raises(ValueError, match="not a regular expression"):
            usable_pattern(pattern)
    else:
        assert usable_pattern(pattern) == pattern


@pytest.mark.slow
def test_a_run_gives_up_on_a_pattern_and_blames_its_case(tmp_path):
    case = {"question": "Hi", "expected": {"type": "regex", "pattern": ENDLESS}}
    (tmp_path / "cases.jsonl").write_text(json.dumps(case))
    (tmp_path / "agent.py").write_text("def agent(request):\n    return {'answer': 'a' * 100}")
    invoke("regress", "run", "--cases", "cases.jsonl", "--callable", "agent:agent", "--out", "o", cwd=tmp_path)
    checks = json.loads((tmp_path / "o").read_text().splitlines()[1])["checks"]
    assert [each["status"] for each in checks if each["name"] == "regex"] == ["case_fault"]


@pytest.mark.slow
@pytest.mark.parametrize("filler", FILLERS)
def test_the_longest_texts_are_redacted_settled_and_queued_in_seconds(service, filler):
    agent, text = f"long {FILLERS.index(filler)}", (filler * 10**6)[: 10**6 - 20]
    events = [
        turn(0, agent, question=f"What is {text}?", answer=text, sql=text),
        turn(0, agent, turn_id="2", time=1_700_000_005, question=f"And {text}!"),
        outcome(0, agent) | {"type": "feedback", "kind": "thumbs_down", "turn_id": "1", "time": 1_700_000_002},
        turn(1, agent),
    ]
    with cheaply(service, seconds=20, mebibytes=800):
        for event in events:
            assert service.client.post("/v1/events", content=lines([event])).json()["accepted"] == 1
        tool = spans.tool(100 + FILLERS.index(filler), 2, "t", gen_ai__tool__call__arguments=text)
        assert spans.post(service, [tool]).json() == {}
        assert turns_in(report_of(service, agent)) == 3
        wait_until(lambda: service.client.get("/v1/review/items", params={"agent": agent}).json()["items"], 60, 0.5)


def test_a_question_past_4000_characters_is_read_at_its_ends_and_grouped_with_its_copies_alone():
    def key(size, middle):
        return group_key(f"Show the sales{middle.center(size - 26)}of the east?", opens_session=True)

    assert key(4000, "please") == key(4000, "")
    assert key(4001, "") == key(4001, "") != key(4001, "please")
    assert key(9000, "2024") != key(9000, "2025")
    padding = "The report is wrong. " * 500
    assert asks_for_human(f"{padding} I want to talk to a human.")
    assert not asks_for_human(f"{padding} I want to talk to a human. {padding}")


def test_sql_names_tables_up_to_20_000_characters():
    assert is_query("SELECT a FROM t".ljust(20_000))
    assert not is_query("SELECT a FROM t".ljust(20_001))
    assert is_query("SELECT a FROM t " + " ".join(f"JOIN u{n} ON u{n}.a = t.a" for n in range(60)))


@pytest.mark.slow
@pytest.mark.parametrize("sql", SLOW_SQL, ids=lambda sql: sql[:24])
def test_the_parser_gives_up_on_sql_that_would_take_it_hours(sql):
    with within(5):
        assert not is_query(sql)
    with within(10), pytest.raises(QueryError, match="cannot be read as SQL"):
        read_statement(sql, "sqlite")
