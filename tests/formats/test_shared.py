"""Events, cases and labels forgive the same things, and refuse the same things."""

import bz2
import csv
import gzip
import io
import json
import lzma
import tarfile

import pytest

from canaryloop.errors import InputError
from canaryloop.regression.judge.labels import read_labels
from canaryloop.review.cases.files import parse_cases, read_case_file
from tests.formats.workbooks import archive, workbook
from tests.ingest.samples import json_lines, read, turn, write

QUESTIONS = ["发票怎么开？", 'Is 5" enough, or not;\nreally?']
KINDS = {
    "events": (turn(), lambda path: [event["question"] for event in read(path)[0]]),
    "cases": ({"expected": "Yes"}, lambda path: [case.question for case in read_case_file(path)]),
    "labels": ({"answer": "Yes", "label": "pass"}, lambda path: [each.question for each in read_labels(path, print)]),
}


def rows(records):
    return [list(records[0]), *(list(record.values()) for record in records)]


def as_csv(lines, delimiter=","):
    csv.writer(text := io.StringIO(), delimiter=delimiter, lineterminator="\r\n").writerows(lines)
    return text.getvalue()


def shouted(records):
    return [{name.upper().replace("_", " "): value for name, value in record.items()} for record in records]


def tarred(content):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w:gz") as packed:
        member = tarfile.TarInfo("a.csv")
        member.size = len(content)
        packed.addfile(member, io.BytesIO(content))
    return file.getvalue()


SAVED = {
    "gbk.csv": lambda records: as_csv(rows(records)).encode("gbk"),
    "semicolons.csv": lambda records: ("sep=;\r\n" + as_csv(rows(records), ";")).encode("gb18030"),
    "unicode.txt": lambda records: as_csv(rows(records), "\t").encode("utf-16"),
    "big-endian.csv": lambda records: ("\ufeff" + as_csv(rows(records))).encode("utf-16-be"),
    "titled.csv": lambda records: as_csv([["[Draft] Agent", "bi"], [], *rows(shouted(records)), ["", ""]]),
    "joined.csv": lambda records: "".join("\ufeff" + as_csv(rows([record])) for record in records),
    "fenced.csv": lambda records: f"```csv\n{as_csv(rows(records))}```\n",
    "packed.csv.gz": lambda records: gzip.compress(as_csv(rows(records)).encode("gbk")),
    "book.xlsx": lambda records: workbook(["Title"], [], *rows(shouted(records))),
    "no-suffix": lambda records: gzip.compress(workbook(*rows(records))),
    "shouted.jsonl": lambda records: json_lines(shouted(records)),
    "joined.jsonl": lambda records: b"".join(b"\xef\xbb\xbf" + json_lines([record]) for record in records),
    "powershell.json": lambda records: json.dumps(records, indent=4, ensure_ascii=False).encode("utf-16"),
}
OTHER_FORMATS = {
    r"old Excel workbook \(\.xls\)": b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600),
    r"OpenDocument file \(\.ods\)": archive({"mimetype": "", "content.xml": ""}),
    r"binary Excel workbook": archive({"[Content_Types].xml": "", "xl/workbook.bin": ""}),
    "ZIP archive": archive({"a.csv": "question"}),
    "tar archive": tarred(b"question"),
    "bzip2": bz2.compress(b"question"),
    "xz": lzma.compress(b"question"),
    "gzipped twice": gzip.compress(gzip.compress(b"question")),
    "HTML": b"<html><table><tr><td>question",
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, kind, name):
    fields, questions_in = KINDS[kind]
    records = [fields | {"question": question} for question in QUESTIONS]
    assert questions_in(write(tmp_path, name, SAVED[name](records))) == QUESTIONS


@pytest.mark.parametrize("kind", KINDS)
def test_half_of_an_emoji_becomes_a_replacement_character(tmp_path, kind):
    fields, questions_in = KINDS[kind]
    assert questions_in(write(tmp_path, "a.json", json.dumps(fields | {"question": "a\ud83d"}))) == ["a\ufffd"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("named", OTHER_FORMATS)
def test_another_format_is_named_in_its_refusal(tmp_path, kind, named):
    with pytest.raises(InputError, match=f"a.csv: This is .*{named}"):
        KINDS[kind][1](write(tmp_path, "a.csv", OTHER_FORMATS[named]))


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("[1] The returns policy", {"type": "rubric", "answer": "[1] The returns policy"}),
        ("{name} is filled in", {"type": "rubric", "answer": "{name} is filled in"}),
        ('["7 天"]', {"type": "keywords", "include": ["7 天"]}),
    ],
)
def test_an_expected_answer_may_begin_with_a_bracket(cell, expected):
    (case,) = parse_cases(as_csv([["question", "expected"], ["Why?", cell]]).encode())
    assert case.expected.model_dump(exclude_defaults=True) == expected


@pytest.mark.parametrize("cell", ['["a", "b', "['a']", "{type: exact}"])
def test_an_expectation_that_was_meant_as_json_is_not_taken_for_an_answer(cell):
    with pytest.raises(InputError, match="'expected': it is not JSON"):
        parse_cases(as_csv([["question", "expected"], ["Why?", cell]]).encode())


def test_a_cases_times_counts_and_truths_are_spelled_as_in_event_files():
    lines = ["a,9/3/2026 8:00,１２,是", 'b,9/14/2026 1:00 PM,"1,200",n/a', "c,-,1.200E+03,no"]
    text = "\n".join(["question,asked_at,max_steps,must_pass", *lines])
    read_back = [(case.record().get("asked_at"), case.max_steps, case.must_pass) for case in parse_cases(text.encode())]
    assert read_back == [("2026-09-03T08:00:00Z", 12, True), ("2026-09-14T13:00:00Z", 1200, False), (None, 1200, False)]
    with pytest.raises(InputError, match=r"Line 2 .*'asked_at'.*does not tell the day from the month"):
        parse_cases(b"question,asked_at\na,9/3/2026")


def test_remarks_beside_cases_and_agents_that_look_alike_get_notes():
    notes = []
    cases = parse_cases("序号,agent,question,Notes\n1,Shop,a,ask Sales\n2,shop,b,".encode(), note=notes.append)
    assert [case.question for case in cases] == ["a", "b"]
    assert notes[0] == 'Not read, since a case keeps no remarks: "Notes", "序号".'
    assert notes[1].startswith('The agents "Shop" and "shop" differ only')


def test_a_label_whose_cells_say_there_is_no_value_has_no_criteria(tmp_path):
    (tmp_path / "labels.csv").write_text("question,answer,label,criteria,evidence,history\nWhy?,N/A,fail,N/A,-,-\n")
    (label,) = read_labels(tmp_path / "labels.csv", pytest.fail)
    assert (label.answer, label.criteria, label.evidence, label.history) == ("N/A", [], [], [])
