"""The work of assembling a trace grows almost in step with its spans."""

import random
import sys

import pytest

from canaryloop.ingest.traces.rows import Span
from canaryloop.ingest.traces.trace import read_trace
from canaryloop.ingest.traces.turns.orphans import PossibleParents, depth_of_kind
from tests.traces.shapes import SHAPES


def lines_run(rows):
    """Return how many lines of Python it takes to read the trace."""
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        count += 1
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        assert read_trace("trace", rows, lambda name: ())
    finally:
        sys.settrace(before)
    return count


@pytest.mark.parametrize("shape", SHAPES)
def test_eight_times_the_spans_take_at_most_twelve_times_the_work(shape):
    assert lines_run(SHAPES[shape](800)) <= 12 * lines_run(SHAPES[shape](100))


def may_hold(outer, span):
    if outer.kind != "model":
        return outer.kind != "retrieval" and not (outer.kind == span.kind == "tool")
    if span.kind != "model" or (outer.response_id and span.response_id):
        return span.kind == "model" and outer.response_id == span.response_id
    return outer.parent_id != span.parent_id and outer.input_tokens == span.input_tokens


@pytest.mark.parametrize("seed", range(10))
def test_the_search_for_a_parent_finds_what_comparing_all_pairs_does(seed):
    draw = random.Random(seed)
    spans = [
        Span(
            "trace",
            str(number),
            start := number // 4,
            start + draw.randrange(20),
            draw.choice("abc"),
            kind=draw.choice(["agent", "step", "tool", "retrieval", "model", "model", "model"]),
            response_id=draw.choice(["", "", "r1", "r2"]),
            input_tokens=draw.randrange(2),
        )
        for number in range(100)
    ]
    possible = PossibleParents(spans)
    for place, span in enumerate(spans):
        around = [other for other in spans[:place] if other.end_us >= span.end_us and may_hold(other, span)]
        around.sort(
            key=lambda other: (other.end_us - other.start_us, -depth_of_kind(other), other.start_us, other.span_id)
        )
        assert list(possible.around(span, [span])) == around
        possible.begin(span)
