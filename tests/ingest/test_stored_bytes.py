"""The texts, ids and hashes that are stored must be those that earlier releases stored, or replays would count twice.

The expected values were taken from the code of that time, which wrote its JSON with another library.
"""

import json
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest

from canaryloop.events import as_text
from canaryloop.ingest.events.batch import Checker
from canaryloop.ingest.redaction import Redactor
from canaryloop.ingest.traces.messages.parts import read_arguments
from canaryloop.session_ids import SessionIds
from canaryloop.settings import Settings
from tests.ingest.samples import NOW

TURN = {
    "type": "turn",
    "agent": "bi",
    "version": "1.10",
    "session_id": "默认",
    "turn_id": "1",
    "time": "2026-09-14T16:00:00.001+08:00",
    "question": "打给 13812345678 😀\ud83d",
    "answer": "",
    "latency_ms": 1e15,
    "cost_usd": 1e-7,
    "tools": [{"name": "q", "args": {"b": 1e16, "a": "é"}, "latency_ms": 5}],
}
SESSION_IDS = SessionIds(Settings(placeholder_sessions=["默认"]))


def row_of(event, mode):
    return Checker(NOW, redactor=Redactor(mode, b"k" * 32, {})).check([(0, json.dumps(event).encode())]).rows


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ([1.0, -0.0, 1e15, 1e16, -1.5e300, 1e-5, 1e-7], "[1.0,-0.0,1000000000000000.0,1e+16,-1.5e+300,0.00001,1e-7]"),
        (
            {"é": "1e5 \x7f\x1f\u2028/", "z": 1, "😀": 2, "\uffff": 3},
            '{"z":1,"é":"1e5 \x7f\\u001f\u2028/","\uffff":3,"😀":2}',
        ),
        ([float("nan"), float("inf")], "[null,null]"),
        ([2**64 - 1, -(2**63), 1e-7], "[18446744073709551615,-9223372036854775808,1e-7]"),
        ([2**64, 1e-7, float("nan")], "[18446744073709551616,1e-07,NaN]"),
        (["\ud800", 1e-7], '["\ud800",1e-07]'),
        ({2: 1, 1: 1e-7}, '{"1":1e-07,"2":1}'),
        (
            [b"x", {1}, Decimal("1.50"), timedelta(1), datetime(2026, 1, 1, tzinfo=UTC), date(2026, 1, 1)],
            '["b\'x\'","{1}","1.50","1 day, 0:00:00","2026-01-01T00:00:00+00:00","2026-01-01"]',
        ),
    ],
    ids=ascii,
)
def test_a_value_that_is_no_string_is_stored_as_the_same_text(value, text):
    assert as_text(value) == text


@pytest.mark.parametrize(
    ("sent", "text"),
    [
        ('{"b": 1E2, "a": 18446744073709551615}', '{"a":18446744073709551615,"b":100.0}'),
        ("[18446744073709551616, -9223372036854775809]", "[1.8446744073709552e+19,-9.223372036854776e+18]"),
        ('[ "12345678901234567890123"]', '["12345678901234567890123"]'),
        *((text, text) for text in ("[ NaN]", "[ 1e999]", '[ "\\ud800"]', f"[ {'1' * 400}]", "[" * 2000 + "]" * 2000)),
    ],
    ids=lambda text: text[:30],
)
def test_the_json_within_a_span_is_stored_as_the_same_text(sent, text):
    assert read_arguments(sent) == text


def test_an_event_becomes_the_same_row():
    assert row_of(TURN, "verbatim").decode() == (
        '{"type":"turn","agent":"bi","time":"2026-09-14T08:00:00.001000Z","version":"1.10","session_id":"默认",'
        '"turn_id":"1","question":"打给 13812345678 😀\ufffd","answer":"","latency_ms":1000000000000000.0,'
        r'"cost_usd":1e-7,"tools":[{"name":"q","args":"{\"a\":\"é\",\"b\":1e+16}","latency_ms":5.0}],"answered":true,'
        '"tool_latencies_ms":[5.0],"tools_sent":true}\n'
    )


@pytest.mark.parametrize(
    ("mode", "question", "content"),
    [
        ("redacted", TURN["question"], 2964820242381724476),
        ("redacted", "打给 13812345678 😀", 1778682958975375423),
        ("none", TURN["question"], 17449126854379522680),
    ],
    ids=ascii,
)
def test_a_redacted_row_has_the_same_content_hash(mode, question, content):
    assert json.loads(row_of(TURN | {"question": question}, mode))["content"] == content


def test_a_placeholder_session_gets_the_same_id():
    row = json.loads(SESSION_IDS.separate(row_of(TURN, "redacted")))
    assert (row["session_id"], row["content"]) == ("no-session:默认:b385f6f02a74c7db", 2964820242381724477)
    assert SESSION_IDS.of_turn("默认", '轮-\x1f"😀 0123456789abcdef') == "no-session:默认:cff628715e4e422b"
    assert SESSION_IDS.of_turn("Default", "1", "用户") == "no-session:default:f827be3a12bd2202"
