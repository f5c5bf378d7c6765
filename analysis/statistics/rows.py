"""Who a version served and when, in the forms that make totals by user and by time quick."""

from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array

Floats = NDArray[np.float64]
Indexes = NDArray[np.signedinteger[Any]]
Flags = NDArray[np.bool_]
Values = Floats | Flags

BUCKET_SECONDS = 300


@dataclass(frozen=True)
class Rows:
    """Sessions or turns, without their values. Users are numbered from zero, and buckets count from any origin.

    There may be tens of millions, so what every metric needs of them is worked out once.
    """

    user: Indexes
    bucket: Indexes
    canary: Flags
    _latest: list[tuple[Values, "Matrix"]] = field(default_factory=list, init=False, repr=False)

    def where(self, kept: Flags) -> "Rows":
        if kept.all():
            return self
        places = np.flatnonzero(kept)
        return Rows(self.user[places], self.bucket[places], self.canary[places])

    @cached_property
    def sizes(self) -> tuple[int, int]:
        """How many rows control has, and the canary."""
        canary = int(np.count_nonzero(self.canary))
        return self.canary.size - canary, canary

    @cached_property
    def users(self) -> tuple[int, int]:
        """Of control and of the canary. One who met both counts in both."""
        control, canary = self.counts_by_user
        return int(np.count_nonzero(control)), int(np.count_nonzero(canary))

    @cached_property
    def cells(self) -> "Cells":
        return Cells(self.bucket, self.canary)

    @cached_property
    def counts_by_user(self) -> list[Indexes]:
        return [counts.astype(np.int32) for counts in self.matrix(None).by_user_and_version()]

    def matrix(self, values: Values | None) -> "Matrix":
        """Of these values, or else of ones."""
        if values is None:
            return self._ones
        if values.dtype != bool:
            return self._ones.of(values)
        # A metric's two tests ask for the same flags in turn, and comparing is many times quicker than gathering.
        for flags, matrix in self._latest:
            if np.array_equal(flags, values):
                return matrix
        matrix = self._ones.at(np.flatnonzero(values))
        self._latest[:] = [(values.copy(), matrix)]
        return matrix

    @cached_property
    def _ones(self) -> "Matrix":
        places = (self.user.astype(np.int32, copy=False), self.cells.of_row)
        ones = coo_array((np.ones(self.user.size), places), (self.user.max(initial=-1) + 1, self.cells.counts.size))
        return Matrix(ones, ones.T)


@dataclass(frozen=True)
class Matrix:
    """The rows' values by user and by cell. Each weighted total is then one compiled pass that copies no row."""

    _by_user: coo_array
    _by_cell: coo_array

    @property
    def values(self) -> Floats:
        values: Floats = self._by_user.data
        return values

    def by_user(self, cell_factors: Floats) -> Floats:
        totals: Floats = self._by_user @ cell_factors
        return np.atleast_1d(totals)

    def by_user_and_version(self) -> list[Floats]:
        return [self.by_user(version) for version in version_cells(self._by_cell.shape[0])]

    def by_cell(self, user_factors: Floats) -> Floats:
        totals: Floats = self._by_cell @ user_factors
        return totals.reshape(2, -1)

    def at(self, places: Indexes) -> "Matrix":
        """Of a matrix of ones, those rows alone."""
        user, cell = self._by_user.coords
        return self._holding(self.values[: places.size], user.take(places), cell.take(places))

    def of(self, values: Values) -> "Matrix":
        return self._holding(values, *self._by_user.coords)

    def _holding(self, values: Values, user: Indexes, cell: Indexes) -> "Matrix":
        # scipy's constructor would check every index again.
        by_user, by_cell = copy(self._by_user), copy(self._by_cell)
        by_user.data = by_cell.data = values
        by_user.coords, by_cell.coords = (user, cell), (cell, user)
        return Matrix(by_user, by_cell)


class Cells:
    """A table of the two versions by the buckets that occur, and each row's cell in it."""

    def __init__(self, bucket: Indexes, canary: Flags) -> None:
        first, last = (int(bucket.min()), int(bucket.max())) if bucket.size else (0, -1)
        span = last + 1 - first
        self.of_row: Indexes = (bucket - first).astype(np.int32, copy=False)
        self.of_row += canary * np.int32(span)
        counts = np.bincount(self.of_row, minlength=2 * span).reshape(2, span)
        occurs = counts.any(axis=0)
        self.buckets: Indexes = np.flatnonzero(occurs) + first
        self.counts: Indexes = counts.compress(occurs, axis=1)
        if self.buckets.size < span:
            self.of_row = (np.cumsum(np.tile(occurs, 2), dtype=np.int32) - 1)[self.of_row]

    def spread(self, table: NDArray[Any]) -> NDArray[Any]:
        """Each row's entry in a table by bucket."""
        entries: NDArray[Any] = np.tile(table, 2)[self.of_row]
        return entries


def version_cells(count: int) -> Floats:
    """For control and for the canary, a one in each of its cells, of so many in all."""
    return np.eye(2).repeat(count // 2, axis=1)


def mostly_set(values: Values) -> bool:
    """Flags are summed by visiting those that are set, so such as these are quicker to sum turned over."""
    return bool(values.dtype == bool and 2 * np.count_nonzero(values) > values.size)


def sum_of_products(first: Floats, second: Floats) -> float:
    """Not by a dot product, whose last bit depends on how many threads work it out."""
    return float(np.einsum("i,i", first, second))
