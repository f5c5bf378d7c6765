"""Computes each version's quantiles, either plain or with its rows weighted as they are in the difference."""

import numpy as np
from propcache import cached_property

from canaryloop.analysis.statistics.arrays import Floats, Indexes
from canaryloop.analysis.statistics.design import Design
from canaryloop.analysis.statistics.rows import Rows

# Weighted shares that are this close are equal, and only their sums' rounding differs.
SHARE_ROUNDING = 1e-9
# A float32's other 15 bits give 128 bands for each doubling.
_BITS_WITHIN_BAND = 16
_BANDS = 2**15
# The weights of ten million rows at once would take a quarter of a gigabyte.
_ROWS_AT_ONCE = 2**18


class Distributions:
    """The distributions of control's values and of the canary's. No value may be negative.

    Sorting all values would be slow, so they are put in narrow bands by their leading bits, and only one band is
    sorted.
    """

    def __init__(self, rows: Rows, values: Floats) -> None:
        self.rows, self.values = rows, values
        self._band = _bands(values).astype(np.uint16) | rows.canary * np.uint16(_BANDS)
        """Each row's band. The canary's bands come after control's."""
        self._by_design: dict[Design, Floats] = {}

    def plain(self, quantile: float, *, canary: bool) -> float | None:
        """Return a version's quantile by nearest rank, or None if the version has no rows."""
        if not self.rows.sizes[canary]:
            return None
        rank = quantile * self.rows.sizes[canary]
        before, places = self._band_that_reaches(self._counts[int(canary)], rank, canary)
        return float(self.values[places[_first_to_reach(before + np.arange(1.0, places.size + 1), rank)]])

    def with_tail(self, design: Design, share: float, *, canary: bool) -> float:
        """Return a version's least value with at most this share above it. The design must be of the same rows."""
        if not 0 <= share < 1:
            return np.inf if share < 0 else -np.inf
        wanted = 1 - share - SHARE_ROUNDING
        before, places = self._band_that_reaches(self._weighted(design, canary), wanted, canary)
        return float(self.values[places[_first_to_reach(before + np.cumsum(self._weights(design, places)), wanted)]])

    def share_from(self, design: Design, level: float, *, canary: bool) -> float:
        """Return a version's weighted share of values from `level` up. The design must be of the same rows."""
        band = int(_bands(np.array([level]))[0])
        places = self._rows_in(band, canary)
        reaching = places[self.values[places] >= level]
        return float(self._weighted(design, canary)[band + 1 :].sum() + self._weights(design, reaching).sum())

    def _weighted(self, design: Design, canary: bool) -> Floats:
        if design not in self._by_design:
            self._by_design[design] = self._by_band(design)
        by_band: Floats = self._by_design[design][int(canary)]
        return by_band

    def _rows_in(self, band: int, canary: bool) -> Indexes:
        return np.flatnonzero(self._band == band + canary * _BANDS)

    @cached_property
    def _counts(self) -> Floats:
        return self._by_band(None)

    def _by_band(self, design: Design | None) -> Floats:
        """Return the weight in each band, for control and for the canary. With no design, each row counts once."""
        totals = np.zeros(2 * _BANDS)
        for start in range(0, self._band.size, _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            totals += np.bincount(
                self._band[rows], None if design is None else self._weights(design, rows), totals.size
            )
        return totals.reshape(2, -1)

    def _weights(self, design: Design, places: Indexes | slice) -> Floats:
        weights = design.weights.of_rows(places)
        weights *= np.abs(design.contrast)[self.rows.cells.of_row[places]]
        return weights

    def _band_that_reaches(self, by_band: Floats, wanted: float, canary: bool) -> tuple[float, Indexes]:
        """Return the total before the band in which the running total reaches `wanted`, and its sorted rows."""
        bands = np.flatnonzero(by_band > 0)
        totals = np.cumsum(by_band[bands])
        reached = _first_to_reach(totals, wanted)
        places = self._rows_in(int(bands[reached]), canary)
        return totals[reached - 1] if reached else 0, places[np.argsort(self.values[places], kind="stable")]


def _bands(values: Floats) -> Indexes:
    # Negative zero has a sign.
    return values.astype(np.float32).view(np.int32) >> _BITS_WITHIN_BAND & _BANDS - 1


def _first_to_reach(totals: Floats, wanted: float) -> int:
    return min(int(np.searchsorted(totals, wanted)), totals.size - 1)
