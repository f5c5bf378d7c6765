"""Measures the processor time of assembling one simulated trace of very many spans, in each hard shape.

Exits 1 if ten times the spans take over thirty times as long. Work that grew with their square would take a hundred.
"""

import sys
import time

from canaryloop.ingest.traces.rows import Span
from canaryloop.ingest.traces.trace import read_trace
from tests.traces.shapes import SHAPES

SPANS = 10_000
MOST_TIMES_A_TENTH = 20


def seconds_for(rows: list[Span]) -> float:
    started = time.process_time()
    read_trace("trace", rows, lambda name: ())
    return time.process_time() - started


def main() -> None:
    missed = False
    for name, rows_of in SHAPES.items():
        tenth, whole = (min(seconds_for(rows_of(count)) for _ in range(3)) for count in (SPANS // 10, SPANS))
        met = whole <= MOST_TIMES_A_TENTH * tenth
        missed |= not met
        print(f"{SPANS:,} {name}: {whole:.2f} s, {whole / tenth:.0f} times a tenth: {'met' if met else 'MISSED'}")
    sys.exit(missed)


if __name__ == "__main__":
    main()
