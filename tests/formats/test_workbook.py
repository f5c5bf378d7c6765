"""Workbooks give what their user sees, or a refusal that names the cell."""

import time
from datetime import date, datetime, timedelta

import pytest

from canaryloop.errors import InputError
from canaryloop.ingest.files import load
from canaryloop.review.cases.files import parse_cases
from tests.formats.workbooks import rewritten, workbook
from tests.ingest.samples import read, turn, write

HEADER = ["type", "agent", "time", "version", "session_id", "turn_id"]
ROW = ["turn", "bi", datetime.fromisoformat("2026-09-14 08:00"), (1.1, "0.00"), (7, "000"), 1]


def events_of(tmp_path, content, **options):
    events, messages = read(write(tmp_path, "a.xlsx", content), **options)
    return events, [message.removeprefix(str(tmp_path / "a.xlsx")) for message in messages]


@pytest.mark.parametrize(
    ("field", "cell", "value"),
    [
        ("cost_usd", (0.01254, "0.00"), 0.01254),
        ("latency_ms", timedelta(seconds=3.045), 3045),
        ("latency_ms", "1,250.5", 1250.5),
        ("input_tokens", (1500, "#,##0"), 1500),
        ("user_id", 138001380001234, "138001380001234"),
        ("user_id", "1380013800012345678", "1380013800012345678"),
        ("answer", (0.15, "0%"), "15%"),
        ("answer", (0.1 + 0.2, "General"), "0.3"),
        ("answer", (12.345, "0.0"), "12.345"),
        ("answer", date(2026, 9, 3), "2026-09-03"),
        ("answer", "one_x000D_\ntwo", "one\r\ntwo"),
        ("error", True, "true"),
        ("error", False, ""),
    ],
)
def test_a_cell_is_read_as_it_is_shown_and_is_never_rounded(tmp_path, field, cell, value):
    assert events_of(tmp_path, workbook([*HEADER, field], [*ROW, cell])) == ([turn(**{field: value})], [])


def test_times_are_in_the_given_zone_in_either_of_excels_calendars(tmp_path):
    content = workbook(HEADER, ROW, change=lambda book: setattr(book, "epoch", datetime.fromisoformat("1904-01-01")))
    assert events_of(tmp_path, content, time_zone="+08:00") == ([turn(time="2026-09-14T00:00:00Z")], [])


def test_other_processes_read_its_numbers_as_this_one_does(tmp_path, monkeypatch):
    monkeypatch.setattr(load, "WORKERS_FROM_BYTES", 0)
    assert events_of(tmp_path, workbook(HEADER, ROW)) == ([turn()], [])


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("#REF!", "the error #REF!"),
        (1.2345678901234568e17, "over 15 digits"),
        ("=A1", "a formula with no saved result"),
    ],
)
def test_a_cell_whose_value_is_lost_costs_its_row_unless_its_column_is_not_read(tmp_path, cell, cause):
    content = workbook([*HEADER, "user_id", "mine"], [*ROW, cell], [*ROW, "#N/A", cell])
    events, messages = events_of(tmp_path, content)
    assert events == [turn()]
    assert messages[0].startswith(":2: The cell G2 holds ")
    assert cause in messages[0]


def test_a_formula_gives_its_saved_result(tmp_path):
    content = workbook([*HEADER, "latency_ms", "answer"], ROW, [*ROW, "=2*600", "=T(1)"])
    content = rewritten(content, b"<f>2*600</f>", b"<f>2*600</f><v>1200</v>")
    content = rewritten(content, b'<c r="H3">', b'<c r="H3" t="str">')
    assert events_of(tmp_path, content) == ([turn(), turn(latency_ms=1200)], [])


def test_titles_gaps_and_a_wrong_declared_size_change_nothing(tmp_path):
    content = workbook(["Turns of September"], [], [None, *HEADER], [None, *ROW], [], [None, *HEADER], [None, *ROW])
    assert events_of(tmp_path, rewritten(content, b'ref="A1:G7"', b'ref="A1"')) == ([turn()] * 2, [])


def test_every_visible_sheet_of_events_is_read_and_the_others_are_named(tmp_path):
    content = workbook(
        change=lambda book: setattr(book["Old"], "sheet_state", "hidden"),
        About=[["Version", "Name"], ["3", "Export"]],
        May=[HEADER, ROW],
        June=[HEADER[::-1], ROW[::-1], [1, "s"]],
        Old=[HEADER, ROW],
        Blank=[],
    )
    events, messages = events_of(tmp_path, content)
    assert events == [turn()] * 2
    assert messages[0].startswith(':June!3: Field "type" is missing')
    assert messages[1:] == [
        ': The sheet "About" has no header with the needed columns, and was not read.',
        ': The sheet "Old" is hidden, and was not read.',
    ]


def test_a_version_that_may_have_lost_its_zero_gets_a_note(tmp_path):
    events, (message,) = events_of(tmp_path, workbook(HEADER, [*ROW[:3], 1.1, *ROW[4:]]))
    assert events == [turn(version="1.1")]
    assert "keeps 1.10 as 1.1" in message


def test_a_cell_that_is_merged_over_rows_belongs_to_each():
    rows = [["category", "question"], ["售后", "a"], [None, "b"], [None, "c"]]
    content = workbook(*rows, change=lambda book: book["Sheet1"].merge_cells("A2:A3"))
    assert [case.scenario for case in parse_cases(content)] == ["售后", "售后", None]


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (lambda book: rewritten(book, b"<sheetData>", b"<sheetData>" + b" " * 2**26), "unpacks to over 64 MiB"),
        (lambda book: rewritten(book, b"<fonts", b" " * 2**23 + b"<fonts", "xl/styles.xml"), "styles are over"),
        (lambda book: book[:-200], "damaged or cut off"),
        (lambda book: rewritten(book, b"</sheetData>", b""), "damaged or cut off"),
    ],
)
def test_a_workbook_that_is_too_large_or_damaged_is_refused_quickly(make, limit):
    content = make(workbook(["question"], ["Why?"]))
    started = time.process_time()
    with pytest.raises(InputError, match=limit):
        parse_cases(content)
    assert time.process_time() - started < 1


def test_a_stray_cell_in_the_far_corner_costs_no_memory():
    content = workbook(["question"], ["Why?"], change=lambda book: book["Sheet1"].cell(100_000, 16_384, "x"))
    assert [case.question for case in parse_cases(content)] == ["Why?"]
