"""Each version's quantiles, plain or with its rows weighted as they are in the difference."""

from functools import cached_property

import numpy as np
from scipy.sparse import coo_array

from canaryloop.analysis.statistics.design import Design
from canaryloop.analysis.statistics.rows import Floats, Indexes, Rows, version_cells

# A float32's other 15 bits give 128 bands for each doubling.
_BITS_WITHIN_BAND = 16
_BANDS = 2**15


class Distributions:
    """Sorting the values would be slow. They are put in narrow bands by their leading bits, and one band is sorted.

    None may be negative.
    """

    def __init__(self, rows: Rows, values: Floats) -> None:
        self.rows, self.values = rows, values
        self._band = values.astype(np.float32).view(np.int32)
        self._band >>= _BITS_WITHIN_BAND
        # Negative zero has a sign.
        self._band &= _BANDS - 1
        self._weighted: dict[Design, list[Floats]] = {}

    def plain(self, quantile: float, *, canary: bool) -> float | None:
        """By nearest rank. None if that version has no rows."""
        if not self.rows.sizes[canary]:
            return None
        rank = quantile * self.rows.sizes[canary]
        before, places = self._band_that_reaches(self._counts[canary], rank, canary)
        return float(self.values[places[_first_to_reach(before + np.arange(1.0, places.size + 1), rank)]])

    def with_tail(self, design: Design, share: float, *, canary: bool) -> float:
        """That version's least value that has at most this share above it. The design must be of the same rows."""
        if not 0 <= share < 1:
            return np.inf if share < 0 else -np.inf
        if design not in self._weighted:
            self._weighted[design] = self._by_band(design.weight[self.rows.user], np.abs(design.pull))
        wanted = 1 - share - 1e-9
        before, places = self._band_that_reaches(self._weighted[design][canary], wanted, canary)
        contrast = design.weight[self.rows.user[places]] * design.pull[self.rows.cells.of_row[places]]
        return float(self.values[places[_first_to_reach(before + np.cumsum(np.abs(contrast)), wanted)]])

    @cached_property
    def _counts(self) -> list[Floats]:
        return self._by_band(self.rows.matrix(None).values, 1)

    def _by_band(self, weights: Floats, cell_factors: Floats | float) -> list[Floats]:
        cells = self.rows.cells
        matrix = coo_array((weights, (self._band, cells.of_row)), (_BANDS, cells.counts.size))
        return [matrix @ (cell_factors * version) for version in version_cells(cells.counts.size)]

    def _band_that_reaches(self, by_band: Floats, wanted: float, canary: bool) -> tuple[float, Indexes]:
        """The total of the bands before it, and that version's rows in it, in the order of their values."""
        bands = np.flatnonzero(by_band > 0)
        totals = np.cumsum(by_band[bands])
        reached = _first_to_reach(totals, wanted)
        places = np.flatnonzero(self._band == int(bands[reached]))
        places = places[self.rows.canary[places] == canary]
        return totals[reached - 1] if reached else 0, places[np.argsort(self.values[places], kind="stable")]


def _first_to_reach(totals: Floats, wanted: float) -> int:
    return min(int(np.searchsorted(totals, wanted)), totals.size - 1)
