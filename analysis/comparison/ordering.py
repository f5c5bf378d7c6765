"""The one order of a sample's rows, which makes sums of floats the same to the last bit, however the events arrived."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from canaryloop.analysis.statistics.arrays import Indexes

# So many fit in a processor's cache.
_ROWS_PER_RANGE = 50_000


def rough_order(unit: NDArray[np.uint64]) -> Indexes:
    """By the first byte. If each block is put so as it arrives, the rows are several times quicker to gather later."""
    return np.argsort(_first_byte(unit), kind="stable")


def fixed_order(unit: NDArray[np.uint64], second: NDArray[np.uint32], identity: NDArray[np.uint32]) -> Indexes:
    """By the three in turn. Units are hashes, so equal ranges of them hold about as many rows.

    Two rows of one unit and second have the same identity once in four billion times, and then stay as they were read.

    It is what `np.lexsort` gives, several times sooner, since numpy sorts plain numbers with vector instructions.
    ClickHouse's ORDER BY is slower too.
    """
    order, filled = np.empty(unit.size, np.intp), 0
    for rows in _ranges(unit):
        units, seconds = unit.take(rows), second.take(rows)
        within = _nearly_in_order(units, seconds)
        # This sort is quick on what is nearly in order.
        within = within.take(np.argsort(units.take(within), kind="stable"))
        rows = rows.take(within)
        _break_ties(rows, units.take(within), seconds.take(within), identity)
        order[filled : filled + rows.size] = rows
        filled += rows.size
    return order


def _ranges(unit: NDArray[np.uint64]) -> Iterator[Indexes]:
    """The rows in each range of the first byte. After `rough_order` they lie in long runs, which are found whole."""
    byte = _first_byte(unit).copy()
    starts = np.flatnonzero(np.diff(byte, prepend=~byte[:1]) != 0)
    lengths = np.diff(starts, append=unit.size)
    width = max(1, 256 * _ROWS_PER_RANGE // max(1, unit.size))
    range_of_run = byte[starts].astype(np.intp) // width
    for number in np.unique(range_of_run):
        start, length = starts[range_of_run == number], lengths[range_of_run == number]
        yield np.repeat(start - (np.cumsum(length) - length), length) + np.arange(length.sum())


def _first_byte(unit: NDArray[np.uint64]) -> NDArray[np.uint8]:
    return unit.view(np.uint8)[7::8]


def _nearly_in_order(units: NDArray[np.uint64], seconds: NDArray[np.uint32]) -> Indexes:
    """By one key of 64 bits: as many of the unit's leading bits as fit, then the second, then the row's place."""
    units, since = units - units.min(), (seconds - seconds.min()).astype(np.uint64)
    place_bits = units.size.bit_length()
    later_bits = int(since.max()).bit_length() + place_bits
    keys = units >> max(0, int(units.max()).bit_length() + later_bits - 64) << later_bits
    keys |= since << place_bits | np.arange(units.size, dtype=np.uint64)
    keys.sort()
    places: Indexes = keys.view(np.intp) & 2**place_bits - 1
    return places


def _break_ties(
    rows: Indexes, units: NDArray[np.uint64], seconds: NDArray[np.uint32], identity: NDArray[np.uint32]
) -> None:
    before_same = np.flatnonzero((units[1:] == units[:-1]) & (seconds[1:] == seconds[:-1]))
    tied = np.union1d(before_same, before_same + 1)
    rows[tied] = rows[tied[np.lexsort((identity[rows[tied]], seconds[tied], units[tied]))]]
