import gzip
import json

import pytest

from canaryloop.errors import InputError
from canaryloop.formats.json_text import split_json
from canaryloop.ingest.events.body import read_body
from tests.ingest.samples import NOW, json_lines, rows_of, turn

EVENTS = [turn(question='是 "}]" \\'), turn(turn_id="2", evidence=["[{"])]
LINES = json_lines(EVENTS)
BODIES = [
    LINES,
    b"\xef\xbb\xbf\r\n" + LINES.replace(b"\n", b"\r\n\r\n"),
    LINES.replace(b"\n", b"\r"),
    json.dumps(EVENTS).encode(),
    json.dumps(EVENTS, indent=2).encode(),
    b"[" + LINES.replace(b"\n", b",\n") + b"]",
    "\n".join(json.dumps(each, indent=1) for each in EVENTS).encode(),
]


@pytest.mark.parametrize("body", [*BODIES, gzip.compress(LINES, mtime=0)], ids=range(8))
def test_every_form_of_a_body_gives_the_same_rows(body):
    batch = read_body(body, NOW)
    assert (rows_of(batch.rows), batch.rejected) == (EVENTS, [])


@pytest.mark.parametrize("body", BODIES, ids=range(7))
def test_where_the_blocks_end_changes_nothing(body):
    blocks = [body[:12], *(body[index : index + 1] for index in range(12, len(body)))]
    assert list(split_json(iter(blocks))) == list(split_json(iter([body])))


@pytest.mark.parametrize("broken", [b'{"type": "turn", "tools": [', b'{"a', b"[INFO] started", b"\0\0\0\0", b"{"])
def test_a_broken_first_line_costs_only_itself(broken):
    batch = read_body(broken + b"\n" + LINES, NOW)
    assert (rows_of(batch.rows), [refusal.position for refusal in batch.rejected]) == (EVENTS, [0])


def test_a_bad_element_of_an_array_costs_only_itself():
    batch = read_body(b'[null, {"a" 1}, "x,]", [1], ' + LINES.replace(b"\n", b",", 1) + b"]", NOW)
    assert (rows_of(batch.rows), [refusal.position for refusal in batch.rejected]) == (EVENTS, [0, 1, 2, 3])


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b" \n", "empty"),
        (gzip.compress(LINES, mtime=0)[:-9], "gzip"),
        (LINES.decode().encode("utf-16"), "UTF-16"),
        (json.dumps(EVENTS).encode()[:-9], "line 1"),
        (json.dumps(EVENTS).encode()[:-1], "cut off"),
    ],
    ids=range(5),
)
def test_an_unreadable_body_names_the_cause(body, cause):
    with pytest.raises(InputError, match=cause):
        read_body(body, NOW)
