import json
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from canaryloop.ingest.events.batch import Checker, check_events
from canaryloop.ingest.events.names import FIELDS_BY_TYPE
from canaryloop.ingest.events.refusals import CODES
from canaryloop.store.events import insert_events
from tests.ingest.samples import NOW, TIME, event, rows_of, turn
from tests.support import empty


def text_of(sent, extra=""):
    return (json.dumps(sent)[:-1] + extra + "}").encode()


def row_of(record):
    batch = check_events([record], NOW)
    assert batch.rejected == []
    return rows_of(batch.rows)[0]


@pytest.mark.parametrize(
    ("bad", "field", "code", "words"),
    [
        (turn(cost_usd=float("nan")), "cost_usd", "invalid_value", "finite"),
        (turn(latency_ms=float("inf")), "latency_ms", "invalid_value", "finite"),
        (turn(latency_ms=-1), "latency_ms", "invalid_value", "greater than or equal to 0"),
        (turn(latency_ms=True), "latency_ms", "invalid_value", "number"),
        (turn(latency_ms="1,234"), "latency_ms", "invalid_value", "may mean 1.234 or 1234"),
        (turn(input_tokens=1.5), "input_tokens", "invalid_value", "integer"),
        (turn(revision=2**63), "revision", "invalid_value", "less than"),
        (turn(input_tokens=0, cached_input_tokens=1), "cached_input_tokens", "invalid_value", "exceed"),
        (
            turn(input_tokens=3, cached_input_tokens=2, cache_write_tokens=2),
            "cache_write_tokens",
            "invalid_value",
            "plus",
        ),
        (turn(output_tokens=1, reasoning_tokens=2), "reasoning_tokens", "invalid_value", "exceed"),
        (turn(tools=[{"name": "search", "latency_ms": -1}]), "tools", "invalid_value", "milliseconds"),
        (turn(time="2026-09-21T00:00:01Z"), "time", "future_time", "a day ahead"),
        (turn(time=20260914), "time", "invalid_value", "year 2000"),
        (turn(time="20260914"), "time", "invalid_value", "year 2000"),
        (turn(time="46279.33"), "time", "invalid_value", "year 2000"),
        (turn(time="01/02/2026 08:00"), "time", "invalid_value", "day from the month"),
        (turn(time="2026-09-14 08:00 CST"), "time", "invalid_value", "ISO 8601"),
        (turn(time="9999-12-31T23:59:59-10:00"), "time", "invalid_value", "ISO 8601"),
        (turn(time=None), "time", "missing_field", "missing"),
        (turn(version=""), "version", "invalid_value", "empty"),
        (turn(type="trun"), "type", "unknown_type", 'nearest is "turn"'),
        (event("signal", kind="handover"), "kind", "unknown_kind", 'nearest is "handoff"'),
        (event("feedback", kind="copy"), "kind", "unknown_kind", 'type "signal"'),
        (event("score", name="good"), "value", "missing_field", "missing"),
        (event("signal", kind="copy", session_id=""), "session_id", "missing_field", "turn_id"),
        (turn(Version="2"), "version", "invalid_value", "twice"),
        ({"events": [turn()]}, "type", "missing_field", '"events" holds the events'),
    ],
)
def test_a_bad_event_is_refused_alone_with_its_field_and_reason(bad, field, code, words):
    for record in (bad, text_of(bad)):
        batch = check_events([turn(), record, turn()], NOW)
        (refusal,) = batch.rejected
        assert (batch.accepted, refusal.position, refusal.field, refusal.code) == ({"turn": 2}, 1, field, code)
        assert words in refusal.reason
        assert f'"{field}"' in refusal.reason


@pytest.mark.parametrize(
    "text",
    [
        b'{"type": "tu',
        b"[1]",
        text_of(turn()).replace(b"bi", b"\xff"),
        text_of(turn(), ',"revision":' + "9" * 5000),
    ],
    ids=range(4),
)
def test_what_is_no_event_is_unreadable(text):
    assert [refusal.code for refusal in check_events([text], NOW).rejected] == ["unreadable"]


def test_numbers_that_are_names_keep_their_digits():
    row = row_of(text_of(turn(), ',"version":1.10,"user_id":12345678901234567890123,"attributes":{"a":2.50,"b":true}'))
    assert (row["version"], row["user_id"]) == ("1.10", "12345678901234567890123")
    assert row["attributes"] == {"a": "2.50", "b": "true"}


@pytest.mark.parametrize(
    "time",
    [
        1789372800,
        1789372800000,
        "1789372800",
        "1789372800000.0",
        "2026-09-14 16:00:00+08",
        "2026-09-14 08:00:00 UTC",
        "2026/9/14 8:00",
        "2026年9月14日 上午8:00",
        "14.09.2026 08:00",
        "9/14/2026 4:00 PM GMT+8",
        "Mon, 14 Sep 2026 08:00:00 GMT",
        "September 14, 2026 8:00 AM",
    ],
)
def test_one_time_in_many_spellings(time):
    assert row_of(text_of(turn(time=time)))["time"] == TIME


