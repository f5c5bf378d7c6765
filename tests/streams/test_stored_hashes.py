"""Hashes that are stored, and so must stay what earlier releases computed."""

from datetime import UTC, datetime

import pytest

from canaryloop.review.queue.failures import short_id
from canaryloop.streams.assembly.assembler import _digest

TURN = {
    "type": "turn",
    "time": datetime(2026, 9, 14, 8, 0, 0, 1500, UTC),
    "question": '销售额 "é"\n\u2028\x00😀',
    "answer": None,
    "latency_ms": 1234.5,
    "cost_usd": 1.5e-7,
    "input_tokens": 2**40,
    "attributes": {"z": "1", "é": "2", "Z": "3"},
    "tools": [{"name": "find", "latency_ms": 1e16, "error": False}, {"name": "wait", "latency_ms": float("nan")}],
}


def test_the_digest_of_a_turn_is_unchanged():
    assert _digest(TURN) == 2627127432
    assert _digest(TURN | {"time": datetime(2026, 9, 14, tzinfo=UTC)}) == 2781271639


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        (("bi", "question", "", "sales east"), "fb92d08930311f55"),
        (("问数", "turn", 'a"\\\n\x00\x7f', "\u2028😀"), "dae58e4f697c7362"),
    ],
)
def test_the_id_of_an_item_is_unchanged(parts, expected):
    assert short_id(*parts) == expected
