"""Holds the user, time and version of each row, in forms that make totals by user and by time quick."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from propcache import cached_property
from scipy.sparse import coo_array

from canaryloop.analysis.statistics.arrays import Flags, Floats, Indexes, Values, in_order

BUCKET_SECONDS = 300


class UnevenDraw(NamedTuple):
    """Describes a sample that holds a larger share of one version's rows than of the other's."""

    surplus: Flags
    """A mask of the rows that would not be in the sample at the lower rate."""
    ratio: float
    """The higher rate over the lower."""


@dataclass(frozen=True)
class Rows:
    """Sessions or turns, without their values. Users are numbered from zero, and buckets count from any origin.

    There may be tens of millions, so what every metric needs of them is worked out once.
    """

    user: Indexes
    bucket: Indexes
    canary: Flags
    uneven: UnevenDraw | None = None

    def where(self, kept: Flags) -> "Rows":
        """Return the kept rows. Users that are in order are renumbered, so that those with no row left take no work."""
        if kept.all():
            return self
        places = np.flatnonzero(kept)
        user = self.user.take(places)
        user = number_users(user) if in_order(user) else user
        uneven = self.uneven and self.uneven._replace(surplus=self.uneven.surplus.take(places))
        return Rows(user, self.bucket.take(places), self.canary.take(places), uneven)

    @cached_property
    def sizes(self) -> tuple[int, int]:
        """The number of control's rows, and of the canary's."""
        canary = int(np.count_nonzero(self.canary))
        return self.canary.size - canary, canary

    def count(self, flags: Flags) -> tuple[int, int]:
        """Return how many flags are set among control's rows, and among the canary's."""
        canary = int(np.count_nonzero(flags & self.canary))
        return int(np.count_nonzero(flags)) - canary, canary

    @cached_property
    def users(self) -> tuple[int, int]:
        """The number of control's users, and of the canary's. A user who met both versions counts in both."""
        control, canary = self.counts_by_user
        return int(np.count_nonzero(control)), int(np.count_nonzero(canary))

    @cached_property
    def cells(self) -> "Cells":
        return Cells(self.bucket, self.canary)

    @cached_property
    def counts_by_user(self) -> Indexes:
        """Each user's number of rows, in a row for control and one for the canary."""
        return np.array([by_user(self.matrix(), cells) for cells in self.cells.of_version], np.int32)

    @property
    def rows_by_user(self) -> Indexes:
        control, canary = self.counts_by_user
        counts: Indexes = control + canary
        return counts

    @cached_property
    def heaviest(self) -> tuple[int, int]:
        """The number of rows of the user who has the most, and of the user who has the third most."""
        users_with_at_least = np.cumsum(np.bincount(self.rows_by_user, minlength=1)[::-1])[::-1]
        first, third = (max(int(np.count_nonzero(users_with_at_least >= rank)) - 1, 1) for rank in (1, 3))
        return first, third

    def matrix(self, values: Values | None = None) -> coo_array:
        """Return a value for each row, or else ones, as a sparse matrix of users by cells.

        A product with it gives weighted totals by user or by cell, in one compiled pass that copies no row.
        """
        if values is None:
            return self._ones
        if values.dtype != bool:
            return coo_array((values, self._ones.coords), self._ones.shape)
        places = np.flatnonzero(values)
        coords = tuple(each.take(places) for each in self._ones.coords)
        return coo_array((np.ones(places.size), coords), self._ones.shape)

    @cached_property
    def _ones(self) -> coo_array:
        shape = int(self.user.max(initial=-1)) + 1, self.cells.counts.size
        return coo_array((np.ones(self.user.size), (self.user, self.cells.of_row)), shape)


def by_user(matrix: coo_array, cell_weights: Floats) -> Floats:
    """Return each user's total of a `Rows.matrix`, with a weight for each cell."""
    totals: Floats = np.atleast_1d(matrix @ cell_weights)
    return totals


def by_cell(matrix: coo_array, user_weights: Floats | None = None) -> Floats:
    """Return the totals of a `Rows.matrix` by bucket, in a row for control and one for the canary."""
    totals: Floats = matrix.T @ (np.ones(matrix.shape[0]) if user_weights is None else user_weights)
    return totals.reshape(2, -1)


class Cells:
    """A table of the two versions by the buckets that occur, and each row's cell in it."""

    def __init__(self, bucket: Indexes, canary: Flags) -> None:
        first, last = (int(bucket.min()), int(bucket.max())) if bucket.size else (0, -1)
        span = last + 1 - first
        self.of_row: Indexes = np.subtract(bucket, first, dtype=np.int32)
        self.of_row += canary * np.int32(span)
        counts = np.zeros((2, span), np.intp)
        # `bincount` would first copy the rows to wider numbers.
        np.add.at(counts.ravel(), self.of_row, 1)
        occurs = counts.any(axis=0)
        self.buckets: Indexes = np.flatnonzero(occurs) + first
        self.counts: Indexes = counts.compress(occurs, axis=1)
        self.of_version: Floats = np.eye(2).repeat(self.buckets.size, axis=1)
        """For control and for the canary, a one in each of its cells."""
        if self.buckets.size < span:
            self.of_row = (np.cumsum(np.tile(occurs, 2), dtype=np.int32) - 1)[self.of_row]

    def for_rows(self, table: NDArray[Any]) -> NDArray[Any]:
        """Return each row's entry in a table that has one for each bucket."""
        entries: NDArray[Any] = np.tile(table, 2)[self.of_row]
        return entries


def number_users(units: NDArray[Any]) -> Indexes:
    """Return a user's number for each of the sorted units, counting from zero."""
    user = np.zeros(units.size, np.int32)
    user[1:] = units[1:] != units[:-1]
    return np.cumsum(user, out=user)
