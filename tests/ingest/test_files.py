import gzip
import json
import os
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from canaryloop.errors import InputError, UnavailableError
from canaryloop.ingest.files import load
from canaryloop.ingest.files.mapping import FieldMap
from tests.ingest.samples import NOW, TIME, event, json_lines, read, turn, write

EVENTS = [
    turn(
        question='多少, "元"?\n好', latency_ms=1234.5, cost_usd=1.234, tools=[{"name": "a"}], attributes={"Area": "东"}
    ),
    event("outcome", completed=True),
    event("score", name="good", value=None),
]
HEADER = (
    "type,agent,time,version,session_id,turn_id,question,latency_ms,cost_usd,tools,attributes.Area,"
    "completed,name,value\n"
)
CSV = HEADER + (
    f'turn,bi,{TIME},1.10,007,1,"多少, ""元""?\n好",1234.5,1.234,"[""a""]",东,,,\n'
    f"outcome,bi,{TIME},,007,,,,,,,true,,\n"
    f"score,bi,{TIME},,007,,,,,,,,good,\n"
)
SEMICOLONS = CSV.replace(",", ";").replace("多少;", "多少,").replace("1234.5;1.234", "1.234,5;1,234")
FILES = {
    "a.jsonl": json_lines(EVENTS),
    "a.json": json.dumps(EVENTS, indent=2),
    "a.jsonl.gz": gzip.compress(json_lines(EVENTS)),
    "no-suffix": json_lines(EVENTS),
    "a.csv": CSV,
    "a.csv.gz": gzip.compress(CSV.encode()),
    "a.tsv": CSV.replace(",", "\t").replace("多少\t", "多少,"),
    "windows.csv": "\ufeff" + CSV.replace(",\n", ",\r\n"),
    "gbk.csv": CSV.encode("gbk"),
    "gbk.jsonl.gz": gzip.compress(json_lines(EVENTS).decode().encode("gbk")),
    "unicode.txt": CSV.replace(",", "\t").replace("多少\t", "多少,").encode("utf-16"),
    "powershell.json": json.dumps(EVENTS, indent=2, ensure_ascii=False).encode("utf-16"),
    "semicolons.csv": "sep=;\n" + SEMICOLONS,
    "headers.csv": CSV.replace("type,agent", " TYPE , Agent").replace("session_id", "Session ID"),
    "title.csv": "Agent,bi\nExport of 14 September\n\n" + CSV + ",,,,\n\n" + HEADER,
    "upper.csv": CSV.replace("true", "TRUE").replace("outcome", "Outcome"),
    "nulls.csv": CSV.replace("true", "1").replace(",,007,,,", ",NULL,007,\\N,NULL,"),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_as_people_save_it_gives_the_clean_events(tmp_path, name):
    assert read(write(tmp_path, name, FILES[name])) == (EVENTS, [])


def test_parquet_gives_the_clean_events_gzipped_too(tmp_path):
    columns = {name: [each.get(name) for each in EVENTS] for each in EVENTS for name in each}
    columns["time"] = pa.array([1789372800 * 10**9 + 1] * 3, pa.timestamp("ns"))
    columns["turn_id"] = [1.0, None, None]
    columns["attributes"] = pa.array(columns["attributes"], pa.map_(pa.string(), pa.string()))
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    packed = write(tmp_path, "a.parquet.gz", gzip.compress((tmp_path / "a.parquet").read_bytes()))
    assert read(tmp_path / "a.parquet") == read(packed) == (EVENTS, [])


def test_a_parquet_time_out_of_range_costs_only_its_row(tmp_path):
    times = pa.array([1789372800 * 10**6, 2**62, 1789372800 * 10**6], pa.timestamp("us"))
    pq.write_table(pa.Table.from_pylist([turn()] * 3).drop_columns("time").append_column("time", times), tmp_path / "a")
    events, (message,) = read(tmp_path / "a")
    assert events == [turn()] * 2
    assert message.startswith(f"{tmp_path / 'a'}:2: ")


def test_a_pipe_is_read():
    reading, writing = os.pipe()
    with os.fdopen(writing, "wb") as pipe:
        pipe.write(CSV.encode())
    with os.fdopen(reading, "rb"):
        assert read(f"/dev/fd/{reading}") == (EVENTS, [])


def table(*texts, delimiter=",", column="text"):
    rows = [f"type,agent,time,session_id,name,value,{column}".replace(",", delimiter)]
    rows += [f"score,bi,{TIME},{index},n,1,".replace(",", delimiter) + text for index, text in enumerate(texts)]
    return "\n".join(rows).encode()


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        (["a", '"open', "b", "c"], "quote"),
        (["a", '"open', '"b"', "c"], "quote"),
        (["a", '"open', "b", 'five inches: 5"'], "quote"),
        (["a", "one, two", "b", "c"], "needs quotes"),
    ],
)
def test_a_broken_row_costs_only_itself(tmp_path, texts, cause):
    events, (message,) = read(write(tmp_path, "a.csv", table(*texts)))
    assert [each["session_id"] for each in events] == ["0", "2", "3"]
    assert "a.csv:3: " in message
    assert cause in message


@pytest.mark.parametrize(("name", "line"), [("a.jsonl", 3), ("a.csv", 5)])
def test_a_cut_off_last_line_costs_only_itself(tmp_path, name, line):
    events, (message,) = read(write(tmp_path, name, FILES[name][:-8]))
    assert events == EVENTS[:2]
    assert f"{name}:{line}: " in message
    assert "cut off" in message


