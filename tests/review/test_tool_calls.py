"""A tool call keeps its latency, and repeats an earlier one only if both have their arguments."""

import pytest

from canaryloop.analysis.sessions.conversation import read_conversation
from canaryloop.analysis.sessions.settling.settle import rebuild, settle
from canaryloop.clock import utc_now
from canaryloop.ingest.events.batch import Checker
from canaryloop.ingest.redaction import passing_redactor
from canaryloop.retention.expiry import expire_text
from canaryloop.settings import Settings
from canaryloop.store.events import insert_events
from tests.analysis.given import AGENT, CANARY, NOW, SETTINGS, add, report_on, turn
from tests.support import rows

CALLS = [
    {"name": "find", "args": {"phone": "13812345678"}, "latency_ms": 1250.5},
    {"name": "find", "args": {"phone": "13987654321"}, "latency_ms": 0},
    {"name": "find", "args": {"phone": "13812345678"}},
    "find",
    {"name": "find", "result": "none"},
    {"name": "clock", "args": {}, "latency_ms": 3},
    {"name": "clock", "args": {}},
]


def facts(store):
    with store.connection() as connection:
        (shown,) = read_conversation(connection, AGENT, "s").turns
    (counts,) = rows(store, "SELECT steps, calls_with_args, repeated_calls FROM sessions FINAL")
    return [call.latency_ms for call in shown.tools], counts


EXPECTED = [1250.5, 0, None, None, None, 3, None], (7, 5, 2)


@pytest.mark.parametrize("stored_text", ["verbatim", "redacted", "none"])
def test_latencies_and_repeats_are_the_same_whatever_text_is_stored(store, stored_text):
    checker = Checker(NOW, redactor=passing_redactor(Settings(stored_text=stored_text)))
    insert_events(store, checker.check(enumerate([turn("s", tools=CALLS)])).rows)
    settle(store, SETTINGS)
    assert facts(store) == EXPECTED


def test_latencies_and_repeats_outlast_the_text(store):
    add(store, [turn("s", tools=CALLS)])
    settle(store, SETTINGS)
    expire_text(store, SETTINGS, NOW, utc_now())
    rebuild(store, SETTINGS)
    assert rows(store, "SELECT expired, arrayStringConcat(tools.args) FROM events") == [(True, "")]
    assert facts(store) == EXPECTED


def test_events_that_differ_only_in_a_newer_field_are_not_copies(store):
    fields = [{}, {"provider": "groq"}, {"cache_write_tokens": 0}, {"reasoning_tokens": 0}]
    add(
        store,
        [turn("s", **{"tools": ["find"]} | each) for each in (*fields, {"tools": [{"name": "find", "latency_ms": 0}]})],
    )
    assert rows(store, "SELECT uniqExact(content) FROM events") == [(5,)]


def test_a_version_that_sends_no_arguments_has_no_share_of_repeats(store):
    report = report_on(store, [turn("a", tools=CALLS), turn("b", version=CANARY, tools=["find", "find"])])
    assert (report.metrics["repeated_calls"].control, report.metrics["repeated_calls"].canary) == (0.4, None)
