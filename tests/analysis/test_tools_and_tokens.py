"""What settling keeps of tools, errors and tokens, and the filter that lists sessions by them."""

import pytest

from canaryloop.analysis.sessions.error_kinds import error_kind, error_pattern
from canaryloop.analysis.sessions.session_filter import SessionFilter
from canaryloop.analysis.sessions.settling.settle import settle
from tests.analysis.given import SETTINGS, add, at, turn
from tests.support import rows


@pytest.mark.parametrize(
    ("message", "pattern"),
    [
        ("Timeout after 30.5s on order A-1234.", "Timeout after # on order #."),
        ("订单12345不存在，用户 [phone_pmhqgrcpnkpm]", "订单#不存在，用户 #"),
        ("Run 550e8400-e29b-41d4-a716-446655440000 can't start, it's late", "Run # can't start, it's late"),
        ("Unknown column 'a.name' in 'field list'", "Unknown column # in #"),
        ('{"error": "rate limited", "retry": 3}', '{"error": "rate limited", "retry": #}'),
    ],
)
def test_an_errors_pattern_has_no_numbers_ids_or_quoted_values(store, message, pattern):
    with store.connection() as connection:
        assert connection.value(f"SELECT {error_pattern('{message:String}')}", message=message) == pattern
        kind = connection.value(f"SELECT {error_kind('{message:String}')}", message=message)
    add(store, [turn("s", error=message, tools=["fine", {"name": "broken", "error": message}])])
    assert rows(store, "SELECT error_kinds FROM events") == [([0, kind, kind],)]


def test_turns_and_sessions_keep_their_tools_errors_and_tokens(store):
    calls = [{"name": "search", "error": "HTTP 500 for id 7", "latency_ms": 90}, {"name": "book"}]
    add(
        store,
        [
            turn("s", "1", tools=calls, latency_ms=100, model="b", input_tokens=9, cached_input_tokens=4),
            turn("s", "2", 1, tools=["search"], latency_ms=700, model="a", error="HTTP 503 for id 8"),
        ],
    )
    settle(store, SETTINGS)
    columns = "tool_names, tool_errors, tool_latencies_ms, error_kind, input_tokens, cached_input_tokens"
    first, second = rows(store, f"SELECT {columns} FROM turns FINAL ORDER BY turn_id")
    kind = second[3]
    assert first == (["search", "book"], [kind, 0], [90, None], 0, 9, 4)
    assert second == (["search"], [0], [], kind, None, None)
    columns = "turn_count, failed, slowest_ms, models, called_tools, failed_tools, error_kinds"
    assert rows(store, f"SELECT {columns} FROM sessions FINAL") == [
        (2, True, 700, ["a", "b"], ["book", "search"], ["search"], [kind])
    ]


def test_a_filter_comes_back_from_its_address():
    chosen = SessionFilter(since=at(0), where={"city": "Austin, TX"}, q="退款, a&b", signal=["error"])
    for metric in ("declared_completion", "thumbs_down", "cost", "latency_p95"):
        assert SessionFilter.model_validate(chosen.showing(metric).query()) == chosen.showing(metric) != chosen
