import csv
import io
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from canaryloop.errors import InputError
from canaryloop.review.cases.exports import export, replace_file
from canaryloop.review.cases.files import parse_cases
from canaryloop.review.cases.spreadsheet import write_csv
from tests.review.cases.samples import HOSTILE, case, case_full_of

FULL = case(
    asked_at="2026-09-14T16:00:00+08:00",
    expected={"type": "result_match", "reference_sql": "SELECT 1", "tolerance": 0.001, "database": "sales"},
    expected_intent="query",
    expected_tools=["look", "sum"],
    expected_tool_args={"look": {"region": "华东", "limit": None}},
    expected_evidence=["[1] a passage", "two\nlines"],
    max_steps=0,
    must_pass=True,
    cause="data",
    source="online_feedback_2026-09",
    provenance={"item": "i", "session_id": "1", "reasons": ["handoff"]},
)


def read(records, agent=None):
    return parse_cases(json.dumps(records, indent=1).encode(), agent)


@pytest.mark.parametrize("form", ["jsonl", "csv"])
def test_an_export_reads_back_to_the_same_cases(form):
    cases = [*(case_full_of(text, f"{number:02}") for number, text in enumerate(HOSTILE)), FULL]
    assert parse_cases(export(cases, form).content) == cases


@settings(max_examples=150)
@given(st.text("'\"=[{1e \t\r\n\\,;\0\x85\u2028\ufeff中a", min_size=1, max_size=6).filter(str.strip))
def test_any_text_survives_csv(text):
    cases = [case_full_of(text)]
    assert parse_cases(export(cases, "csv").content) == cases


def test_no_cell_is_a_formula_or_a_number_and_excel_is_told_the_encoding():
    content = export([case_full_of(text, str(number)) for number, text in enumerate(HOSTILE)], "csv").content
    assert content.startswith(b"\xef\xbb\xbf")
    cells = [cell for row in csv.reader(io.StringIO(content.decode("utf-8-sig"), newline="")) for cell in row]
    assert [cell for cell in cells if re.match(r"\s*[=+\-@]|\d+$", cell)] == []
    assert {"'=1+1", "'007"} <= set(cells)


def test_json_lines_are_sorted_and_keep_chinese_readable():
    cases = [case("b", question="销售额？"), case("a", recorded_tools=[{"name": "x", "args": {"b": 1, "a": 2}}])]
    content = export(cases, "jsonl").content
    assert content == export(cases[::-1], "jsonl").content
    first, second = content.decode().splitlines()
    assert '"args": {"a": 2, "b": 1}' in first
    assert second == (
        '{"case_id": "b", "agent": "bi", "question": "销售额？", "history": [], "variations": [], '
        '"expected": {"type": "exact", "answer": "42"}, "expected_tools": [], "tags": []}'
    )


def test_a_plain_list_becomes_rubrics_with_ids_that_follow_the_question():
    [first] = read([{"question": "退货几天？", "expected": "7 天", "category": "售后"}], "shop")
    [again] = read([{"question": "退货几天？", "expected": 14}], "shop")
    assert (first.scenario, first.expected.type, first.expected.answer) == ("售后", "rubric", "7 天")
    assert (again.case_id, again.expected.answer) == (first.case_id, "14")
    assert first.case_id == "shop-16a4bdd8bc"


def test_records_with_variations_and_keywords_keep_all_that_they_say():
    record = {
        "user_input_variations": ["我要退款", "钱能退吗"],
        "expected_intent": "refund",
        "expected_action": "start_refund",
        "expected_output_keywords": ["退款"],
        "unexpected_output_keywords": ["无法"],
    }
    [made] = read(record)
    assert (made.question, made.variations) == ("我要退款", ["钱能退吗"])
    assert (made.expected_intent, made.expected_tools) == ("refund", ["start_refund"])
    assert (made.expected.include, made.expected.exclude) == (["退款"], ["无法"])


