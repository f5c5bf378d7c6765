"""Who a version served and when, in the forms that make totals by user and by time quick."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indexes = NDArray[np.intp]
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

    def where(self, kept: Flags) -> "Rows":
        if kept.all():
            return self
        places = np.flatnonzero(kept)
        return Rows(self.user[places], self.bucket[places], self.canary[places])

    @cached_property
    def users(self) -> tuple[int, int]:
        """Of control and of the canary. One who met both counts in both."""
        control, canary = self.by_user.filled
        return control.size, canary.size

    @cached_property
    def arms(self) -> tuple[Indexes, Indexes]:
        """The places of control's rows, and of the canary's."""
        return np.flatnonzero(~self.canary), np.flatnonzero(self.canary)

    @cached_property
    def by_user(self) -> "Cells":
        return Cells(self.user, self.canary)

    @cached_property
    def by_bucket(self) -> "Cells":
        return Cells(self.bucket, self.canary)


class Cells:
    """A table of the two versions by the keys that occur, and each row's cell in it."""

    def __init__(self, key: Indexes, canary: Flags) -> None:
        first = key.min() if key.size else 0
        place = key - first
        occurs = np.bincount(place) > 0
        self.keys: Indexes = np.flatnonzero(occurs) + first
        self.of_row: Indexes = place if occurs.all() else (np.cumsum(occurs) - 1)[place]
        self.of_row += canary * self.keys.size
        self.counts = self.totals_at(slice(None), None)

    @cached_property
    def filled(self) -> list[Indexes]:
        """For each version, the places of the keys that it has."""
        return [np.flatnonzero(counts > 0) for counts in self.counts]

    def totals(self, values: Values) -> NDArray[Any]:
        if values.dtype == bool:
            return self.totals_at(np.flatnonzero(values), None)
        return self.totals_at(slice(None), values)

    def totals_at(self, places: Indexes | slice, values: Values | None) -> NDArray[Any]:
        """Of the rows at these places, which are counted if they have no values."""
        return np.bincount(self.of_row[places], values, 2 * self.keys.size).reshape(2, self.keys.size)

    def spread(self, table: NDArray[Any]) -> NDArray[Any]:
        """Each row's entry in a table by cell, or by key alone."""
        entries: NDArray[Any] = np.broadcast_to(table, self.counts.shape).ravel()[self.of_row]
        return entries
