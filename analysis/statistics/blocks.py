"""Rows' values by user and by cell, in blocks of whole users.

An array with an entry for each of millions of users costs more to get from the system than to fill. What is worked out
for one block fits in a processor's cache, and its memory serves again for the next.
"""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.sparse import coo_array

from canaryloop.analysis.statistics.arrays import Flags, Floats, Indexes, Values, in_order

ROWS_PER_BLOCK = 2**18


@dataclass(frozen=True)
class Block:
    """Each weighted total is one compiled pass that copies no row. Methods take arrays of all blocks' rows or users."""

    rows: slice
    users: slice
    _by_user: coo_array
    _by_cell: coo_array

    def by_user(self, cell_factors: Floats) -> Floats:
        """For this block's users alone."""
        totals: Floats = self._by_user @ cell_factors
        return np.atleast_1d(totals)

    def by_cell(self, user_factors: Floats | None) -> Floats:
        factors = np.ones(self._by_user.shape[0]) if user_factors is None else user_factors[self.users]
        totals: Floats = self._by_cell @ factors
        return totals.reshape(2, -1)

    def where(self, flags: Flags) -> "Block":
        """Of a block of ones, the flagged rows alone."""
        places = np.flatnonzero(flags[self.rows])
        user, cell = self._by_user.coords
        return self._with(self._by_user.data[: places.size], user.take(places), cell.take(places))

    def holding(self, own_values: Values) -> "Block":
        """Of a block of ones, with these values for its own rows."""
        return self._with(own_values, *self._by_user.coords)

    def _with(self, values: Values, user: Indexes, cell: Indexes) -> "Block":
        # scipy's constructor would check every index again.
        by_user, by_cell = copy(self._by_user), copy(self._by_cell)
        by_user.data = by_cell.data = values
        by_user.coords, by_cell.coords = (user, cell), (cell, user)
        return Block(self.rows, self.users, by_user, by_cell)


def blocks_of_ones(user: Indexes, cell: Indexes, cells: int) -> list[Block]:
    """Rows that are not in the order of their users make one block."""
    cuts = user[ROWS_PER_BLOCK::ROWS_PER_BLOCK]
    cuts = np.unique(cuts[cuts > user[:1]]) if in_order(user) else cuts[:0]
    row_edges = [0, *np.searchsorted(user, cuts).tolist(), user.size]
    user_edges = [0, *cuts.tolist(), int(user.max(initial=-1)) + 1]
    ones, blocks = np.ones(np.diff(row_edges).max()), []
    for (start, stop), (first, end) in zip(pairwise(row_edges), pairwise(user_edges), strict=True):
        places = ((user[start:stop] - first).astype(np.int32, copy=False), cell[start:stop])
        matrix = coo_array((ones[: stop - start], places), (end - first, cells))
        blocks.append(Block(slice(start, stop), slice(first, end), matrix, matrix.T))
    return blocks


def by_cell(blocks: Iterable[Block], user_factors: Floats | None = None) -> Floats:
    """Control's totals and the canary's. With no factors, they are plain."""
    totals: Floats = np.sum([block.by_cell(user_factors) for block in blocks], axis=0)
    return totals