@pytest.mark.parametrize(
    "saved",
    [
        b'\xef\xbb\xbf{"question": "Why, 1.10?", "expected": 1.10}\r\n\r\n',
        b'[\r{"question": "Why, 1.10?",\r"expected": "1.10"},\r]',
        b'question,expected\n"Why, 1.10?",1.10\n,\n',
        b"Our cases\r\n\r\n Question ;Expected;\r\nWhy, 1.10? ;1.10;\r\nQuestion;Expected;\r\n",
        b"expected\tquestion\r1.10\tWhy, 1.10?",
    ],
)
def test_a_file_as_people_save_it_reads_as_a_clean_one(saved):
    assert parse_cases(saved) == read({"question": "Why, 1.10?", "expected": "1.10"})


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"expected": {"type": "regex", "pattern": "("}}, "'expected.regex.pattern': is not a regular expression"),
        ({"expected": {"type": "keywords", "include": []}}, "'expected.keywords': needs at least one keyword"),
        ({"expected": {"type": "keywords", "include": [" "]}}, "'expected.keywords.include.0': should not be blank"),
        ({"expected": {"type": "keywords", "include": ["not ok"], "exclude": ["ok"]}}, "can never pass"),
        ({"expected": {"type": "result_match", "reference_sql": " "}}, "reference_sql': should not be blank"),
        ({"expected": {"type": "result_match", "reference_sql": "x", "tolerance": -1}}, "tolerance': Input should be"),
        ({"expected": {"type": "rubric"}}, "needs an answer, criteria or evidence"),
        ({"expected": {"type": "similar"}}, "Wrong field 'expected'"),
        ({"expected_output_keywords": [""]}, "'expected_output_keywords.0': should not be blank"),
        ({"question": " "}, "'question': should not be blank"),
        ({"category": ["a"]}, "Wrong field 'category'"),
        ({"expectd": "typo"}, "'expectd': there is none of that name"),
        ({"question": "Fine?", "expected": "other"}, "differs from the case on line 1"),
    ],
)
def test_a_bad_record_is_named_by_line_and_field(fields, said):
    content = '{"question": "Fine?"}\n\n' + json.dumps({"question": "Why?"} | fields)
    with pytest.raises(InputError, match=r"^Line 3 \(record 2\): .*" + re.escape(said)):
        parse_cases(content.encode())


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"", "empty"),
        (b'{"question": "a"}\n{"question": "b', "without its pair on line 2"),
        (b'[{"question": "a"},\n', "cut off"),
        (b'{"question": "a", "question": "b"}', "given twice"),
        (b'["a"]', "should be an object"),
        ("question\n上个月的销售额\n".encode().replace(b"\x9c", b""), "Line 2: The text is not UTF-8"),
        (b'{"question": "a"}\n{"question": b}', "Line 2 .* not JSON"),
        (b"question,expected\na,b,c\n", "Line 2 .* this row has 3"),
        (b'question,expected\n"a,b\nc,d\n', "Line 2 .* quote that is not closed"),
        (b"question,owner\na,b\n", "no field 'owner'"),
        (b"a,b\n", "the column 'question'"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(content, said):
    with pytest.raises(InputError, match=said):
        parse_cases(content)


def test_a_file_is_replaced_whole_or_not_at_all(tmp_path, monkeypatch):
    file = tmp_path / "cases" / "bi.jsonl"
    assert [replace_file(file, b"old"), replace_file(file, b"old")] == [True, False]

    def disk_full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", disk_full)
    with pytest.raises(InputError, match="No space left"):
        replace_file(file, b"new")
    assert [(each.name, each.read_bytes()) for each in file.parent.iterdir()] == [("bi.jsonl", b"old")]


def test_a_cell_that_says_there_is_no_value_is_no_tool_and_no_variation():
    typed = b"question,expected,expected_tools,variations,history\nWhy?,N/A,N/A,-,-\n"
    assert parse_cases(typed, "bi") == parse_cases(b"question,expected\nWhy?,N/A\n", "bi")


def test_a_tool_whose_name_looks_like_no_value_survives_a_table():
    odd = case(expected_tools=["none"], variations=["-"])
    assert parse_cases(write_csv([odd]).encode()) == [odd]


def test_the_rule_below_a_markdown_tables_header_is_no_case():
    table = b"| question | expected |\n|:---|---|\n| Why? | Because. |\n"
    assert [each.question for each in parse_cases(table, "bi")] == ["Why?"]


@pytest.mark.parametrize("column", ["case_id", "id"])
def test_an_id_that_a_spreadsheet_has_rounded_is_refused(column):
    with pytest.raises(InputError, match="rounded by a spreadsheet"):
        parse_cases(f"{column},question\n1.23457E+17,Why?\n".encode())


@pytest.mark.parametrize(
    ("text", "items"),
    [
        ("guaranteed, risk-free", ["guaranteed", "risk-free"]),
        ("保本、稳赚", ["保本", "稳赚"]),
        ("1,720", ["1,720"]),
        ('"Yes, we can"; 1,720，元', ["Yes, we can", "1,720", "元"]),
    ],
)
def test_one_text_of_keywords_tags_or_tools_is_a_list(text, items):
    names = ["unexpected_output_keywords", "tags", "forbidden_tools"]
    csv.writer(table := io.StringIO()).writerows([["question", *names], ["Why?", text, text, text]])
    made = [*parse_cases(table.getvalue().encode()), *read({"question": "Why?"} | dict.fromkeys(names, text))]
    assert [(each.expected.exclude, each.tags, each.forbidden_tools) for each in made] == [(items, items, items)] * 2
    [own] = read({"question": "Why?", "expected": {"type": "keywords", "include": text}, "expected_tools": text})
    assert (own.expected.include, own.expected_tools) == (items, items)


def test_an_export_of_the_first_release_keeps_its_items_whole():
    header = (
        "case_id,agent,scenario,difficulty,question,history,variations,user_role,asked_at,expected,expected_intent,"
        "expected_tools,expected_tool_args,expected_evidence,max_steps,must_pass,recorded_tools,tags,cause,source,"
        "provenance"
    )
    cells = {"case_id": "one", "question": "Why?", "variations": '"Why"', "tags": "a, b\n保本、稳赚"}
    writer, notes = csv.DictWriter(table := io.StringIO(), header.split(",")), []
    writer.writeheader()
    writer.writerow(cells)
    [made] = parse_cases(table.getvalue().encode(), note=notes.append)
    assert (made.variations, made.tags) == (['"Why"'], ["a, b", "保本、稳赚"])
    assert '"a, b" is one item' in notes[0]


def test_a_file_to_run_needs_its_questions():
    with pytest.raises(InputError, match=r"Line 2 .*'question'"):
        parse_cases(b"id,scenario\n1,sales\n")