@pytest.mark.parametrize(
    ("written", "meant"),
    [("0,012", 0.012), ("1,234.5", 1234.5), ("1.234,5", 1234.5), ("1\xa0234", 1234), ("$1.5", 1.5)],
)
def test_a_number_with_one_meaning_is_read(written, meant):
    assert row_of(turn(cost_usd=written))["cost_usd"] == meant


def test_an_unknown_field_is_named_once_and_costs_nothing():
    sent = turn(latncy_ms=5, tools=[{"name": "a", "arguments": 1}], content=1, kind=None)
    batch = check_events([sent, text_of(sent), text_of(sent)], NOW)
    assert rows_of(batch.rows) == [turn(tools=[{"name": "a"}], tools_sent=True)] * 3
    assert len(batch.notes) == 3
    assert 'Field "latncy_ms" is unknown and was ignored. The nearest is "latency_ms".' in batch.notes


def test_a_message_holds_nothing_that_a_terminal_would_obey():
    batch = check_events([turn(type="\x1b[2J\n"), turn(**{"\x1b[2J": 1})], NOW)
    assert all(message.isprintable() for message in [batch.rejected[0].reason, batch.notes[0]])


def test_the_store_tells_not_sent_from_nothing(store):
    sent = [turn(), turn(tools=[], error=False), turn(tools=["a"], error=True), turn(tools=None, error="FALSE")]
    insert_events(store, check_events([each | {"turn_id": i} for i, each in enumerate(sent)], NOW).rows)
    with store.connection() as connection:
        stored = connection.rows("SELECT tools_sent, length(tools), error FROM events ORDER BY turn_id")
    assert [tuple(row) for row in stored] == [(False, 0, None), (True, 0, ""), (True, 1, "true"), (False, 0, "")]


@pytest.mark.parametrize("form", [dict, text_of])
def test_the_store_tells_an_empty_answer_from_none(store, form):
    sent = [turn(), turn(answer=None), turn(attributes={"answer": ""}), turn(answer="", tools=[]), turn(answer="42")]
    insert_events(store, check_events([form(each | {"turn_id": str(i)}) for i, each in enumerate(sent)], NOW).rows)
    with store.connection() as connection:
        stored = connection.rows("SELECT answered FROM events ORDER BY turn_id")
    assert [answered for (answered,) in stored] == [False, False, False, True, True]


TEXTS = st.text(st.characters() | st.sampled_from("\0\ud83d\udc00\"\\\n \u3000\x1f'1,."), max_size=6)
EDGES = [2**32 - 1, 2**32, 2**63 - 1, 2**63, -(2**63), 10**400, 5e-324, 1.7976931348623157e308, -0.0, 1789372800.123456]
TIMES = ["2000-01-01T00:00:00Z", "0001-01-01T00:00+01:00", "2026-09-14T08:00:00.1234567+23:59:59", "2026-W01-1"]
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | TEXTS | st.sampled_from(EDGES + TIMES)
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner), max_leaves=4)
CALLS = st.lists(st.fixed_dictionaries({"name": TEXTS}, optional=dict.fromkeys(["args", "result", "error"], VALUES)))
BASES = [
    turn(),
    turn(),
    event("feedback", kind="correction"),
    event("signal", kind="manual_query", session_id=None, user_id="u"),
    event("outcome", completed=True),
    event("score", name="n", value=1),
]


@st.composite
def hostile_texts(draw):
    base = draw(st.sampled_from(BASES))
    names = draw(st.lists(st.sampled_from([*sorted(FIELDS_BY_TYPE[base["type"]]), "content", "failed"]), max_size=3))
    # Appended, so that a key may stand twice.
    return text_of(
        base, "".join(f',"{n}":{json.dumps(draw(CALLS if n == "tools" else SCALARS | VALUES))}' for n in names)
    )


def as_stored(field, value):
    if field == "time":
        return datetime.fromisoformat(value)
    if field == "tools":
        return [{"args": "", "result": "", "error": ""} | call for call in value]
    return value


@settings(max_examples=60)
@given(st.lists(hostile_texts(), min_size=8, max_size=8))
def test_whatever_is_accepted_is_stored_unchanged(module_store, texts):
    batch = check_events(texts, NOW)
    assert batch.accepted.total() + len(batch.rejected) == len(texts)
    assert {refusal.code for refusal in batch.rejected} <= set(CODES)
    empty(module_store)
    insert_events(module_store, batch.rows)
    with module_store.connection() as connection:
        stored = connection.records("SELECT * FROM events")
    for row in rows_of(batch.rows):
        expected = {field: as_stored(field, value) for field, value in row.items() if value is not None}
        assert any(expected == {field: other[field] for field in expected} for other in stored), expected


@settings(max_examples=400)
@given(hostile_texts())
def test_the_quick_way_the_forgiving_way_and_a_second_check_agree(text):
    rows = rows_of(check_events([text], NOW).rows)
    # Only the forgiving way takes a byte-order mark.
    assert rows_of(check_events([b"\xef\xbb\xbf" + text], NOW).rows) == rows
    sent_on = Checker(NOW, for_store=False).check([(0, text)]).rows
    assert rows_of(check_events(sent_on.splitlines(), NOW).rows) == rows
