"""The one order of a sample's rows, which makes sums of floats the same to the last bit, however the events arrived."""

import numpy as np
from numpy.typing import NDArray

from canaryloop.analysis.statistics.rows import Indexes

# So many fit in a processor's cache.
_ROWS_PER_RANGE = 50_000


def rough_order(unit: NDArray[np.uint64]) -> Indexes:
    """By the first byte. If each block is put so as it arrives, the rows are several times quicker to gather later."""
    return np.argsort(_first_byte(unit), kind="stable")


def fixed_order(unit: NDArray[np.uint64], second: NDArray[np.uint32], identity: NDArray[np.uint64]) -> Indexes:
    """By the three in turn. Units are hashes, so equal ranges of them hold about as many rows.

    It is what `np.lexsort` gives, several times sooner, since numpy sorts keys of 16 bits with no comparisons.
    ClickHouse's ORDER BY is slower too.
    """
    order = rough_order(unit)
    width = max(1, 256 * _ROWS_PER_RANGE // max(1, unit.size))
    starts = np.searchsorted(_first_byte(unit), np.arange(width, 256, width, dtype=np.uint8), sorter=order)
    for rows in np.split(order, starts):
        units, seconds = unit[rows], second[rows]
        nearly = np.lexsort((*_digits(seconds), *_digits(units)[2:]))
        # Only units with the same first half are still mixed, and this sort is quick on what is nearly in order.
        within = nearly[np.argsort(units[nearly], kind="stable")]
        rows[:] = rows[within]
        _break_ties(rows, units[within], seconds[within], identity)
    return order


def _first_byte(unit: NDArray[np.uint64]) -> NDArray[np.uint8]:
    return unit.view(np.uint8)[7::8]


def _digits(numbers: NDArray[np.uint32 | np.uint64]) -> NDArray[np.uint16]:
    """Of 16 bits, the least first, as on every processor that ClickHouse runs on."""
    return numbers.view(np.uint16).reshape(-1, numbers.itemsize // 2).T


def _break_ties(
    rows: Indexes, units: NDArray[np.uint64], seconds: NDArray[np.uint32], identity: NDArray[np.uint64]
) -> None:
    before_same = np.flatnonzero((units[1:] == units[:-1]) & (seconds[1:] == seconds[:-1]))
    tied = np.union1d(before_same, before_same + 1)
    rows[tied] = rows[tied[np.lexsort((identity[rows[tied]], seconds[tied], units[tied]))]]