def test_a_refusal_in_an_array_names_the_line_where_the_event_starts(tmp_path):
    _, (message,) = read(write(tmp_path, "a.json", json.dumps([turn(), turn(cost_usd=-1)], indent=1)))
    assert 'a.json:10: Field "cost_usd"' in message


def test_a_number_between_semicolons_is_not_guessed(tmp_path):
    events, (message,) = read(write(tmp_path, "a.csv", table("a", delimiter=";").replace(b";1;", b";1.234;")))
    assert events == []
    assert "may mean 1.234 or 1234" in message


@pytest.mark.parametrize(("cell", "words"), [("1.23457E+17", "rounded"), ("7.0", "do not match 7")])
def test_an_id_that_a_spreadsheet_changed_is_pointed_out(tmp_path, cell, words):
    _, (message,) = read(write(tmp_path, "a.csv", table(cell, column="turn_id")))
    assert words in message


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CSV.encode("utf-16-le"), "UTF-16 with no byte order mark"),
        (CSV.encode().replace("好".encode(), b"\xe5\xa5"), "Line 3: The text is not UTF-8"),
        (b"PK\x03\x04", "workbook"),
        (b"PAR1 and no more", "Parquet"),
        (gzip.compress(CSV.encode())[:-20], "gzip"),
        (CSV.replace("latency_ms", "Cost USD"), "twice"),
        ("a,b\n1,2\n", "--map"),
    ],
    ids=range(7),
)
def test_an_unreadable_file_is_named_with_the_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=f"a.csv: .*{cause}"):
        read(write(tmp_path, "a.csv", content))


def test_an_empty_file_is_named(tmp_path):
    assert read(write(tmp_path, "a.csv", HEADER)) == ([], [f"{tmp_path / 'a.csv'} holds no events."])


def test_nothing_is_sent_if_a_later_file_is_missing(tmp_path):
    with pytest.raises(InputError, match=r"b\.csv cannot be read"):
        load.send_files(pytest.fail, [write(tmp_path, "a.csv", CSV), tmp_path / "b.csv"], FieldMap(), NOW)


def test_a_load_of_many_inserts_stores_everything_and_counts_the_refused(store, tmp_path, monkeypatch):
    monkeypatch.setattr(load, "INSERT_BYTES", 1)
    path = write(tmp_path, "a.jsonl", json_lines(turn(turn_id=i, cost_usd=i % 100 - 1) for i in range(12_000)))
    steps = []
    summary = load.load_files(store, [path], FieldMap(), NOW, lambda *step: steps.append(step))
    with store.connection() as connection:
        stored = connection.rows("SELECT count(), min(time) FROM events")[0]
    assert tuple(stored) == (11_880, datetime.fromisoformat(TIME))
    assert (summary.accepted, summary.rejected) == (11_880, 120)
    assert summary.messages()[1].startswith(f"{path}:101: ")
    assert summary.messages()[10:] == ["… and 110 more refused."]
    assert steps == sorted(steps)
    assert steps[-1] == (path.stat().st_size,) * 2


def test_a_failed_insert_fails_the_load(store, tmp_path, monkeypatch):
    def fail(store, rows):
        if rows:
            raise UnavailableError("The disk is full.")

    monkeypatch.setattr(load, "INSERT_BYTES", 1)
    monkeypatch.setattr(load, "insert_events", fail)
    with pytest.raises(UnavailableError):
        load.load_files(store, [write(tmp_path, "a.csv", CSV)], FieldMap(), NOW)


def test_the_refusals_of_a_service_are_given_their_lines(tmp_path):
    long = "x" * (load.REQUEST_BYTES // 3)
    path = write(tmp_path, "a.csv", table("a,b", long, long, long, "refuse"))

    def send(body):
        assert len(body) <= load.REQUEST_BYTES
        refused = [{"index": i, "reason": "No."} for i, line in enumerate(body.splitlines()) if b"refuse" in line]
        return {"accepted": body.count(b"\n") - len(refused), "rejected": refused}

    summary = load.send_files(send, [path], FieldMap(), NOW)
    assert (summary.accepted, summary.rejected, summary.messages()[1]) == (3, 2, f"{path}:6: No.")


def _handoffs(columns, texts, cell):
    rows = [{"type": "signal", "kind": "handoff", "time": TIME, "text": cell(text)} for text in texts]
    return "".join(",".join(line) + "\n" for line in [columns, *([row[name] for name in columns] for row in rows)])


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("place", range(4))
def test_a_cell_of_several_lines_may_be_in_any_column(tmp_path, place, ending):
    columns, texts = ["type", "time", "kind"], ["a, b\nFROM c\nGROUP BY d", "two\nlines", "one"]
    columns.insert(place, "text")
    path = write(tmp_path, "a.csv", _handoffs(columns, texts, '"{}"'.format).replace("\n", ending))
    events, messages = read(path, sets=["agent=bi", "session_id=s"])
    assert ([each["text"].splitlines() for each in events], messages) == ([text.splitlines() for text in texts], [])


@pytest.mark.parametrize("place", range(4))
def test_two_stray_quotes_join_no_rows_whatever_their_column(tmp_path, place):
    columns = ["type", "time", "kind"]
    columns.insert(place, "text")
    path = write(tmp_path, "a.csv", _handoffs(columns, ['"opens', 'closes"', "whole"], str))
    events, (message,) = read(path, sets=["agent=bi", "session_id=s"])
    assert [each["text"] for each in events] == ['closes"', "whole"]
    assert "a.csv:2: The row has a quote that is not closed" in message
